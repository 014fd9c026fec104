"""Plain data in, plain data out: results are what the commands print with `--json`."""

import os
import warnings
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, TypedDict

import msgspec
from typing_extensions import Unpack

from otelvoice._model.encoding import encode_json
from otelvoice._model.errors import UserError
from otelvoice._model.record import Record
from otelvoice.analysis import _compare
from otelvoice.analysis._budget import load_budget
from otelvoice.analysis._flat import columns_of
from otelvoice.analysis._map import load_map
from otelvoice.analysis._readers.records import parse_record
from otelvoice.analysis._report import build_report
from otelvoice.analysis._select import select
from otelvoice.analysis._traces import Turn, read_turns
from otelvoice.analysis._verdict import judge
from otelvoice.analysis._whatif import what_if

File = str | os.PathLike[str]
Traces = File | Sequence[File] | Sequence[Mapping[str, Any]]
Keys = str | Sequence[str]


class Selection(TypedDict, total=False):
    where: Mapping[str, object]
    since: str | datetime
    until: str | datetime
    map: File
    user_channel: Literal[0, 1]


def records(traces: Traces, **selection: Unpack[Selection]) -> list[dict[str, Any]]:
    """Turn records, in time order."""
    return [record.to_dict() for record in _records(traces, selection)]


def table(traces: Traces, **selection: Unpack[Selection]) -> dict[str, list[Any]]:
    """The records as flat columns, for `pandas.DataFrame` or `polars.DataFrame`."""
    return columns_of(_records(traces, selection))


def report(
    traces: Traces, *, by: Keys = (), budget: File | None = None, **selection: Unpack[Selection]
) -> dict[str, Any]:
    """Percentiles of the wait and of its stages, and what lies behind them."""
    limits = load_budget(Path(budget)) if budget else None
    return _plain(build_report(_records(traces, selection), _listed(by), limits))


def check(
    traces: Traces, budget: File, *, confidence: float | None = None, **selection: Unpack[Selection]
) -> dict[str, Any]:
    """The verdict of a budget file or preset. `within` is None if the turns are too few to tell."""
    return _plain(judge(_records(traces, selection), load_budget(Path(budget)), confidence))


def compare(
    a: Traces, b: Traces, *, pair_by: Keys = (), **selection: Unpack[Selection]
) -> dict[str, Any]:
    """Whether `b` is faster or slower than `a`, and in which stages."""
    return _plain(
        _compare.compare(_records(a, selection), _records(b, selection), _listed(pair_by))
    )


def whatif(
    traces: Traces,
    *,
    cut: Mapping[str, float] | None = None,
    scale: Mapping[str, float] | None = None,
    cache: Mapping[str, tuple[float, float]] | None = None,
    **selection: Unpack[Selection],
) -> dict[str, Any]:
    """The report that the changes predict. A cache is `(hit rate, lookup in ms)`."""
    return _plain(what_if(_turns(traces, selection), cut or {}, scale or {}, cache or {}))


def _records(traces: Traces, selection: Selection) -> list[Record]:
    return [record for record, _ in _turns(traces, selection)]


def _turns(traces: Traces, selection: Selection) -> list[Turn]:
    for unknown in selection.keys() - Selection.__annotations__.keys():
        raise TypeError(f"unexpected argument {unknown!r}")
    given: list[Any] = [traces] if isinstance(traces, str | os.PathLike) else list(traces)
    if not given:
        raise UserError("no turns were given")
    if isinstance(given[0], Mapping):
        try:
            turns: list[Turn] = [(parse_record(fields), None) for fields in given]
        except ValueError as error:
            raise UserError(f"not a turn record: {error}") from None
    else:
        mapped = load_map(Path(selection["map"])) if "map" in selection else None
        if (channel := selection.get("user_channel", 0)) not in (0, 1):
            raise UserError(f"user_channel must be 0 or 1, not {channel!r}")
        turns = read_turns(given, _warn, mapped=mapped, user_channel=channel)
    where = [f"{key}={value}" for key, value in selection.get("where", {}).items()]
    return select(turns, where, selection.get("since"), selection.get("until"))


def _warn(message: str) -> None:
    warnings.warn(message, stacklevel=2)


def _listed(keys: Keys) -> list[str]:
    return [keys] if isinstance(keys, str) else list(keys)


def _plain(result: object) -> dict[str, Any]:
    return msgspec.json.decode(encode_json(result), type=dict[str, Any])
