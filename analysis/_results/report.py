"""The figures of a report. `--json` prints these as they are; `_views` puts them in words."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from otelvoice._model.leftovers import LEFTOVERS
from otelvoice._model.record import METRICS, PATH, STAGES
from otelvoice._model.settings import SETTING_PREFIX, STAGE_OF_SETTING
from otelvoice._support.cancelling import stop_if_abandoned
from otelvoice.analysis._results.advice import Advice, advise
from otelvoice.analysis._results.budget import Budget
from otelvoice.analysis._results.insights import Tail, find_tail
from otelvoice.analysis._results.overrun import Overrun, find_overrun
from otelvoice.analysis._results.patterns import Pattern, find_patterns
from otelvoice.analysis._results.verdict import Verdict, judge
from otelvoice.analysis._turns.measures import Measures
from otelvoice.analysis._turns.plausibility import doubt_about
from otelvoice.analysis._turns.statistics import Distribution, Interval
from otelvoice.analysis._turns.table import SEGMENTS, TurnTable
from otelvoice.analysis._turns.tallies import CutOffs, Disagreements

REPORT_FORMAT = 1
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


_NOT_MEASURED = Metric(0, 0, None, None, None, None, None, *[(None, None)] * 3)


@dataclass(frozen=True)
class Summary:
    turns: dict[str, int]
    conversations: int
    problems: dict[str, int]
    notes: dict[str, int]
    unaccounted: dict[str, int]  # the agent's replies and the caller's speech that are in no record
    disagreements: Disagreements | None
    cut_off: CutOffs | None
    metrics: dict[str, Metric]
    shares: dict[str, float]  # of the total time waited, by stage

    @property
    def largest_stage(self) -> str | None:
        return max(self.shares, key=self.shares.__getitem__, default=None)

    @property
    def has_stages(self) -> bool:
        return any(self.metrics[stage].max for stage in STAGES if stage != "unattributed")


@dataclass(frozen=True)
class Group(Summary):
    by: dict[str, str | None]
    share_of_turns: float


@dataclass(frozen=True)
class Report(Summary):
    groups: list[Group] = field(default_factory=list)
    group_count: int = 0  # of which `groups` may have only the largest
    budget: Verdict | None = None
    overrun: Overrun | None = None
    advice: list[Advice] = field(default_factory=list)
    settings: dict[str, list[str]] = field(default_factory=dict)  # the values that each had
    path: dict[str, Metric] = field(default_factory=dict)
    segments: dict[str, Metric] = field(default_factory=dict)
    tail: Tail | None = None
    patterns: list[Pattern] = field(default_factory=list)
    few_calls: int | None = None  # how many there are, if too few to trust the intervals
    doubt: str | None = None  # why the wait cannot be real
    format: int = REPORT_FORMAT


def build_report(
    turns: Measures,
    by: Sequence[str] = (),
    budget: Budget | None = None,
    confidence: float | None = None,
    most_groups: int | None = None,
) -> Report:
    """Each group takes a few ms to work out, so ask for no more than will be shown."""
    verdict = judge(turns, budget, confidence) if budget else None
    whole = _summarise(turns)
    found = turns.groups(by) if by else {}
    sizes = {values: len(members) for values, members in found.items()}
    groups = []
    for values in sorted(found, key=lambda values: (-sizes[values], str(values)))[:most_groups]:
        stop_if_abandoned()
        share, labels = sizes[values] / whole.turns["total"], dict(zip(by, values, strict=True))
        groups.append(
            Group(**vars(_summarise(found[values])), by=labels, share_of_turns=round(share, 4))
        )
    calls = turns.sample("wait_ms").calls
    few_calls = calls if 0 < calls < _ENOUGH_CALLS else None
    doubt = doubt_about(whole.metrics["wait_ms"].p50)
    report = Report(**vars(whole), groups=groups, budget=verdict, few_calls=few_calls, doubt=doubt)
    stop_if_abandoned()
    some = turns.some_calls()
    advice = advise(some, is_over_budget=bool(verdict and verdict.exceeds_a_limit))
    advice = [] if doubt else advice
    report = replace(report, advice=advice, settings=_settings(some), group_count=len(found))
    if not isinstance(turns, TurnTable):  # the rest needs each turn's own figures
        return report
    return replace(
        report,
        overrun=find_overrun(turns, verdict) if verdict else None,
        path={kind: metric_of(turns.sample(PATH + kind)) for kind in turns.path_kinds()},
        segments={name: metric_of(turns.timed.column_sample(name)) for name in SEGMENTS},
        tail=find_tail(turns),
        patterns=find_patterns(turns),
    )


def _settings(turns: TurnTable) -> dict[str, list[str]]:
    known = turns.label_keys()
    return {
        name: [value for value in turns.labels(SETTING_PREFIX + name)[1] if value is not None]
        for name in STAGE_OF_SETTING
        if SETTING_PREFIX + name in known
    }


def _summarise(turns: Measures) -> Summary:
    problems, notes = turns.remarks()
    unaccounted = {what: notes.pop(note, 0) for what, note in LEFTOVERS.items()}
    spent = turns.time_spent()  # sums add up; percentiles of stages do not
    waited = spent.pop("wait_ms", 0)
    return Summary(
        turns=turns.counts(),
        conversations=turns.conversations(),
        problems=dict(problems.most_common()),
        notes=dict(notes.most_common()),
        unaccounted=unaccounted,
        disagreements=turns.disagreements(),
        cut_off=turns.cut_offs(),
        metrics={name: metric_of(turns.sample(name)) for name in METRICS},
        shares={stage: round(ms / waited, 4) for stage, ms in spent.items() if waited},
    )


def metric_of(sample: Distribution) -> Metric:
    stop_if_abandoned()
    if not sample:
        return _NOT_MEASURED
    p50, p95, p99, largest = sample.percentiles((50, 95, 99, 100))
    intervals = sample.intervals((50, 95, 99))
    return Metric(len(sample), sample.estimated, sample.mean(), p50, p95, p99, largest, *intervals)
