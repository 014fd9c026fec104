"""A load test from start to finish."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import otelvoice
from otelvoice._load.attempts import measure_level
from otelvoice._load.driver import Attempt, run_level, schedule
from otelvoice._load.results import LoadTest, conclude
from otelvoice._load.targets import Target
from otelvoice._load.usage import UsageMeter
from otelvoice._support.errors import UserError
from otelvoice._support.numbers import counted
from otelvoice.analysis._results.budget import Budget
from otelvoice.analysis._results.verdict import judge
from otelvoice.analysis._sources.loader import read_exported
from otelvoice.analysis._sources.tables.records import parse_record
from otelvoice.analysis._turns.table import TurnTable


@dataclass(frozen=True)
class Plan:
    streams: list[int]
    every_s: float
    duration_s: float
    timeout_s: float
    within_ms: float | None
    budget: Budget | None


def run_load(target: Target, plan: Plan, out: Path, say: Callable[[str], None]) -> LoadTest:
    otelvoice.configure(service="load")  # with no folder, so the warm-up turn is not saved
    (warm_up,) = run_level(target, [(0, 0)], 0, plan.timeout_s)
    if warm_up.error or warm_up.timed_out:
        raise UserError(f"a first turn, with no load, failed: {warm_up.error or 'it timed out'}")
    if plan.budget:  # refuse now a limit on something that this target does not measure
        judge(TurnTable.of([parse_record(warm_up.turn.record())]), plan.budget)
    otelvoice.configure(out)
    runs = []
    try:
        for streams in plan.streams:
            say(f"running {counted(streams, 'stream')} for {plan.duration_s:g} s")
            times = schedule(streams, plan.every_s, plan.duration_s, seed=streams)
            meter = UsageMeter()
            runs.append((streams, run_level(target, times, streams, plan.timeout_s), meter.stop()))
    finally:
        otelvoice.shutdown()
    stored = {turn[0].span_id: turn for turn in read_exported(out, say)}

    def span_id(attempt: Attempt) -> str:
        if (found := attempt.turn.record()["span_id"]) not in stored:
            raise UserError(f"turns are missing from {out}: is the disk full, or a sampler set?")
        return str(found)

    levels = [
        measure_level(
            n, tries, [stored[span_id(t)] for t in tries], use, plan.within_ms, plan.budget
        )
        for n, tries, use in runs
    ]
    return conclude(levels, target.output, plan.every_s, plan.within_ms)
