"""Tests of whether two sets of turns differ, in which a call counts as one piece of evidence."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Numbers = NDArray[np.int64]

_SHUFFLES = 4_000
_MOST_CALLS_SHUFFLED = 400  # on the smaller side; past this the normal curve is as good
_MOST_CELLS = 20_000_000
_TAIL = 0.9


@dataclass(frozen=True)
class Evidence:
    p_value: float  # two-sided
    is_higher: bool  # B, against A


def ranks(values: Floats) -> Floats:
    """From 0 to 1. Ties share a rank."""
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    middles: Floats = ((np.cumsum(counts) - counts / 2) / len(values))[inverse]
    return middles


def tail_scores(values: Floats) -> Floats:
    """0 for all but the slowest tenth, and more the slower they are."""
    return np.maximum(ranks(values) - _TAIL, 0)


class Unpaired:
    """A permutation test that assigns whole calls to the two sides at random."""

    def __init__(self, calls_a: Numbers, calls_b: Numbers) -> None:
        self._calls = np.concatenate([calls_a, calls_b + calls_a.max() + 1])
        self._sizes = np.bincount(self._calls)
        self._in_b = np.arange(len(self._sizes)) > calls_a.max()
        self.calls = int(min(self._in_b.sum(), (~self._in_b).sum()))
        self._shuffles: NDArray[np.bool_] | None = None
        if self.calls <= _MOST_CALLS_SHUFFLED and _SHUFFLES * len(self._sizes) <= _MOST_CELLS:
            self._shuffles = _rng().permuted(np.tile(self._in_b, (_SHUFFLES, 1)), axis=1)

    def centre(self, a: Floats, b: Floats) -> Evidence:
        return self._test(ranks(np.concatenate([a, b])))

    def tail(self, a: Floats, b: Floats) -> Evidence:
        return self._test(tail_scores(np.concatenate([a, b])))

    def _test(self, scores: Floats) -> Evidence:
        excess = np.bincount(self._calls, scores) - self._sizes * scores.mean()
        count, share = len(excess), self._in_b.mean()
        variance = float(excess @ excess) * share * (1 - share) * count / (count - 1)
        by_chance = None if self._shuffles is None else self._shuffles @ excess
        return _evidence(float(excess[self._in_b].sum()), variance, by_chance)


class Paired:
    """Swaps the sides of each group of pairs at random. Pairs that share a call are one group."""

    def __init__(self, groups: Numbers) -> None:
        self._groups = groups
        self.calls = int(groups.max()) + 1
        few = self.calls <= _MOST_CALLS_SHUFFLED
        self._signs = _rng().choice([-1.0, 1.0], (_SHUFFLES, self.calls)) if few else None

    def centre(self, a: Floats, b: Floats) -> Evidence:
        return self._test(np.sign(b - a) * ranks(np.abs(b - a)))

    def tail(self, a: Floats, b: Floats) -> Evidence:
        scores = tail_scores(np.concatenate([a, b]))
        return self._test(scores[len(a) :] - scores[: len(a)])

    def _test(self, scores: Floats) -> Evidence:
        sums = np.bincount(self._groups, scores)
        swapped = None if self._signs is None else self._signs @ sums
        return _evidence(float(sums.sum()), float(sums @ sums), swapped)


def linked_groups(calls_of_pairs: Sequence[Sequence[object]]) -> Numbers:
    """Number the pairs so that those which share a call, directly or not, have one number."""
    leader = list(range(len(calls_of_pairs)))

    def find(pair: int) -> int:
        while leader[pair] != pair:
            leader[pair] = leader[leader[pair]]
            pair = leader[pair]
        return pair

    first_with: dict[object, int] = {}
    for pair, calls in enumerate(calls_of_pairs):
        for call in calls:
            leader[find(pair)] = find(first_with.setdefault(call, pair))
    return np.unique([find(pair) for pair in range(len(leader))], return_inverse=True)[1]


def _evidence(observed: float, variance: float, by_chance: Floats | None) -> Evidence:
    if variance < 1e-18:
        return Evidence(1.0, False)
    if by_chance is None:
        return Evidence(2 * NormalDist().cdf(-abs(observed) / math.sqrt(variance)), observed > 0)
    as_far = int((by_chance * np.sign(observed) >= abs(observed) - 1e-9).sum())
    return Evidence(min(2 * (as_far + 1) / (len(by_chance) + 1), 1.0), observed > 0)


def _rng() -> "np.random.Generator":  # quoted, as numpy loads `random` on first use
    return np.random.default_rng(0)  # the same input must give the same verdict
