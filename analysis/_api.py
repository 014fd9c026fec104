"""Plain data in, plain data out: results are what the commands print with `--json`."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, Protocol, TypedDict

import msgspec
from typing_extensions import Unpack

from otelvoice._support.encoding import encode_json
from otelvoice._support.errors import UserError
from otelvoice.analysis._recordings.options import RecordingOptions
from otelvoice.analysis._results import compare as _compare
from otelvoice.analysis._results import explain as _explain
from otelvoice.analysis._results.budget import Budget, budget_of, load_budget
from otelvoice.analysis._results.overrun import Overrun
from otelvoice.analysis._results.report import build_report
from otelvoice.analysis._results.verdict import judge
from otelvoice.analysis._results.whatif import what_if
from otelvoice.analysis._sources.map_file import MapFile, read_map
from otelvoice.analysis._sources.query import Query
from otelvoice.analysis._sources.tables.frames import records_in, rows_in
from otelvoice.analysis._turns import selection as _select
from otelvoice.analysis._turns.measures import Measures
from otelvoice.analysis._turns.table import TurnTable
from otelvoice.analysis._turns.traffic import Traffic
from otelvoice.analysis._views.budget import budget_headline, verdict_table
from otelvoice.analysis._views.compare import comparison_view
from otelvoice.analysis._views.csv import columns_of
from otelvoice.analysis._views.explain import explanation_view, with_text
from otelvoice.analysis._views.layout import View
from otelvoice.analysis._views.notebook import Shown
from otelvoice.analysis._views.report import report_view
from otelvoice.analysis._views.whatif import prediction_view

File = str | os.PathLike[str]


class DataFrame(Protocol):
    @property
    def columns(self) -> Any: ...


Traces = File | Sequence[File] | Sequence[Mapping[str, Any]] | Mapping[str, Any] | DataFrame
Keys = str | Sequence[str]
Limits = File | Mapping[str, Any]  # a budget file, a preset, or what such a file would hold


class Selection(TypedDict, total=False):
    where: Mapping[str, object]
    since: str | datetime
    until: str | datetime
    map: File
    columns: Mapping[str, str]
    user_channel: Literal[0, 1]
    offset: float


class _AdviceList(list[dict[str, Any]]):
    """In 0.1.0, `advice` was the `overrun`. Programs that ask it for those keys still get them."""

    def __init__(self, changes: list[dict[str, Any]], overrun: dict[str, Any] | None) -> None:
        super().__init__(changes)
        self._overrun = overrun or dict.fromkeys(Overrun.__annotations__)

    def __getitem__(self, key: Any) -> Any:
        return self._overrun[key] if isinstance(key, str) else super().__getitem__(key)

    def get(self, key: str, default: Any = None) -> Any:
        return self._overrun.get(key, default)


def records(traces: Traces, **options: Unpack[Selection]) -> list[dict[str, Any]]:
    """Turn records, in time order."""
    return [record.to_dict() for record in _frame(traces, options, with_unread=False).records()]


def table(traces: Traces, **options: Unpack[Selection]) -> dict[str, list[Any]]:
    """The records as flat columns, for `pandas.DataFrame` or `polars.DataFrame`."""
    turns = _frame(traces, options, with_unread=False)
    found = turns.records()
    columns = columns_of(found, _warn)
    columns["turn_number"] = turns.numbers_in_calls()
    columns["wait_ms"] = [record.wait_ms for record in found]
    return columns


def report(
    traces: Traces, *, by: Keys = (), budget: Limits | None = None, **options: Unpack[Selection]
) -> dict[str, Any]:
    """Percentiles of the wait and of its stages, and what lies behind them."""
    limits, keys = None if budget in (None, "") else _budget(budget), _listed(by)
    result = build_report(_measures(traces, options, keys, limits), keys, limits)
    shown = _plain(result, report_view(result))
    shown["advice"] = _AdviceList(shown["advice"], shown["overrun"])
    return shown


def check(
    traces: Traces, budget: Limits, *, confidence: float | None = None, **options: Unpack[Selection]
) -> dict[str, Any]:
    """The verdict of a budget file or preset. `within` is None if the turns are too few to tell."""
    limits = _budget(budget)
    turns = _measures(traces, options, [], limits)
    verdict = judge(turns, limits, confidence)
    view: View = [[budget_headline(verdict)], verdict_table(verdict, turns.counts()["answered"])]
    return _plain(verdict, view)


def compare(
    a: Traces, b: Traces, *, pair_by: Keys = (), **options: Unpack[Selection]
) -> dict[str, Any]:
    """Whether `b` is faster or slower than `a`, and in which stages."""
    sides = _frame(a, options, is_one_side=True), _frame(b, options, is_one_side=True)
    result = _compare.compare(*sides, _listed(pair_by))
    return _plain(result, comparison_view(result))


def explain(traces: Traces, **options: Unpack[Selection]) -> dict[str, Any]:
    """What changed, for which callers, and since when."""
    result = with_text(_explain.explain(Traffic.of(_frame(traces, options))))
    return _plain(result, explanation_view(result))


def whatif(
    traces: Traces,
    *,
    cut: Mapping[str, float] | None = None,
    scale: Mapping[str, float] | None = None,
    cache: Mapping[str, tuple[float, float]] | None = None,
    **options: Unpack[Selection],
) -> dict[str, Any]:
    """The report that the changes predict. A cache is `(hit rate, lookup in ms)`."""
    result = what_if(_frame(traces, options), cut or {}, scale or {}, cache or {})
    return _plain(result, prediction_view(result))


def _frame(
    traces: Traces, options: Selection, *, with_unread: bool = True, is_one_side: bool = False
) -> TurnTable:
    source = _source(traces, options)
    if isinstance(source, Query):
        return replace(source, is_one_side=is_one_side).table(with_unread=with_unread)
    return source


def _budget(given: Any) -> Budget:
    return budget_of(given) if isinstance(given, Mapping) else load_budget(Path(given))


def _measures(traces: Traces, options: Selection, by: list[str], budget: Budget | None) -> Measures:
    if budget and budget.limits_the_path:  # a database has no totals for the path
        return _frame(traces, options)
    source = _source(traces, options)
    return source.measures(by) if isinstance(source, Query) else source


def _source(traces: Traces, options: Selection) -> Query | TurnTable:
    for unknown in options.keys() - Selection.__annotations__.keys():
        raise TypeError(f"unexpected argument {unknown!r}")
    given: list[Any] = [traces] if isinstance(traces, str | os.PathLike) else rows_in(traces)
    if not given:
        raise UserError("no turns were given")
    where = [f"{key}={value}" for key, value in options.get("where", {}).items()]
    selection = _select.Selection.of(where, options.get("since"), options.get("until"))
    if isinstance(given[0], Mapping):
        return selection.pick(TurnTable.of(records_in(given)))
    if (channel := options.get("user_channel")) not in (None, 0, 1):
        raise UserError(f"user_channel must be 0 or 1, not {channel!r}")
    dialect, columns = read_map(Path(options["map"])) if "map" in options else MapFile()
    columns += tuple(f"{field}={name}" for field, name in options.get("columns", {}).items())
    return Query(
        given, _warn, selection, dialect, RecordingOptions(channel, options.get("offset")), columns
    )


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=2)


def _listed(keys: Keys) -> list[str]:
    return [keys] if isinstance(keys, str) else list(keys)


def _plain(result: object, view: View) -> Shown:
    shown = Shown(msgspec.json.decode(encode_json(result)))
    shown.view = view
    return shown
