"""Seeded simulations of how often intervals and comparisons are right.

python benchmarks/verdicts.py
"""

import sys
from itertools import product
from pathlib import Path
from statistics import NormalDist

import numpy as np

from otelvoice.analysis._turns.statistics import Sample

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.simulated import compare, simulate

RUNS = 1_000


def intervals(rng, calls, correlation):
    """Log-normal waits, ten to a call. An interval need be as wide as the estimate's own spread."""
    numbers, found = np.repeat(np.arange(calls), 10), {50: [], 95: [], 99: []}
    for _ in range(RUNS):
        shared, own = rng.normal(size=calls)[numbers], rng.normal(size=len(numbers))
        waits = 1000 * np.exp(0.3 * (correlation**0.5 * shared + (1 - correlation) ** 0.5 * own))
        sample = Sample(waits, numbers)
        for percent, rows in found.items():
            rows.append((sample.percentile(percent), *sample.interval(percent)))
    for percent, rows in found.items():
        estimate, low, high = np.array(rows, dtype=float).T
        truth = 1000 * np.exp(0.3 * NormalDist().inv_cdf(percent / 100))
        held = np.mean(~(low > truth) & ~(high < truth))
        bounded = ~np.isnan(high - low)
        needed = np.diff(np.percentile(estimate, [2.5, 97.5]))[0]
        width = f"{np.mean((high - low)[bounded]) / needed:.2f}" if bounded.any() else "   -"
        yield f"p{percent} holds {held:.1%}, bounded {bounded.mean():4.0%}, width {width}"


def verdicts(rng, shape, *, pair_by=(), **change):
    calls, turns, spread = shape
    for _ in range(RUNS):
        a = simulate(rng, calls, turns, call_spread=spread)
        yield compare(a, simulate(rng, calls, turns, call_spread=spread, **change), pair_by)


if __name__ == "__main__":
    rng = np.random.default_rng(2)
    for calls, correlation in product((30, 100, 300), (0, 0.3, 0.6, 0.9)):
        print(
            f"{calls:3} calls, r={correlation:3}:", " | ".join(intervals(rng, calls, correlation))
        )
    for shape, pair_by in product(((100, 1, 0), (10, 10, 150), (30, 10, 150)), ((), ("id",))):
        alarms = sum(r.verdict != "unclear" for r in verdicts(rng, shape, pair_by=pair_by))
        print(
            f"no change, (calls, turns, spread) {shape}, paired by {pair_by}: {alarms / RUNS:.1%}"
        )
    found = sum(
        r.verdict == "slower" and r.changed[:1] == ["llm_first_token"]
        for r in verdicts(rng, (100, 1, 0), extra=100)
    )
    print(f"100 turns a side, one stage 100 ms slower: found and named first in {found / RUNS:.1%}")
