"""The figures of the dashboard's front page."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from otelvoice._model.record import STAGES, Record
from otelvoice._model.settings import SETTING_PREFIX
from otelvoice._support.errors import UserError
from otelvoice.analysis._results.budget import Budget
from otelvoice.analysis._results.verdict import Verdict, judge
from otelvoice.analysis._results.worst import worst_first
from otelvoice.analysis._turns.figures import PERCENTS, FigureColumns, Figures
from otelvoice.analysis._turns.measures import Measures
from otelvoice.analysis._turns.selection import Selection
from otelvoice.analysis._turns.tallies import CutOffs
from otelvoice.analysis._turns.traffic import Traffic

WORST_LISTED, LABELS_LISTED = 10, 9
CLOCK_AHEAD_MS = 60_000  # a turn that is dated later than this from now has a wrong clock

_STEPS_S = (
    1,
    2,
    5,
    10,
    15,
    30,
    60,
    120,
    300,
    600,
    900,
    1_800,
    3_600,
    7_200,
    10_800,
    21_600,
    43_200,
    86_400,
)
_FEWEST_PERIODS, _MOST_PERIODS, _TURNS_A_PERIOD = 20, 120, 25


@dataclass(frozen=True)
class Periods:
    start_ms: float
    step_ms: float
    count: int

    @classmethod
    def over(
        cls, selection: Selection, times: Sequence[float], turns: int, now_ms: float
    ) -> "Periods":
        """`times` are the first, the 1st and 99th percentiles, and the last."""
        first, early, late, last = times
        # A few turns from a wrong clock must not squeeze all the others into one period.
        first = early if early - first > 2 * (late - early) + 3.6e6 else first
        is_ahead = late <= now_ms + CLOCK_AHEAD_MS < last
        last = now_ms if is_ahead else last
        if math.isfinite(selection.since_ms):
            first = max(selection.since_ms, first - 50 * (last - first) - 8.64e7)
        # It runs on to the present, so that a silence shows.
        until = min(selection.until_ms, now_ms)
        if last < until and (math.isfinite(selection.since_ms) or until - last < last - first):
            last = until
        wanted = min(max(turns // _TURNS_A_PERIOD, _FEWEST_PERIODS), _MOST_PERIODS)
        rough_s = (last - first) / 1000 / wanted
        step_s = next((s for s in _STEPS_S if s >= rough_s), math.ceil(rough_s / 86_400) * 86_400)
        start = first // (step_s * 1000) * step_s * 1000
        return cls(start, step_s * 1000, int((last - start) // (step_s * 1000)) + 1)


@dataclass(frozen=True)
class StageFigures:
    p50: float | None
    p95: float | None
    estimated: int
    share: float  # of all the time waited


@dataclass(frozen=True)
class LabelFigures:
    key: str
    distinct: int
    values: dict[str, Figures]  # the commonest


@dataclass(frozen=True)
class Overview:
    whole: Figures
    calls: int
    stages: dict[str, StageFigures]
    periods: Periods | None  # None if no turn has a time of day
    by_period: list[Figures]
    labels: list[LabelFigures]
    worst: list[Record]
    budget: Verdict | str | None  # or why it could not be checked
    cut_offs: CutOffs | None = None  # None where they are not measured


def overview_of(
    traffic: Traffic, selection: Selection, by: Sequence[str], budget: Budget | None, now_ms: float
) -> Overview:
    """There must be a turn. The labels of `by` come first."""
    turns, columns = traffic.turns, FigureColumns(traffic.turns)
    (whole,) = columns.by_range([0, len(turns)])
    times, periods, by_period = np.nan_to_num(turns["time"]), None, []
    if len(dated := times[np.searchsorted(times, 0, "right") :]):
        marks = dated[[0, len(dated) // 100, -1 - len(dated) // 100, -1]].tolist()
        periods = Periods.over(selection, marks, len(dated), now_ms)
        edges = periods.start_ms + np.arange(periods.count + 1) * periods.step_ms
        by_period = columns.by_range(np.searchsorted(times, np.maximum(edges, 1e-9)).tolist())
    calls = int(np.count_nonzero(np.diff(np.sort(turns["call_id"]), prepend=-1)))
    labels = []
    found = {key: traffic.label(key) for key in (*by, *traffic.keys)}
    for key in labels_worth_listing({key: one.distinct for key, one in found.items()}, by, calls):
        label = found[key]
        figures = columns.by_code(label.codes, len(label.values) + 1)[1:]
        labels.append(
            LabelFigures(key, label.distinct, dict(zip(label.values, figures, strict=True)))
        )
    worst = worst_first(turns, WORST_LISTED).records()
    stages, verdict = stage_figures(turns, whole), checked(turns, budget)
    return Overview(
        whole, calls, stages, periods, by_period, labels, worst, verdict, turns.cut_offs()
    )


def labels_worth_listing(distinct: dict[str, int], by: Sequence[str], calls: int) -> list[str]:
    """A label with nearly as many values as there are calls names callers, not groups."""
    most = min(max(calls // 3, 12), 1_000)
    groups = sorted(
        (key for key, count in distinct.items() if 0 < count <= most), key=distinct.__getitem__
    )
    groups = [key for key in groups if distinct[key] > 1 or not key.startswith(SETTING_PREFIX)]
    keys = sorted(groups, key=lambda key: (distinct[key] == 1, key.startswith(SETTING_PREFIX)))
    return list(dict.fromkeys([*(key for key in by if distinct[key]), *keys[:LABELS_LISTED]]))


def stage_figures(turns: Measures, whole: Figures) -> dict[str, StageFigures]:
    waited, found = sum(whole.stage_means.values()), {}
    for stage in STAGES:
        if mean := whole.stage_means.get(stage):
            sample = turns.sample(stage)
            p50, p95 = sample.percentiles(PERCENTS)
            found[stage] = StageFigures(p50, p95, sample.estimated, mean / waited)
    return found if found.keys() - {"unattributed"} else {}


def checked(turns: Measures, budget: Budget | None) -> Verdict | str | None:
    try:
        return judge(turns, budget) if budget else None
    except UserError as error:
        return str(error)
