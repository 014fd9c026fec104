"""Plain data in, plain data out: results are what the commands print with `--json`."""

import os
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, TypedDict

import msgspec
from typing_extensions import Unpack

from otelvoice._support.encoding import encode_json
from otelvoice._support.errors import UserError
from otelvoice.analysis._results import compare as _compare
from otelvoice.analysis._results.budget import load_budget
from otelvoice.analysis._results.report import build_report
from otelvoice.analysis._results.verdict import judge
from otelvoice.analysis._results.whatif import what_if
from otelvoice.analysis._sources.files.recordings import RecordingOptions
from otelvoice.analysis._sources.map_file import MapFile, read_map
from otelvoice.analysis._sources.query import Query
from otelvoice.analysis._sources.tables.records import parse_record
from otelvoice.analysis._turns import selection as _select
from otelvoice.analysis._turns.measures import Measures
from otelvoice.analysis._turns.table import TurnTable
from otelvoice.analysis._views.csv import columns_of

File = str | os.PathLike[str]
Traces = File | Sequence[File] | Sequence[Mapping[str, Any]]
Keys = str | Sequence[str]


class Selection(TypedDict, total=False):
    where: Mapping[str, object]
    since: str | datetime
    until: str | datetime
    map: File
    columns: Mapping[str, str]
    user_channel: Literal[0, 1]


def records(traces: Traces, **options: Unpack[Selection]) -> list[dict[str, Any]]:
    """Turn records, in time order."""
    return [record.to_dict() for record in _frame(traces, options, with_unread=False).records()]


def table(traces: Traces, **options: Unpack[Selection]) -> dict[str, list[Any]]:
    """The records as flat columns, for `pandas.DataFrame` or `polars.DataFrame`."""
    return columns_of(_frame(traces, options, with_unread=False).records(), _warn)


def report(
    traces: Traces, *, by: Keys = (), budget: File | None = None, **options: Unpack[Selection]
) -> dict[str, Any]:
    """Percentiles of the wait and of its stages, and what lies behind them."""
    limits = load_budget(Path(budget)) if budget else None
    return _plain(build_report(_measures(traces, options, _listed(by)), _listed(by), limits))


def check(
    traces: Traces, budget: File, *, confidence: float | None = None, **options: Unpack[Selection]
) -> dict[str, Any]:
    """The verdict of a budget file or preset. `within` is None if the turns are too few to tell."""
    return _plain(judge(_measures(traces, options, []), load_budget(Path(budget)), confidence))


def compare(
    a: Traces, b: Traces, *, pair_by: Keys = (), **options: Unpack[Selection]
) -> dict[str, Any]:
    """Whether `b` is faster or slower than `a`, and in which stages."""
    sides = _frame(a, options, is_one_side=True), _frame(b, options, is_one_side=True)
    return _plain(_compare.compare(*sides, _listed(pair_by)))


def whatif(
    traces: Traces,
    *,
    cut: Mapping[str, float] | None = None,
    scale: Mapping[str, float] | None = None,
    cache: Mapping[str, tuple[float, float]] | None = None,
    **options: Unpack[Selection],
) -> dict[str, Any]:
    """The report that the changes predict. A cache is `(hit rate, lookup in ms)`."""
    return _plain(what_if(_frame(traces, options), cut or {}, scale or {}, cache or {}))


def _frame(
    traces: Traces, options: Selection, *, with_unread: bool = True, is_one_side: bool = False
) -> TurnTable:
    source = _source(traces, options)
    if isinstance(source, Query):
        return replace(source, is_one_side=is_one_side).table(with_unread=with_unread)
    return source


def _measures(traces: Traces, options: Selection, by: list[str]) -> Measures:
    source = _source(traces, options)
    return source.measures(by) if isinstance(source, Query) else source


def _source(traces: Traces, options: Selection) -> Query | TurnTable:
    for unknown in options.keys() - Selection.__annotations__.keys():
        raise TypeError(f"unexpected argument {unknown!r}")
    given: list[Any] = [traces] if isinstance(traces, str | os.PathLike) else list(traces)
    if not given:
        raise UserError("no turns were given")
    where = [f"{key}={value}" for key, value in options.get("where", {}).items()]
    selection = _select.Selection.of(where, options.get("since"), options.get("until"))
    if isinstance(given[0], Mapping):
        try:
            parsed = [parse_record(fields) for fields in given]
        except ValueError as error:
            raise UserError(f"not a turn record: {error}") from None
        return selection.pick(TurnTable.of(parsed))
    if (channel := options.get("user_channel")) not in (None, 0, 1):
        raise UserError(f"user_channel must be 0 or 1, not {channel!r}")
    dialect, columns = read_map(Path(options["map"])) if "map" in options else MapFile()
    columns += tuple(f"{field}={name}" for field, name in options.get("columns", {}).items())
    return Query(given, _warn, selection, dialect, RecordingOptions(channel), columns)


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=2)


def _listed(keys: Keys) -> list[str]:
    return [keys] if isinstance(keys, str) else list(keys)


def _plain(result: object) -> dict[str, Any]:
    return msgspec.json.decode(encode_json(result), type=dict[str, Any])
