"""CSV, as spreadsheets, databases and data frames save it."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from otelvoice._support.errors import UserError
from otelvoice._support.text import decode_text
from otelvoice.analysis._sources.input_file import MAX_DOCUMENT_BYTES, InputFile
from otelvoice.analysis._sources.rows.header import TITLE_LINES, header_score, name_in
from otelvoice.analysis._sources.source import TableFormat
from otelvoice.analysis._sources.table import Table, columns_from, is_summary
from otelvoice.analysis._sources.tables.own import has_own_header

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")  # written behind an apostrophe

_DELIMITERS = ",;\t|"
_ROWS_COMPARED = 10
_NUMBER = re.compile(r"\s*\"?[-+]?\d[\d.,]* ?(m?s)?\"?\s*")
_NOT_A_HEADER = re.compile(r"""\{\s*["']|\d\d:\d\d:\d\d""")
_RULE = re.compile(r"[-:=+`\s]*|\(\d+ rows?\)")  # an empty row, Markdown's rules, psql's count


def find_header(head: bytes) -> tuple[int, str] | None:
    """The index of the header's line, and its delimiter."""
    lines, scores = _lines(decode_text(head).replace("\0", ""))[: 2 * TITLE_LINES], {}
    for index, line in enumerate(lines[:TITLE_LINES]):
        if line.lstrip().startswith(("{", "[")):
            break
        for delimiter in "" if _NOT_A_HEADER.search(line) else _DELIMITERS:
            names = list(map(name_in, _cells(line, delimiter)))
            if score := header_score(names):
                is_own = has_own_header(names)
                if is_own or _rows_follow(names, score, lines[index + 1 :], delimiter):
                    scores[index, delimiter] = is_own, score
    return max(scores, key=scores.__getitem__, default=None)


def _rows_follow(
    names: list[str], score: tuple[int, int], lines: list[str], delimiter: str
) -> bool:
    """Tells a header from a title, or from a line of a log."""
    rows = [_cells(line, delimiter) for line in lines if line.strip(f"{delimiter} \r\n")]
    rows, known = rows[:_ROWS_COMPARED], score[0]
    alike = [row for row in rows if len(row) == len(names)]
    if known >= 3:
        return True
    has_numbers = sum(any(map(_NUMBER.fullmatch, row)) for row in alike)
    if len(names) == 1:
        numeric = sum(row[0][:1].isdigit() and len(row[0]) < 25 for row in alike)
        return bool(known and rows) and 2 * numeric >= len(rows)
    return bool(rows) and 2 * len(alike) >= len(rows) and bool(has_numbers or known > 1)


def read_csv(file: InputFile) -> Table:
    index, delimiter = find_header(file.head) or (0, ",")
    names = list(map(name_in, _cells(_lines(decode_text(file.head))[index], delimiter)))
    if not has_own_header(names):
        file.require_secondary_wanted()
    lines = _lines(decode_text(file.content()))
    rows: list[Sequence[str | None]] = []
    numbers = []
    with _long_cells():
        header = _cells("".join(lines[index : index + 1]).replace("\0", ""), delimiter)
        names = list(map(name_in, header))
        width = max((place + 1 for place, name in enumerate(names) if name), default=0)
        for number, row in _rows(file, lines, index + 1, delimiter, width):
            if _RULE.fullmatch("".join(row)) or row == header:
                continue
            if len(row) >= width and not "".join(row[len(names) :]).strip():
                rows.append(list(map(_value, row[:width])))
                numbers.append(number)
            elif not is_summary(row[0].strip(), is_last=True):
                file.skipped.add(
                    number, f"it has {len(row)} cells, and the header has {len(names)}"
                )
    try:
        table = columns_from(names[:width], rows, numbers)
    except ValueError as error:
        raise UserError(f"{file.name}: {error}") from None
    table.delimiter = delimiter
    return table


def _rows(
    file: InputFile, lines: list[str], start: int, delimiter: str, width: int
) -> Iterator[tuple[int, list[str]]]:
    """Each row, with the number of its first line. A quote that is never closed costs one line."""
    while start < len(lines):
        rest = (lines[place].replace("\0", " ") for place in range(start, len(lines)))
        reader, first = csv.reader(rest, delimiter=delimiter, skipinitialspace=True), start
        for row in reader:
            own, start = lines[start : first + reader.line_num], first + reader.line_num
            number = start - len(own) + 1
            if len(own) > 1 and _swallows_rows(own, row, delimiter, width):
                file.skipped.add(number, "it opens a quotation that is never closed")
                start = number
                break
            if any("\0" in line for line in own):
                file.skipped.add(number, "it holds a NUL byte, so the file may be damaged")
            else:
                yield number, row


def _swallows_rows(lines: list[str], row: list[str], delimiter: str, width: int) -> bool:
    """Whether a row of several lines is really a stray quote, and the rows that follow it."""
    try:
        next(csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        return True
    for place, cell in enumerate(row):
        _, *later = (piece.split(delimiter) for piece in cell.split("\n"))
        if later and not cell.startswith(("{", "[")):
            # The last piece stops at the next stray quote, which is likely in the same column.
            whole = [cells for cells in later[:-1] if len(cells) == width]
            whole += [later[-1]] * (len(later[-1]) == place + 1 > 1)
            if any(_NUMBER.fullmatch(piece) for cells in whole for piece in cells):
                return True
    return len(row) < width


def _value(cell: str) -> str | None:
    cell = cell.strip()
    is_guarded = cell.startswith("'") and cell[1:].startswith(FORMULA_STARTS)
    return cell[is_guarded:] or None


def _cells(line: str, delimiter: str) -> list[str]:
    with suppress(csv.Error):
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    return []


def _lines(text: str) -> list[str]:
    return io.StringIO(text, newline="").readlines()


@contextmanager
def _long_cells() -> Iterator[None]:
    usual = csv.field_size_limit(MAX_DOCUMENT_BYTES)  # the limit is the whole program's
    try:
        yield
    finally:
        csv.field_size_limit(usual)


SOURCE = TableFormat("CSV", find_header, read_csv, is_text=True)
