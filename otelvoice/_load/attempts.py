"""The figures of one level of a load test, from the turns that the driver started."""

import math
from collections import Counter

from otelvoice._load.driver import Attempt
from otelvoice._load.results import Level, percentiles_of
from otelvoice._load.usage import Usage
from otelvoice._model.record import Record
from otelvoice.analysis._results.budget import Budget
from otelvoice.analysis._results.verdict import judge
from otelvoice.analysis._turns.statistics import Sample
from otelvoice.analysis._turns.table import Turn, TurnTable


def measure_level(
    streams: int,
    attempts: list[Attempt],
    turns: list[Turn],
    usage: Usage,
    within_ms: float | None,
    budget: Budget | None,
) -> Level:
    """`turns` are those of the attempts, as read back from their spans."""
    waits, causes = [], Counter[str]()
    for attempt, (record, _) in zip(attempts, turns, strict=True):
        wait = _first_output(record)
        if not attempt.timed_out and (attempt.error or wait is None):
            causes[attempt.error or "the turn ended with no token and no audio"] += 1
        waits.append(math.inf if wait is None or attempt.error or attempt.timed_out else wait)
    p50, p95, p99 = percentiles_of(waits)
    work = [work for _, facts in turns if facts for work in facts.work if work.finished]
    factors = Sample([round(f, 4) for w in work if (f := w.real_time_factor) is not None])
    fits = p95 is not None and p95 <= (within_ms or math.inf)
    if fits and budget:
        fits = bool(judge(TurnTable.of_turns(turns), budget).within)
    ends = [attempt.ended or attempt.due for attempt in attempts]
    busy_s = sum(ends) - sum(attempt.due for attempt in attempts)
    return Level(
        streams,
        len(attempts),
        sum(causes.values()),
        sum(attempt.timed_out for attempt in attempts),
        p50,
        p95,
        p99,
        factors.percentile(50),
        factors.percentile(95),
        round(busy_s / (max(ends) - attempts[0].due), 2),
        Sample([round(attempt.late_s * 1000, 3) for attempt in attempts]).percentile(95),
        usage,
        fits,
        next(iter(causes), None),
    )


def _first_output(record: Record) -> float | None:
    if record.status != "answered":
        return None
    return record.at.get("first_token") if record.wait_ms is None else record.wait_ms
