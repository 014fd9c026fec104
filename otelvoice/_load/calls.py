"""The figures of a load test, from phone calls to a whole agent."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from statistics import fmean

from otelvoice._caller.call import CallResult
from otelvoice._caller.run import Batch, Run
from otelvoice._caller.summary import lateness_ms
from otelvoice._load.results import Level, LoadTest, conclude, percentiles_of
from otelvoice._load.usage import Usage, UsageMeter
from otelvoice._model.coverage import OWED_AN_ANSWER
from otelvoice.analysis._results.budget import Budget
from otelvoice.analysis._results.verdict import judge
from otelvoice.analysis._turns.table import TurnTable


class BatchUsage(dict[Batch, Usage]):
    @contextmanager
    def watch(self, batch: Batch) -> Iterator[None]:
        meter = UsageMeter()
        try:
            yield
        finally:
            self[batch] = meter.stop()


def load_test(
    run: Run, usage: BatchUsage, within_ms: float | None, budget: Budget | None
) -> LoadTest | None:
    """None if no turn was owed an answer."""
    measured = (
        _level(batch, calls, usage[batch], within_ms, budget) for batch, calls in run.batches
    )
    if not (levels := [level for level in measured if level]):
        return None
    ends = ([r.speech_end_unix_ms for r in c.records if r.speech_end_unix_ms] for c in run.calls)
    apart = [(later - earlier) / 1000 for times in ends for earlier, later in pairwise(times)]
    return conclude(levels, "first sound", round(fmean(apart), 1) if apart else None, within_ms)


def _level(
    batch: Batch,
    calls: Sequence[CallResult],
    usage: Usage,
    within_ms: float | None,
    budget: Budget | None,
) -> Level | None:
    records = [record for call in calls for record in call.records]
    if not (owed := [record for record in records if record.status in OWED_AN_ANSWER]):
        return None
    p50, p95, p99 = percentiles_of([record.wait_ms or math.inf for record in owed])
    fits = p95 is not None and p95 <= (within_ms or math.inf)
    if fits and budget:
        fits = bool(judge(TurnTable.of(records), budget).within)
    failures = [call.failure for call in calls if call.failure]
    waits = [(record.time or 0, record.wait_ms or record.waited_ms or 0) for record in owed]
    span_ms = max(start + ms for start, ms in waits) - min(r.start_unix_ms or 0 for r in records)
    return Level(
        streams=batch.concurrency,
        turns=len(owed),
        errors=len(failures),
        timeouts=sum(record.waited_ms is not None for record in owed),
        p50_ms=p50,
        p95_ms=p95,
        p99_ms=p99,
        real_time_factor_p50=None,
        real_time_factor_p95=None,
        in_flight=round(sum(ms for _, ms in waits) / max(span_ms, 1), 2),
        late_p95_ms=lateness_ms(calls, 95),
        usage=usage,
        fits=fits,
        first_error=next(iter(failures), None),
    )
