"""Records as a table with one value a cell, for spreadsheets and data frames."""

import csv
import io
from collections.abc import Sequence
from typing import Any

from otelvoice._model.record import Record
from otelvoice._support.encoding import encode_json
from otelvoice.analysis._sources.tables.csv_records import FORMULA_STARTS, TIME_COLUMN
from otelvoice.analysis._turns.times import utc_text


def columns_of(records: Sequence[Record]) -> dict[str, list[Any]]:
    rows = [_flatten(record) for record in records]
    names = list(dict.fromkeys(name for row in rows for name in row))
    order = (TIME_COLUMN, *Record.__struct_fields__)
    names.sort(key=lambda name: order.index(name.partition(".")[0]))
    return {name: _of_one_type([row.get(name) for row in rows]) for name in names}


def as_csv(records: Sequence[Record]) -> bytes:
    columns, out = columns_of(records), io.StringIO(newline="")
    writer = csv.writer(out)
    writer.writerow(columns)
    writer.writerows(map(_not_a_formula, row) for row in zip(*columns.values(), strict=True))
    # Without a byte order mark, Excel takes UTF-8 for the local code page.
    return out.getvalue().encode("utf-8-sig", errors="replace")


def _flatten(record: Record) -> dict[str, Any]:
    row: dict[str, Any] = {TIME_COLUMN: utc_text(record.time)}
    for name, value in record.to_dict().items():
        if isinstance(value, dict) or name == "path":
            row |= {f"{name}.{key}": inner for key, inner in (value or {}).items()}
        else:
            row[name] = "; ".join(value) if isinstance(value, list) else value
    return row


def _of_one_type(values: list[Any]) -> list[Any]:
    """A label may be a number in one turn and text in the next, which Polars refuses."""
    types = {type(value) for value in values} - {type(None)}
    if types == {int, float}:
        return [None if value is None else float(value) for value in values]
    if len(types) <= 1 and types <= {str, int, float, bool}:
        return values
    return [v if v is None or isinstance(v, str) else encode_json(v).decode() for v in values]


def _not_a_formula(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(FORMULA_STARTS) else value
