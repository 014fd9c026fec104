"""Turn records in a table, as spreadsheets and data frames save them."""

import ast
import csv
import io
import json
import re
import unicodedata
from collections.abc import Iterator
from itertools import chain
from typing import Any

from otelvoice._model.record import STAGES, Record
from otelvoice._support.errors import UserError
from otelvoice._support.text import decode_text
from otelvoice.analysis._sources.input_file import MAX_DOCUMENT_BYTES, InputFile
from otelvoice.analysis._sources.source import FileFormat
from otelvoice.analysis._sources.tables.records import is_record, parse_record

TIME_COLUMN = "time_utc"  # for people; it repeats `speech_end_unix_ms`
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")  # written behind an apostrophe

_DELIMITERS = ",;\t|"
_TITLE_LINES = 20
_NESTED = ("at", "stages", "path", "attributes")
_LISTS = ("problems", "inferred", "notes")
_UNKNOWN = ("", "-", "na", "n/a", "#n/a", "nan", "null", "none")
_SPACES_AND_UNIT = re.compile(r"[\s']|ms$", re.IGNORECASE)
_SUMMARY_ROW = re.compile(r"((grand |sub)?totals?|sum|average|mean|median):?", re.IGNORECASE)
_MAYBE_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")


def find_header(head: bytes) -> tuple[int, str] | None:
    """The index of the header's line, and its delimiter."""
    for index, line in enumerate(_lines(decode_text(head))[:_TITLE_LINES]):
        if line.lstrip().startswith(("{", "[")):
            break
        for delimiter in _DELIMITERS:
            columns = (_column(cell.strip(' "\r\n')) for cell in line.split(delimiter))
            if is_record({column.partition(".")[0]: None for column in columns}):
                return index, delimiter
    return None


def read_csv(file: InputFile) -> Iterator[Record]:
    header_index, delimiter = find_header(file.head) or (0, ",")
    content = file.stream.read(MAX_DOCUMENT_BYTES + 1)
    if len(content) > MAX_DOCUMENT_BYTES:
        raise file.too_large("the table")
    lines = _lines(decode_text(content))[header_index:]
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        header, *rows = [(header_index + reader.line_num, row) for row in reader]
    except csv.Error as error:
        raise UserError(f"{file.name}: line {header_index + reader.line_num}: {error}") from None
    columns = [_column(cell) for cell in header[1]]
    if twice := next((name for name in columns if name and columns.count(name) > 1), None):
        raise UserError(f"{file.name}: it has two columns named {twice!r}")
    rows = [(line, row) for line, row in rows if "".join(row).strip() and row != header[1]]
    numbers = [
        (line, _bare_number(cell))
        for line, row in rows
        for column, cell in zip(columns, row, strict=False)
        if _is_number(column)
    ]
    decimal = _decimal_mark(numbers, delimiter, file.name)
    width = max(index for index, name in enumerate(columns) if name) + 1
    for line, row in rows:
        try:
            if len(row) < width or "".join(row[len(columns) :]).strip():
                raise ValueError(f"it has {len(row)} cells, and the header has {len(columns)}")
            cells = dict(zip(columns, row, strict=False))
            if _SUMMARY_ROW.fullmatch(cells.get("id", "").strip() or row[0].strip()):
                raise ValueError("it sums up the other rows")
            yield parse_record(_fields(cells, decimal))
        except (ValueError, RecursionError) as error:
            file.skipped.add(line, str(error))
    file.skipped.close()


def _lines(text: str) -> list[str]:
    return io.StringIO(text, newline="").readlines()


def _column(title: str) -> str:
    name = title.strip().lstrip("\ufeff")
    group, dot, label = name.partition(".")
    if dot and group.lower() == "attributes":
        return f"attributes.{label}"
    plain = re.sub(r"[\s()-]+", "_", name.lower()).strip("_")
    if plain in STAGES:
        return f"stages.{plain}"
    return plain if plain.partition(".")[0] in Record.__struct_fields__ else name


def _is_number(column: str) -> bool:
    is_time = column.endswith("_ms") and column in Record.__struct_fields__
    return is_time or column.startswith(("at.", "stages.", "path."))


def _bare_number(cell: str) -> str:
    plain = unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-")
    return _SPACES_AND_UNIT.sub("", plain)


def _decimal_mark(numbers: list[tuple[int, str]], delimiter: str, name: str) -> str:
    """`1,234` may be a thousand or one: other cells, or else the delimiter, must say which."""
    marks, unsure = set(), []
    for line, number in numbers:
        found = [char for char in number if char in ".,"]
        if _MAYBE_THOUSANDS.fullmatch(number):
            unsure.append((line, number))
        elif found and re.fullmatch(r"[-\d.,eE+]+", number):
            marks.add({".": ",", ",": "."}[found[-1]] if found.count(found[-1]) > 1 else found[-1])
    if len(marks) > 1:
        raise UserError(f"{name}: some numbers have a decimal point and some a decimal comma")
    for line, number in () if marks else unsure:
        if "," in number or delimiter == ";":
            raise UserError(
                f"{name}: line {line}: {number} could have a decimal mark or a thousands "
                "separator. Save the numbers without separators, and with a decimal point"
            )
    return marks.pop() if marks else "."


def _fields(cells: dict[str, str], decimal: str) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for column, cell in cells.items():
        value = _value(column, cell.strip(), decimal)
        group, dot, key = column.partition(".")
        if dot and group in _NESTED:
            if value is not None:
                fields[group] = {**(fields.get(group) or {}), key: value}
        elif column not in ("", TIME_COLUMN) and (
            value is not None or column in Record.__struct_fields__
        ):
            fields[column] = value
    return fields


def _value(column: str, cell: str, decimal: str) -> Any:
    if _is_number(column):
        if cell.lower() in _UNKNOWN:
            return None
        digits = _bare_number(cell)
        try:
            return float(digits.replace("," if decimal == "." else ".", "").replace(",", "."))
        except ValueError:
            raise ValueError(f"{column} is {cell!r}, not a number of milliseconds") from None
    if cell and column in chain(_NESTED, _LISTS):
        return _structure(cell)
    is_guarded = cell.startswith("'") and cell[1:].startswith(FORMULA_STARTS)
    return cell[is_guarded:] or None


def _structure(cell: str) -> Any:
    """JSON, the `repr` that pandas writes, or a list with semicolons."""
    if not cell.startswith(("{", "[")):
        return [item.strip() for item in cell.split(";")]
    try:
        return json.loads(cell)
    except ValueError:
        try:
            return ast.literal_eval(cell)
        except (SyntaxError, TypeError, MemoryError):
            raise ValueError(f"{cell[:40]!r} is not a list or a table") from None


SOURCE = FileFormat("CSV of turn records", find_header, read_csv, is_text=True)
