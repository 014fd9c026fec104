"""Rows under named columns, whatever file they came from."""

import ast
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from otelvoice.analysis._sources.units import UNIT_WORDS
from otelvoice.analysis._sources.vocabulary import meaning_of

Row = dict[str, Any]

MOST_COLUMNS = 20_000
_DEEPEST = 4  # levels of a nested row that become columns
_LONGEST_LITERAL = 2**20
_SUMMARY = re.compile(r"((grand |sub)?totals?|sum|average|mean|median):?", re.IGNORECASE)
_STATISTIC = re.compile(r"(avg|averages|min|max|minimum|maximum|std|count|p\d\d|\d\d%):?", re.I)


class Table:
    """Unknown is None. `lines` has each row's number in its file."""

    def __init__(self, names: Sequence[str], lines: Sequence[int]) -> None:
        self.names, self.lines = list(names), lines
        self.unit = "line"  # what those numbers count
        self.delimiter = ""  # of a CSV file

    def __len__(self) -> int:
        return len(self.lines)

    def column(self, name: str) -> Sequence[Any]:
        raise NotImplementedError

    def rows(self) -> Iterator[Row]:
        raise NotImplementedError

    def may_match(self, name: str, pattern: re.Pattern[str]) -> bool:
        """False if it is quick to see that no cell of the column does."""
        return True

    def with_rows(self, rows: list[Row], lines: Sequence[int]) -> "Rows":
        table = Rows(rows, lines)
        table.unit, table.delimiter = self.unit, self.delimiter
        return table


class Columns(Table):
    """From a file with a header. `columns` may read each one only when it is asked for."""

    def __init__(self, columns: Mapping[str, Sequence[Any]], lines: Sequence[int]) -> None:
        super().__init__(list(columns), lines)
        self._columns = columns

    def column(self, name: str) -> Sequence[Any]:
        return self._columns[name]

    def rows(self) -> Iterator[Row]:
        for cells in zip(*self._columns.values(), strict=True):
            yield dict(zip(self.names, cells, strict=True))


class Rows(Table):
    """From JSON objects, which need not have the same keys."""

    def __init__(self, rows: list[Row], lines: Sequence[int]) -> None:
        super().__init__(list({name: None for row in rows for name in row}), lines)
        self._rows = rows

    def column(self, name: str) -> Sequence[Any]:
        return [row.get(name) for row in self._rows]

    def rows(self) -> Iterator[Row]:
        return iter(self._rows)


def columns_from(names: Sequence[str], rows: list[Sequence[Any]], lines: Sequence[int]) -> Columns:
    """Each row has a cell for each name. A column with no name is dropped."""
    if len(names) > MOST_COLUMNS:
        raise ValueError(f"it has over {MOST_COLUMNS:,} columns, the limit")
    if rows and (titles := _with_units(names, rows[0])):
        names, rows, lines = titles, rows[1:], lines[1:]
    cells = zip(*rows, strict=False) if rows else [()] * len(names)
    columns: dict[str, Sequence[Any]] = {}
    spellings: dict[str, str] = {}
    for name, column in zip(names, cells, strict=False):
        first = spellings.setdefault(name if "." in name else name.lower(), name)
        if name and columns.setdefault(first, column) != column:  # pandas repeats its index
            raise ValueError(f"it has two columns named {first!r}")
    return Columns(columns, lines)


def _with_units(names: Sequence[str], row: Sequence[Any]) -> list[str] | None:
    """The names with their units, if the row under the header gives those."""
    units = [str(cell or "").strip("()[] ").lower() for cell in row]
    if UNIT_WORDS.keys().isdisjoint(units) or any(unit[:1].isdigit() for unit in units):
        return None
    return [
        f"{name} ({unit})" if name and unit in UNIT_WORDS and not meaning_of(name).unit else name
        for name, unit in zip(names, units, strict=True)
    ]


def may_have_summaries(table: Table, name: str) -> bool:
    return table.may_match(name, re.compile(f"{_SUMMARY.pattern}|{_STATISTIC.pattern}"))


def is_summary(cell: object, *, is_last: bool = False) -> bool:
    """Whether a row that begins so sums up the others. `Max` does only at the table's end."""
    if not isinstance(cell, str) or len(cell) > 20:
        return False
    return bool(_SUMMARY.fullmatch(cell) or (is_last and _STATISTIC.fullmatch(cell)))


def flat(row: Mapping[Any, Any], prefix: str = "", depth: int = _DEEPEST) -> Row:
    """`{"a": {"b": 1}}` is `{"a.b": 1}`."""
    found: Row = {}
    for key, value in row.items():
        if isinstance(value, dict) and depth:
            found |= flat(value, f"{prefix}{key}.", depth - 1)
        else:
            found[f"{prefix}{key}"] = value
    return found


def unflattened(row: Row) -> Row:
    """The reverse of `flat`."""
    found: Row = {}
    for name, cell in row.items():
        *parents, last = name.split(".", _DEEPEST)
        inner = found
        for key in parents:
            inner[key] = inner = dict(inner[key]) if isinstance(inner.get(key), dict) else {}
        if cell is not None:
            inner[last] = cell
    return found


def objects_in(value: Any) -> list[Row]:
    """For a field that should be a list of objects, and may be anything."""
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def field_of(value: Any, *keys: str) -> Any:
    """A nested field, or None."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def flattened(table: Table) -> Table:
    """With a column for each value in a nested cell, or in a cell of JSON."""
    if isinstance(table, Columns):
        firsts = (next(filter(None, table.column(name)), None) for name in table.names)
        if not any(isinstance(structure_in(first), dict) for first in firsts):
            return table
    return table.with_rows([flat(with_structures(row)) for row in table.rows()], table.lines)


def with_structures(row: Row) -> Row:
    return {name: structure_in(cell) for name, cell in row.items()}


def structure_in(cell: Any) -> Any:
    """The list or object that a cell holds as JSON or as Python's `repr`, or else the cell."""
    if not (isinstance(cell, str) and cell.startswith(("{", "[")) and cell.endswith(("}", "]"))):
        return cell
    try:
        return json.loads(cell)
    except (ValueError, RecursionError):
        try:
            value = ast.literal_eval(cell) if len(cell) < _LONGEST_LITERAL else cell
            return json.loads(json.dumps(value))  # refuses sets and the like
        except (SyntaxError, ValueError, TypeError, MemoryError, RecursionError):
            return cell
