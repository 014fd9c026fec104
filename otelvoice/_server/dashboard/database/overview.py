"""The front page's figures, worked out in the database. They equal those of `overview_of`."""

from collections.abc import Sequence
from typing import Any

from otelvoice._model.record import STAGES, STATUSES
from otelvoice.analysis._results.budget import Budget
from otelvoice.analysis._results.overview import (
    WORST_LISTED,
    LabelFigures,
    Overview,
    Periods,
    checked,
    labels_worth_listing,
    stage_figures,
)
from otelvoice.analysis._results.worst import worst_first
from otelvoice.analysis._sources.clickhouse.columns import LABEL_VALUE, StagedColumns
from otelvoice.analysis._sources.clickhouse.measures import is_estimate
from otelvoice.analysis._sources.clickhouse.selected import SelectedTurns
from otelvoice.analysis._turns.figures import PERCENTS, Figures
from otelvoice.analysis._turns.labels import field_named
from otelvoice.analysis._turns.traffic import COMMON_VALUES, MOST_KEYS

_IS_TIMED = "(status = 'answered' AND wait_ms IS NOT NULL)"
# quantileExact takes the value after the nearest rank if that is whole, so ask for a little less.
_LEVELS = ", ".join(f"{percent / 100 - 1e-11:.11f}" for percent in PERCENTS)
_FIGURES = (
    "[{}]".format(", ".join(f"countIf(status = '{status}')" for status in STATUSES))
    + f", countIf(failed), countIf({_IS_TIMED}), countIf({_IS_TIMED} AND {is_estimate('wait_ms')})"
    + f", quantilesExactIf({_LEVELS})(assumeNotNull(wait_ms), {_IS_TIMED})"
)
_STAGE_SUMS = "[{}]".format(
    ", ".join(f"sumKahanIf(ifNull({stage}, 0), {_IS_TIMED} AND {stage} > 0)" for stage in STAGES)
)


def overview_in(
    selected: SelectedTurns, by: Sequence[str], budget: Budget | None, now_ms: float
) -> Overview | None:
    """None if there is no turn."""
    ((calls, dated, marks, *found),) = selected.connection.rows(
        f"SELECT uniqExact(call_id), countIf(time > 0), "
        f"quantilesExactIf(0, 0.01, 0.99, 1)(time, time > 0), {_FIGURES}, {_STAGE_SUMS} "
        f"{selected.rows}"
    )
    if not (whole := _figures(*found)).total:
        return None
    periods = Periods.over(selected.selection, marks, dated, now_ms) if dated else None
    # Only the answered turns that wait longest, and the unanswered that rank highest, can be worst.
    worst = f"{selected.is_wanted} AND (trace, turn, fetched) IN ({_may_be_worst(selected)})"
    return Overview(
        whole,
        calls,
        stage_figures(selected.measures, whole),
        periods,
        _by_period(selected, periods) if periods else [],
        _labels(selected, by, calls),
        worst_first(StagedColumns(selected, worst).turns, WORST_LISTED).records(),
        checked(selected.measures, budget),
        selected.measures.cut_offs(),
    )


def label_keys(selected: SelectedTurns) -> dict[str, int]:
    """How many values each has, with the commonest key first."""
    return dict(
        selected.connection.rows(
            f"SELECT labels.keys AS key, uniqExact({LABEL_VALUE}) "
            f"FROM (SELECT labels {selected.rows}) ARRAY JOIN labels "
            "GROUP BY key ORDER BY count() DESC, key LIMIT 1000"
        )
    )


def keys_like(key: str, keys: Sequence[str]) -> list[str]:
    return [key] if key in keys else [each for each in keys if each.lower() == field_named(key)][:1]


def label_figures(selected: SelectedTurns, keys: list[str]) -> dict[str, dict[str, Figures]]:
    """For the commonest values of each key."""
    found: dict[str, dict[str, Figures]] = {key: {} for key in keys}
    for key, value, *figures in selected.connection.rows(
        f"SELECT labels.keys AS key, {LABEL_VALUE} AS value, {_FIGURES} FROM {selected.name} "
        f"ARRAY JOIN labels WHERE {selected.is_wanted} "
        f"AND has({selected.connection.bind(keys, 'Array(String)')}, key) GROUP BY key, value "
        f"ORDER BY count() DESC, value LIMIT {COMMON_VALUES} BY key"
    ):
        found[key][value] = _figures(*figures)
    return found


def _labels(selected: SelectedTurns, by: Sequence[str], calls: int) -> list[LabelFigures]:
    distinct = label_keys(selected)
    asked = [like for key in by for like in keys_like(key, list(distinct))]
    known = {key: distinct[key] for key in (*asked, *sorted(list(distinct)[:MOST_KEYS]))}
    keys = labels_worth_listing(known, asked, calls)
    figures = label_figures(selected, keys) if keys else {}
    return [LabelFigures(key, distinct[key], figures[key]) for key in keys]


def _by_period(selected: SelectedTurns, periods: Periods) -> list[Figures]:
    period = f"toInt64(floor((time - {periods.start_ms:.0f}) / {periods.step_ms:.0f}))"
    rows = selected.connection.rows(
        f"SELECT {period} AS period, {_FIGURES}, {_STAGE_SUMS} {selected.rows} AND time > 0 "
        f"AND period BETWEEN 0 AND {periods.count - 1} GROUP BY period"
    )
    found = {period: _figures(*figures) for period, *figures in rows}
    empty = _figures([0] * len(STATUSES), 0, 0, 0, ())
    return [found.get(period, empty) for period in range(periods.count)]


def _may_be_worst(selected: SelectedTurns) -> str:
    """The first few of each kind that `ranking` tells apart."""
    ms = "if(status = 'answered', wait_ms, ifNull(waited_ms, until - time))"
    return (
        f"SELECT trace, turn, fetched {selected.rows} AND status IN ('answered', 'no_reply') "
        f"ORDER BY {ms} DESC, time DESC LIMIT {WORST_LISTED} BY status, waited_ms IS NULL"
    )


def _figures(
    counts: list[int],
    failed: int,
    timed: int,
    estimated: int,
    waits: Sequence[Any],
    stage_sums: Sequence[float] = (),
) -> Figures:
    p50, p95 = waits if timed else (None, None)
    means = {stage: ms / timed for stage, ms in zip(STAGES, stage_sums, strict=False) if ms}
    return Figures(
        dict(zip(STATUSES, counts, strict=True)), failed, timed, estimated, p50, p95, means
    )
