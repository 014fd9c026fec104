"""Turns in a notebook: records, the columns of `table()`, or a data frame made of either."""

from collections.abc import Iterable, Mapping
from typing import Any

from otelvoice._model.record import WAIT_FIELDS, Record
from otelvoice._support.errors import UserError
from otelvoice.analysis._sources.tables.own import fields_of
from otelvoice.analysis._sources.tables.records import parse_record


def rows_in(given: Any) -> list[Any]:
    """Of a frame of pandas, polars or Arrow, without importing any of them."""
    if isinstance(given, Mapping):
        return [dict(zip(given, row, strict=True)) for row in zip(*given.values(), strict=True)]
    if hasattr(given, "collect"):
        given = given.collect()
    if hasattr(given, "notna"):
        given = given.reset_index(drop=given.index.names == [None])
        return list(given.astype(object).where(given.notna(), None).to_dict("records"))
    to_rows = getattr(given, "to_dicts", None) or getattr(given, "to_pylist", None)
    return list(to_rows() if to_rows else given)


def records_in(rows: Iterable[Mapping[str, Any]]) -> list[Record]:
    try:
        return [parse_record(fields_of(_with_a_total(row))) for row in rows]
    except ValueError as error:
        raise UserError(f"not a turn record: {error}") from None


def _with_a_total(row: Mapping[str, Any]) -> Mapping[str, Any]:
    """A frame may have been cut down to the few columns that its user cares about."""
    if "wait_ms" in row and row.keys().isdisjoint(WAIT_FIELDS):
        return {**row, WAIT_FIELDS[0]: row["wait_ms"]}
    return row
