"""The numbers in a table's cells, however they are spelled."""

import math
import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, time, timedelta
from typing import Any

import numpy as np

from otelvoice._support.errors import UserError
from otelvoice.analysis._sources.table import Row, Table
from otelvoice.analysis._sources.units import MS_PER, UNIT_WORDS, unit_by_size, unix_ms
from otelvoice.analysis._sources.vocabulary import Meaning, meaning_of
from otelvoice.analysis._turns.table import Floats

_UNKNOWN = ("", "-", "—", "na", "n/a", "#n/a", "nan", "nat", "<na>", "null", "none", "\\n")
_SPACES = re.compile(r"[\s']")
_WITH_UNIT = re.compile(r"(.*\d)([a-zμ]+)")
_MAYBE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")
_NUMERAL = re.compile(r"[-\d.,e+]+")
# A time of day after a date in any style, or a length of time as Python and pandas print it.
_CLOCK = re.compile(r"(?:.{0,30}\s)?(\d\d?):(\d\d):(\d\d(?:[.,]\d+)?) ?([AP]M)?", re.IGNORECASE)
_ISO_DURATION = re.compile(r"PT(?:(\d+)M)?(\d+(?:\.\d+)?)S")  # as Java and pydantic write one
_LONGEST_NUMBER = 100
_SHORTEST_TURN_MS = 2_000  # from one speech end to the next


@dataclass
class Numbers:
    """One column. Unknown is NaN."""

    name: str
    values: Floats
    unit: str | None  # as the name or the cells state it
    has_unit_cells: bool = False  # such as "1.2 s"; then the values have been turned into ms
    are_dates: bool = False  # then they are Unix ms
    unreadable: dict[int, Any] = field(default_factory=dict)  # cells, by row

    @property
    def meaning(self) -> Meaning:
        return meaning_of(self.name)

    @property
    def known(self) -> int:
        return int(np.count_nonzero(np.isfinite(self.values)))

    @property
    def typical(self) -> float:
        return typical(self.values)

    def in_ms(self, unit: str | None = None) -> Floats:
        with np.errstate(over="ignore"):
            return self.values * MS_PER[unit or self.unit or unit_by_size(self.typical)]


def typical(values: Floats) -> float:
    """The median of the usable values, or NaN if there are none."""
    usable = _usable(values)
    return float(np.median(usable)) if len(usable) else math.nan


def _usable(values: Floats) -> Floats:
    """Without the 0 and -1 that stand for unknown."""
    return values[(values > 0) & (values < 1e200)]


def rises_like_a_clock(values: Floats, unit: str | None) -> bool:
    """From turn to turn, though each call may start its own clock."""
    known = _usable(values)
    steps = np.diff(known) * MS_PER[unit or ("s" if np.any(known % 1) else "ms")]
    rises = int(np.count_nonzero(steps >= _SHORTEST_TURN_MS))
    # Among values in random order, half of the steps rise, with this standard deviation.
    deviation = math.sqrt((len(steps) + 2) / 12)
    return rises > 0.6 * len(steps) and rises - len(steps) / 2 > 2.6 * deviation


def numbers_in(table: Table, names: Iterable[str], file_name: str) -> dict[str, Numbers]:
    columns = {name: table.column(name) for name in names}
    texts = (
        (line, _bare(cell)[0])
        for cells in columns.values()
        for line, cell in zip(table.lines, cells, strict=True)
        if isinstance(cell, str) and len(cell) < _LONGEST_NUMBER
    )
    decimal = _decimal_mark(texts, table, file_name)
    return {name: _numbers(name, cells, decimal) for name, cells in columns.items()}


def is_unknown(cell: Any) -> bool:
    if isinstance(cell, str):
        return cell.strip().lower() in _UNKNOWN
    return cell is None or (isinstance(cell, float) and math.isnan(cell))


def first_text(row: Row, names: Iterable[str]) -> str | None:
    """Of the first of these columns that has a value."""
    cell = next((row[name] for name in names if not is_unknown(row.get(name))), None)
    is_whole = isinstance(cell, float) and cell.is_integer()  # pandas turns ids into floats
    return None if cell is None else str(int(cell) if is_whole else cell)


def as_label(cell: Any) -> Any:
    """A value that JSON can hold."""
    if isinstance(cell, float):
        return cell if math.isfinite(cell) else None
    if isinstance(cell, list | tuple):
        return list(map(as_label, cell))
    if isinstance(cell, dict):
        return {str(key): as_label(each) for key, each in cell.items()}
    return cell if cell is None or isinstance(cell, str | int) else str(cell)


def _numbers(name: str, cells: Any, decimal: str) -> Numbers:
    column = Numbers(name, np.full(len(cells), np.nan), meaning_of(name).unit)
    if set(map(type, cells)) <= {float, int, type(None), str if decimal == "." else int}:
        with suppress(ValueError, OverflowError):  # most columns hold only plain numbers
            column.values = np.array([math.nan if cell is None else float(cell) for cell in cells])
            return column
    units: dict[int, str] = {}
    for row, cell in enumerate(cells):
        try:
            column.values[row], unit = _number(cell, decimal)
        except (ValueError, OverflowError):
            column.unreadable[row] = cell
        else:
            if unit:
                units[row] = unit
    if not units:
        return column
    column.are_dates = "date" in units.values()
    # A bare number among cells that have units takes the header's, or the only one in use.
    stated = {"ms" if unit == "date" else unit for unit in units.values()}
    bare_unit = column.unit or (stated.pop() if len(stated) == 1 else None)
    for row in np.flatnonzero(~np.isnan(column.values)).tolist():
        if unit := units.get(row, bare_unit):
            column.values[row] = float(column.values[row]) * MS_PER.get(unit, 1)
        elif column.values[row] > 0:
            column.values[row], column.unreadable[row] = np.nan, cells[row]
    column.unit, column.has_unit_cells = "ms", True
    return column


def _number(cell: Any, decimal: str) -> tuple[float, str | None]:
    """With the cell's own unit, or "date". Raises `ValueError` for what is no number."""
    if is_unknown(cell):
        return math.nan, None
    if type(cell) in (int, float):
        return float(cell), None
    if isinstance(cell, timedelta):
        return cell.total_seconds(), "s"
    text = cell.isoformat() if isinstance(cell, date | time) else cell
    if not isinstance(text, str) or len(text) > _LONGEST_NUMBER:
        raise ValueError(cell)
    if duration := _ISO_DURATION.fullmatch(text):
        return int(duration[1] or 0) * 60 + float(duration[2]), "s"
    if ":" not in text:
        digits, unit = _bare(text)
        return float(digits.replace("," if decimal == "." else ".", "").replace(",", ".")), unit
    if (unix := unix_ms(text)) is not None:
        return unix, "date"
    if not (clock := _CLOCK.fullmatch(text.strip())):
        raise ValueError(cell)
    hours = int(clock[1]) % 12 + 12 * (clock[4].upper() == "PM") if clock[4] else int(clock[1])
    return hours * 3_600 + int(clock[2]) * 60 + float(clock[3].replace(",", ".")), "s"


def _bare(cell: str) -> tuple[str, str | None]:
    """Without spaces and without its unit, and that unit."""
    if _NUMERAL.fullmatch(cell):
        return cell, None
    text = _SPACES.sub("", unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-"))
    found = _WITH_UNIT.fullmatch(text.lower())
    return (found[1], UNIT_WORDS[found[2]]) if found and found[2] in UNIT_WORDS else (text, None)


def _decimal_mark(numbers: Iterable[tuple[int, str]], table: Table, file_name: str) -> str:
    """`1,234` may be a thousand or one: other cells, or else the delimiter, must say which."""
    marks, unsure = set(), None
    for line, number in numbers:
        last = number[max(number.rfind("."), number.rfind(",")) :][:1]
        if last not in (".", ",") or not _NUMERAL.fullmatch(number.lower()):
            continue
        if not _MAYBE_THOUSANDS.fullmatch(number):
            marks.add({".": ",", ",": "."}[last] if number.count(last) > 1 else last)
        elif last == "," or table.delimiter == ";":
            unsure = unsure or (line, number)
    if len(marks) > 1:
        raise UserError(f"{file_name}: some numbers have a decimal point and some a decimal comma")
    if unsure and not marks:
        raise UserError(
            f"{file_name}: {table.unit} {unsure[0]}: {unsure[1]} could have a decimal mark or a "
            "thousands separator. Save the numbers without separators, and with a decimal point"
        )
    return marks.pop() if marks else "."
