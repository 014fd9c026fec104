"""Excel workbooks. The sheet of turns is found by its header, and so are any more like it."""

import io
import re
import warnings
import zipfile
from collections.abc import Sequence
from typing import Any, NamedTuple

from otelvoice._support.errors import UserError
from otelvoice.analysis._sources.compression import require_modest_growth
from otelvoice.analysis._sources.input_file import InputFile, UnknownFormat, Unreadable
from otelvoice.analysis._sources.rows.header import best_header, name_in
from otelvoice.analysis._sources.source import TableFormat
from otelvoice.analysis._sources.table import Rows, Table, columns_from
from otelvoice.analysis._sources.vocabulary import PARTS, WAITS, Role, meaning_of

MOST_CELLS = 50_000_000
_NOT_TURNS = re.compile(r"summar|overview|statistic|\bstats\b|averages?\b|aggregate", re.IGNORECASE)

Cells = Sequence[Any]


class _Sheet(NamedTuple):
    title: str
    names: list[str]
    rows: list[tuple[int, Cells]]


def read_workbook(file: InputFile) -> Table:
    file.require_secondary_wanted()
    sheets = [sheet for title, rows in _cells(file) if (sheet := _under_header(title, rows))]
    if not sheets:
        raise UnknownFormat(f"{file.name}: no sheet has a header and rows under it")

    def rank(sheet: _Sheet) -> tuple[bool, bool, int]:
        has_times = any(meaning_of(name).is_timing for name in sheet.names)
        is_wanted = has_times or file.columns.names_any(sheet.names)
        return is_wanted, not _NOT_TURNS.search(sheet.title), len(sheet.rows)

    best = max(sheets, key=rank)
    used = [s for s in sheets if s.names == best.names and rank(s)[:2] == rank(best)[:2]]
    if stages := _sheets_of_stages(sheets):
        titles = ", ".join(repr(sheet.title) for sheet in stages)
        file.explanations.append(f"read the sheets {titles} as one table")
        return _stacked(stages)
    if len(sheets) > 1:
        others = ", ".join(repr(sheet.title) for sheet in sheets if sheet not in used)
        titles = ", ".join(repr(sheet.title) for sheet in used)
        file.explanations.append(f"read the sheet {titles}" + f", and not {others}" * bool(others))
    return _joined(file, used)


def _sheets_of_stages(sheets: list[_Sheet]) -> list[_Sheet]:
    """Those of a workbook that keeps each stage's metrics on a sheet of its own."""
    sheets = [sheet for sheet in sheets if not _NOT_TURNS.search(sheet.title)]
    roles = [{meaning_of(name).role for name in sheet.names} for sheet in sheets]
    models = {Role.LLM_FIRST, Role.TTS_FIRST}
    if any(models <= own or own & set(WAITS) for own in roles) or models - set().union(*roles):
        return []
    return [sheet for sheet, own in zip(sheets, roles, strict=True) if own & set(PARTS)]


def _stacked(sheets: list[_Sheet]) -> Table:
    rows = [
        {"type": sheet.title} | dict(zip(sheet.names, cells, strict=True))
        for sheet in sheets
        for _, cells in sheet.rows
    ]
    table = Rows(rows, [number for sheet in sheets for number, _ in sheet.rows])
    table.unit = "row"
    return table


def _joined(file: InputFile, sheets: list[_Sheet]) -> Table:
    """A row that an earlier sheet has too, as in a sheet of the slowest turns, counts once."""
    names, rows, lines = sheets[0].names, list[Cells](), []
    has_titles = len(sheets) > 1 and "sheet" not in map(str.lower, names)
    earlier: set[Cells] = set()
    for sheet in sheets:
        for number, cells in sheet.rows:
            if cells not in earlier:
                rows.append((*cells, sheet.title) if has_titles else cells)
                lines.append(number)
        earlier.update(cells for _, cells in sheet.rows)
    try:
        table = columns_from(names + ["sheet"] * has_titles, rows, lines)
    except ValueError as error:
        raise UserError(f"{file.name}: {error}") from None
    table.unit = "row"
    return table


def _under_header(title: str, rows: list[Cells]) -> _Sheet | None:
    if (index := best_header(rows)) is None:
        return None
    header = rows[index]
    found: list[tuple[int, Cells]] = [
        (number, (*cells, *[None] * (len(header) - len(cells)))[: len(header)])
        for number, cells in enumerate(rows[index + 1 :], index + 2)
        if cells != header and any(cell not in (None, "", "-") for cell in cells)
    ]
    return _Sheet(title, list(map(name_in, header)), found) if found else None


def _cells(file: InputFile) -> list[tuple[str, list[Cells]]]:
    import openpyxl  # slow to import

    content, sheets, count = file.content(), [], 0
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if "xl/workbook.xml" not in archive.namelist():
                raise UnknownFormat(
                    f"{file.name}: it is a zip file, but no Excel workbook: unzip it"
                )
            size = sum(entry.file_size for entry in archive.infolist())
        require_modest_growth(file.name, len(content), size)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about styles and the like, which do not matter here
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            for sheet in book.worksheets:
                sheet.reset_dimensions()  # some writers misstate them
                rows: list[Cells] = []
                for row in sheet.iter_rows(values_only=True):
                    rows.append(tuple(row))
                    if (count := count + len(row) + 1) > MOST_CELLS:
                        raise UserError(f"{file.name} has over {MOST_CELLS:,} cells, the limit")
                sheets.append((sheet.title, rows))
    except (UserError, MemoryError):
        raise
    except Exception as error:  # openpyxl has no error of its own for a damaged file
        raise Unreadable(f"{file.name}: it is a damaged workbook or zip file: {error}") from None
    return sheets


SOURCE = TableFormat("Excel (xlsx)", lambda head: head.startswith(b"PK\3\4"), read_workbook)
