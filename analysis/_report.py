"""The figures of a report. `--json` prints these as they are; `_terminal` lays them out."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from otelvoice._model.record import METRICS, STAGES, STATUSES, Record
from otelvoice.analysis._budget import Budget
from otelvoice.analysis._insights import (
    SEGMENTS,
    Pattern,
    Tail,
    find_patterns,
    find_tail,
    segments_of,
    timed,
    wait_of,
)
from otelvoice.analysis._levers import Advice, advise
from otelvoice.analysis._select import group
from otelvoice.analysis._statistics import Interval, Sample, call_numbers, sample_of
from otelvoice.analysis._verdict import Verdict, judge

REPORT_FORMAT = 1
_AGREEMENT_MS = 50
_ENOUGH_CALLS = 30


@dataclass(frozen=True)
class Metric:
    n: int
    estimated: int
    mean: float | None
    p50: float | None
    p95: float | None
    p99: float | None
    max: float | None
    p50_interval: Interval
    p95_interval: Interval
    p99_interval: Interval


@dataclass(frozen=True)
class Disagreements:
    """Turns for which a framework's own latency figure is not what its spans say."""

    count: int
    worst_id: str | None
    wait_ms: float
    framework_wait_ms: float


@dataclass(frozen=True)
class Summary:
    turns: dict[str, int]
    conversations: int
    problems: dict[str, int]
    notes: dict[str, int]
    disagreements: Disagreements | None
    metrics: dict[str, Metric]
    shares: dict[str, float]  # of the total time waited, by stage


@dataclass(frozen=True)
class Group(Summary):
    by: dict[str, str | None]
    share_of_turns: float


@dataclass(frozen=True)
class Report(Summary):
    groups: list[Group] = field(default_factory=list)
    budget: Verdict | None = None
    advice: Advice | None = None
    segments: dict[str, Metric] = field(default_factory=dict)
    tail: Tail | None = None
    patterns: list[Pattern] = field(default_factory=list)
    few_calls: int | None = None  # how many there are, if too few to trust the intervals
    format: int = REPORT_FORMAT


def build_report(
    records: Sequence[Record],
    by: Sequence[str] = (),
    budget: Budget | None = None,
    confidence: float | None = None,
) -> Report:
    verdict = judge(records, budget, confidence) if budget else None
    groups = [
        Group(
            **vars(_summarise(members)),
            by=dict(zip(by, values, strict=True)),
            share_of_turns=round(len(members) / len(records), 4),
        )
        for values, members in (group(records, by) if by else {}).items()
    ]
    calls = sample_of(records, "wait_ms").calls
    return Report(
        **vars(_summarise(records)),
        groups=groups,
        budget=verdict,
        advice=advise(records, verdict) if verdict else None,
        segments=_segments(timed(records)),
        tail=find_tail(records),
        patterns=find_patterns(records),
        few_calls=calls if 0 < calls < _ENOUGH_CALLS else None,
    )


def count_turns(records: Sequence[Record]) -> dict[str, int]:
    counts = Counter(record.status for record in records)
    return {"total": len(records), **{status: counts[status] for status in STATUSES}}


def _segments(records: list[Record]) -> dict[str, Metric]:
    rows, calls = [segments_of(record) for record in records], call_numbers(records)
    metrics = {}
    for column, name in enumerate(SEGMENTS):
        known = [index for index, row in enumerate(rows) if row[column] is not None]
        metrics[name] = _metric(
            Sample([rows[index][column] or 0.0 for index in known], calls[known])
        )
    return metrics


def _summarise(records: Sequence[Record]) -> Summary:
    problems = Counter(problem for record in records for problem in record.problems)
    return Summary(
        turns=count_turns(records),
        conversations=len({record.conversation_id for record in records} - {None}),
        problems=dict(problems.most_common()),
        notes=dict(Counter(note for r in records for note in set(r.notes)).most_common()),
        disagreements=_disagreements(records),
        metrics={name: _metric(sample_of(records, name)) for name in METRICS},
        shares=_shares(records),
    )


def _disagreements(records: Sequence[Record]) -> Disagreements | None:
    found = [
        (record.id, ours, theirs)
        for record in records
        if (theirs := record.framework_wait_ms) is not None
        and (ours := record.perceived_ms or record.wait_ms) is not None
        and abs(ours - theirs) > _AGREEMENT_MS
    ]
    if not found:
        return None
    return Disagreements(len(found), *max(found, key=lambda turn: abs(turn[1] - turn[2])))


def _metric(sample: Sample) -> Metric:
    at, around = sample.percentile, sample.interval
    return Metric(
        len(sample),
        sample.estimated,
        sample.mean(),
        *(at(50), at(95), at(99), at(100)),
        *(around(50), around(95), around(99)),
    )


def _shares(records: Sequence[Record]) -> dict[str, float]:
    """From sums, which add up; percentiles of stages do not."""
    turns = timed(records)
    waited = sum(map(wait_of, turns))
    spent = {stage: [ms for r in turns if (ms := r.stages[stage]) is not None] for stage in STAGES}
    return {
        stage: round(sum(times) / waited, 4) for stage, times in spent.items() if times and waited
    }
