"""How often `otelvoice explain` raises a false alarm, and how often it finds a planted change.

Usage: explain.py [RUNS [WORD]]. Each row has its own seeds. WORD picks the rows that have it.
"""

import os
import sys
import zlib
from dataclasses import replace
from functools import partial
from multiprocessing import Pool
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # each core has a process of its own

from otelvoice.analysis._results.explain import explain
from otelvoice.analysis._turns.table import TurnTable
from otelvoice.analysis._turns.traffic import Traffic

from support.traffic import HOUR_MS, Scenario

USUAL = Scenario()
KINDS_OF_TRAFFIC = {
    "usual": USUAL,
    "300 turns": replace(USUAL, turns=300),
    "20,000 turns": replace(USUAL, turns=20_000),
    "calls of 1 turn": replace(USUAL, call_length=1),
    "calls of 25 turns": replace(USUAL, call_length=25),
    "turns of a call very alike": replace(USUAL, alike=0.8),
    "9 labels, 110 values": replace(
        USUAL, labels={"a": 2, "b": 3, "c": 4, "d": 6, "e": 10, "f": 30, "g": 50}
    ),
    "heavy tails": replace(USUAL, tail=0.02),
    "slow first turns, and a slow language": replace(USUAL, cold_start_ms=500, slow_language=2),
    "a day that drifts by 10%": replace(USUAL, hours=24, drift=0.1),
    "a day that drifts by 30%": replace(USUAL, hours=24, drift=0.3, slow_language=2),
    "three days that drift by 20%": replace(USUAL, hours=72, drift=0.2),
    "a harmless release": replace(USUAL, new_release=1),
}
KO = {"language": "ko"}
# Each with the kind, the labels and the stage that must be named.
OTHER_CHANGES = {
    "200 ms in the LLM, for everyone": (
        replace(USUAL, stage="llm_first_token", extra_ms=200, new_release=1),
        ("slower", {}, "llm_first_token"),
    ),
    "the same, in a day that drifts by 20%": (
        replace(USUAL, stage="llm_first_token", extra_ms=200, hours=24, drift=0.2),
        ("slower", {}, "llm_first_token"),
    ),
    "400 ms in the LLM, for a fifth": (
        replace(USUAL, stage="llm_first_token", extra_ms=400, where=KO, new_release=1),
        ("slower", KO, "llm_first_token"),
    ),
    "200 ms for a fifth, in the last tenth of the time": (
        replace(USUAL, extra_ms=200, where=KO, at=0.9),
        ("slower", KO, "asr_final"),
    ),
    "200 ms for a tenth, named by two labels": (
        replace(USUAL, extra_ms=200, where=KO | {"tier": "t1"}),
        ("slower", KO | {"tier": "t1"}, "asr_final"),
    ),
    "200 ms on a release that a fifth get": (
        replace(USUAL, extra_ms=200, where={"release": "42"}, new_release=0.2),
        ("slower", {"release": "42"}, "asr_final"),
    ),
    "200 ms for everyone, for half an hour": (
        replace(USUAL, extra_ms=200, until=0.6 + 1 / 12),
        ("slower", {}, "asr_final"),
    ),
    "unanswered turns from 1% to 10%": (
        replace(USUAL, unanswered_after=0.1),
        ("unanswered", {}, None),
    ),
    "unanswered turns from 1% to 25%, for a fifth": (
        replace(USUAL, unanswered_after=0.25, where=KO),
        ("unanswered", KO, None),
    ),
    "a slow language from 20% to 60% of calls": (
        replace(USUAL, slow_language=2.2, share_after=0.6),
        ("mix", KO, None),
    ),
}


def one_run(name, scenario, run):
    records = scenario.records([zlib.crc32(name.encode()), run])
    return explain(Traffic.of(TurnTable.of(records)))


def runs(name, scenario, count):
    with Pool() as pool:
        return pool.map(partial(one_run, name, scenario), range(count))


def is_right(found, scenario, kind, where, stage):
    """The time must be within 5% of the whole time."""
    return (found.kind, found.where, next(iter(found.stages), None)) == (
        kind,
        where,
        stage,
    ) and abs(found.since_unix_ms - scenario.since_ms) <= 0.05 * scenario.hours * HOUR_MS


def share_found(name, scenario, truth, count):
    return sum(is_right(found, scenario, *truth) for found in runs(name, scenario, count)) / count


if __name__ == "__main__":
    count, word = int((sys.argv[1:] or [200])[0]), "".join(sys.argv[2:])
    print(f"{'Traffic':52} false alarms   found 200 ms in transcription, for a fifth")
    for name, scenario in KINDS_OF_TRAFFIC.items():
        if word in name:
            alarms = sum(found.changed for found in runs(name, scenario, count)) / count
            planted = replace(scenario, extra_ms=200, where=KO)
            right = share_found(f"{name}!", planted, ("slower", KO, "asr_final"), count)
            print(f"{name:52} {alarms:12.1%} {right:7.1%}", flush=True)
    print(f"\n{'Other changes':52} found")
    for name, (scenario, truth) in OTHER_CHANGES.items():
        if word in name:
            print(f"{name:52} {share_found(name, scenario, truth, count):6.1%}", flush=True)
