"""Records as a table with one value a cell, for spreadsheets and data frames."""

import csv
import io
from collections import Counter
from collections.abc import Sequence
from typing import Any

from otelvoice._model.record import Record
from otelvoice._support.encoding import encode_json
from otelvoice.analysis._sources.input_file import Warn
from otelvoice.analysis._sources.rows.csv_file import FORMULA_STARTS
from otelvoice.analysis._sources.tables.own import TIME_COLUMN
from otelvoice.analysis._turns.times import utc_text

MOST_KEYS = 200  # of labels, say. With a key for each turn, the table would grow as their square.


def columns_of(records: Sequence[Record], warn: Warn) -> dict[str, list[Any]]:
    rare = {}
    for name in ("at", "path", "attributes"):
        counts = Counter(key for record in records for key in getattr(record, name) or ())
        rare[name] = {key for key, _ in counts.most_common()[MOST_KEYS:]}
        if rare[name]:
            warn(
                f"{name} has {len(counts):,} different keys. The {MOST_KEYS} commonest have a "
                f"column each, and the rest are JSON in the column {name}"
            )
    rows = [_flatten(record, rare) for record in records]
    names = list(dict.fromkeys(name for row in rows for name in row))
    order = (TIME_COLUMN, *Record.__struct_fields__)
    names.sort(key=lambda name: order.index(name.partition(".")[0]))
    return {name: _of_one_type([row.get(name) for row in rows]) for name in names}


def as_csv(records: Sequence[Record], warn: Warn) -> bytes:
    columns, out = columns_of(records, warn), io.StringIO(newline="")
    writer = csv.writer(out)
    writer.writerow(columns)
    writer.writerows(map(_not_a_formula, row) for row in zip(*columns.values(), strict=True))
    # Without a byte order mark, Excel takes UTF-8 for the local code page.
    return out.getvalue().encode("utf-8-sig", errors="replace")


def _flatten(record: Record, rare: dict[str, set[str]]) -> dict[str, Any]:
    row: dict[str, Any] = {TIME_COLUMN: utc_text(record.time)}
    for name, value in record.to_dict().items():
        if isinstance(value, dict) or name == "path":
            pairs, left_out = (value or {}).items(), rare.get(name, ())
            row |= {f"{name}.{key}": inner for key, inner in pairs if key not in left_out}
            if rest := {key: inner for key, inner in pairs if key in left_out}:
                row[name] = rest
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
