"""Reads one file, in whichever registered format it has."""

import re
from collections.abc import Iterator
from itertools import islice

from otelvoice._support.errors import UserError
from otelvoice.analysis._sources import registry
from otelvoice.analysis._sources.files.otlp_json_sets import decode_sets
from otelvoice.analysis._sources.input_file import InputFile, UnknownFormat, Unreadable
from otelvoice.analysis._sources.json_values import json_texts, parse_json
from otelvoice.analysis._sources.objects import ObjectReader
from otelvoice.analysis._sources.rows.log_lines import fields_in, is_logged, with_printed_fields
from otelvoice.analysis._sources.source import FileFormat, Item, TableFormat
from otelvoice.analysis._sources.table import Row, Table, is_summary, unflattened, with_structures
from otelvoice.analysis._sources.tables.turns import read_turns

_LOOKS_LIKE_JSON = re.compile(rb'\{\s*("|$)|\[\s*([{\[]|$)')  # and not like "[INFO] …"
_TORN = re.compile(rb'"\s*:|\}')
_LINES_BEFORE_GIVING_UP = 100_000
_ROWS_TRIED = 200


def read(file: InputFile) -> Iterator[Item]:
    """A bad line costs that line. A file with no good one raises `UnknownFormat`."""
    has_any = False
    for item in _items(file) if file.head else ():
        has_any = True
        yield item
    if file.skipped.warnings and not has_any:
        raise Unreadable(file.skipped.warnings[0], len(file.skipped.places))
    file.skipped.close()


def _items(file: InputFile) -> Iterator[Item]:
    formats = [each for each in registry.FORMATS if isinstance(each, FileFormat | TableFormat)]
    for is_text in (False, True):
        if is_text:
            file.to_utf8()
        for each in formats:
            if each.is_text == is_text and each.recognises(file.head):
                if isinstance(each, TableFormat):
                    return _in_table(each.read(file), file)
                return each.read(file)
    if b"\0" in file.head[:512] and not _LOOKS_LIKE_JSON.match(file.head.lstrip()):
        raise UnknownFormat(
            f"{file.name}: it is not spans, turn records or a recording: it has NUL bytes, so it "
            "is in another binary format, or damaged"
        )
    return _in_text(file)


def _in_table(table: Table, file: InputFile) -> Iterator[Item]:
    """Its rows may be turns, or be spans, calls or events."""
    reader = ObjectReader(file, table)
    has_dots = any("." in name for name in table.names)

    def as_object(row: Row) -> Row:
        """A data frame of a platform's calls has a column for each nested field."""
        row = with_structures(row)
        return call if has_dots and reader.is_call(call := unflattened(row)) else row

    if not any(reader.knows(as_object(row)) for row in islice(table.rows(), _ROWS_TRIED)):
        yield from read_turns(table, file)
        return
    for line, row in zip(table.lines, table.rows(), strict=True):
        if not is_summary(next(iter(row.values()))):
            yield from reader.add(as_object(row), line)
    yield from reader.finish()


def _in_text(file: InputFile) -> Iterator[Item]:
    reader = ObjectReader(file)
    texts = file.offer(with_printed_fields(json_texts(file)), decode_sets)
    for count, (line, text) in enumerate(texts):
        if not text:
            reader.note_spans()
            continue
        try:
            yield from _in_line(reader, file, line, text)
        except UnknownFormat:
            raise
        except UserError as error:
            raise UserError(f"{file.name}: line {line}: {error}") from None
        if count == _LINES_BEFORE_GIVING_UP and not reader.has_any:
            break
    yield from reader.finish()


def _in_line(reader: ObjectReader, file: InputFile, line: int, text: bytes) -> list[Item]:
    if _LOOKS_LIKE_JSON.match(text):
        if (items := reader.add_text(text)) is not None:
            return items
        try:
            return [item for value in parse_json(text) for item in reader.add(value, line)]
        except ValueError as error:
            reader.add_damaged(line, str(error))
    elif (fields := fields_in(text, file.columns)) is not None:
        return reader.add(fields, line, is_logged=True)
    elif reader.is_torn_object(text):
        reader.add_damaged(line, "it is cut short")
    elif reader.untimed.has_bad_wait(text):
        reader.add_damaged(line, "its wait is not a number")
    elif not (is_logged(text) or _is_decoration(text, is_first=not reader.has_any)):
        reader.add_other(line, "it is not JSON")
    return []


def _is_decoration(text: bytes, *, is_first: bool) -> bool:
    """A title, or a fence from Markdown."""
    return text.startswith(b"```") or (is_first and not _TORN.search(text))
