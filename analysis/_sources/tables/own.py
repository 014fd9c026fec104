"""Tables whose columns are the fields of otelvoice's own record."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from itertools import islice
from typing import Any

import numpy as np

from otelvoice._model.record import STAGES, STATUSES, Record
from otelvoice.analysis._sources.cells import as_label, numbers_in, typical
from otelvoice.analysis._sources.input_file import InputFile
from otelvoice.analysis._sources.table import (
    Row,
    Rows,
    Table,
    flat,
    structure_in,
    with_structures,
)
from otelvoice.analysis._sources.tables.records import TOTALS, is_record, parse_record
from otelvoice.analysis._sources.tables.wrong_units import require_believable
from otelvoice.analysis._sources.vocabulary import PARTS, WAITS, Role, meaning_of
from otelvoice.analysis._turns.table import Floats

TIME_COLUMN = "time_utc"  # for people; it repeats `speech_end_unix_ms`
DERIVED = (TIME_COLUMN, "wait_ms", "turn_number")  # `table()` adds these, and they are no labels

_FIELDS = frozenset(Record.__struct_fields__)
NESTED = ("at", "stages", "path", "attributes")
_DOTTED = tuple(f"{group}." for group in NESTED)
_ROWS_SAMPLED = 200
_LISTS = ("problems", "inferred", "notes")
# Only otelvoice counts these from the endpoint, so they show whose `first_audio_ms` it is.
_ONLY_OURS = frozenset(("llm_first_ms", "llm_done_ms", "tts_done_ms"))


@lru_cache(1_024)
def own_name(title: str) -> str:
    """A column's title as a field's name, if it is one in any spelling."""
    group, dot, label = title.partition(".")
    if dot and group.lower() == "attributes":
        return f"attributes.{label}"
    plain = re.sub(r"[\s()-]+", "_", title.lower()).strip("_")
    if plain in STAGES:
        return f"stages.{plain}"
    return plain if plain.partition(".")[0] in _FIELDS or plain == TIME_COLUMN else title


def has_own_header(titles: Iterable[str]) -> bool:
    return is_record(dict.fromkeys(own_name(title).partition(".")[0] for title in titles))


def is_own(table: Table) -> bool:
    """Another program's table may share a few of the record's names, and mean other things."""
    names = {own_name(title): title for title in table.names}
    fields = {name.partition(".")[0] for name in names} & _FIELDS
    has_id = has_own_header(table.names)
    if has_id and {"format", "position"} <= fields:
        return True
    if "status" in names and not _are_statuses(table.column(names["status"])):
        return False
    numeric = _with_numbers(table)
    roles = {meaning_of(name).role for name in numeric if not _is_field(own_name(name))}
    if not fields.isdisjoint(_ONLY_OURS) and "first_audio_ms" in fields:
        return has_id or roles.isdisjoint(WAITS)
    if not has_id or not roles.isdisjoint(WAITS):
        return False
    if {"endpoint_ms", "first_audio_ms"} <= fields:
        return True
    if fields.isdisjoint(TOTALS):
        can_be_summed = {"llm_ttft_ms", "tts_ttfa_ms"} <= fields
        has_own_parts = any(name.startswith(("at.", "stages.")) for name in numeric)
        return has_own_parts or (not can_be_summed and roles <= {None, Role.OTHER})
    return roles.isdisjoint((*WAITS, *PARTS))


def _are_statuses(cells: Iterable[Any]) -> bool:
    """Mostly: a damaged one costs only its row."""
    stated = [str(cell).strip().lower() in STATUSES for cell in cells if cell is not None]
    return 2 * sum(stated) >= len(stated)


def _is_field(name: str) -> bool:
    group, _, key = name.partition(".")
    return group in _FIELDS and (group != "stages" or key in STAGES)


def _with_numbers(table: Table) -> set[str]:
    """The columns that have any, nested ones included, going by the first rows."""
    rows = (flat(with_structures(row)) for row in islice(table.rows(), _ROWS_SAMPLED))
    return {name for row in rows for name, cell in row.items() if str(cell)[:1].isdigit()}


def own_records(table: Table, file: InputFile) -> Iterator[Record]:
    waits = []
    records = records_or_faults(table, range(1, len(table) + 1), file)
    for line, record in zip(table.lines, records, strict=True):
        if isinstance(record, str):
            file.skipped.add(line, record, table.unit)
            continue
        if record.status == "answered" and record.wait_ms:
            waits.append(record.wait_ms)
        yield record
    check_units(table, np.array(waits), file)


def records_or_faults(
    table: Table, numbers: Iterable[int], file: InputFile
) -> Iterator[Record | str]:
    """With no column of ids, a row's number is its id."""
    is_json = isinstance(table, Rows) and not table.delimiter
    is_json = is_json and not any(name.startswith(_DOTTED) for name in table.names)
    rows: Iterable[Row | str] = table.rows() if is_json else rows_of_cells(table, file)
    for number, fields in zip(numbers, rows, strict=True):
        try:
            if isinstance(fields, str):
                raise ValueError(fields)
            record = parse_record(fields)
        except (ValueError, RecursionError) as error:
            yield str(error)
        else:
            record.id = record.id if record.id or "id" in fields else str(number)
            yield record


def check_units(table: Table, waits: Floats, file: InputFile) -> None:
    titles = {own_name(title): title for title in table.names}
    total = next((titles[name] for name in ("heard_ms", *TOTALS) if name in titles), None)
    if not total or "format" in titles:
        return
    # Whole numbers are left to the report's own check: few people log waits in whole seconds.
    if not ((waits % 1 == 0).all() and typical(waits) < 1_000):
        require_believable(file.name, own_name(total), total, typical(waits), "ms")


def rows_of_cells(table: Table, file: InputFile) -> Iterator[Row | str]:
    """Each row's fields, or why it cannot be read."""
    names = {title: own_name(title) for title in table.names}
    numbers = numbers_in(table, [t for t, name in names.items() if is_number(name)], file.name)
    values = {title: column.values.tolist() for title, column in numbers.items()}
    for place, row in enumerate(table.rows()):
        fields: Row = {}
        try:
            for title, cell in row.items():
                if title not in numbers:
                    _set(fields, names[title], _value(names[title], cell))
                elif place in numbers[title].unreadable:
                    raise ValueError(f"{title} is {cell!r:.50}, not a number of milliseconds")
                else:
                    number = values[title][place]
                    _set(fields, names[title], None if math.isnan(number) else number)
        except ValueError as error:
            yield str(error)
        else:
            yield fields


def fields_of(row: Mapping[str, Any]) -> Row:
    """A record's fields, from a row whose values have their types already."""
    fields: Row = {}
    for name, cell in row.items():
        is_structure = name in (*NESTED, *_LISTS) and isinstance(cell, str)
        _set(fields, str(name), _value(name, cell) if is_structure else cell)
    return fields


def is_number(name: str) -> bool:
    return (name.endswith("_ms") and name in _FIELDS) or name.startswith(_DOTTED[:3])


def _value(name: str, cell: Any) -> Any:
    if not (isinstance(cell, str) and name in (*NESTED, *_LISTS)):
        return as_label(cell)
    if not cell.startswith(("{", "[")):
        return [item.strip() for item in cell.split(";") if item]
    if isinstance(structure := structure_in(cell), str):
        raise ValueError(f"{cell[:40]!r} is not a list or a table")
    return structure


def _set(fields: Row, name: str, value: Any) -> None:
    group, dot, key = name.partition(".")
    if group in NESTED and (dot or isinstance(value, dict)):
        inner = {key: value} if dot else value
        earlier = fields.get(group)
        fields[group] = earlier = earlier if isinstance(earlier, dict) else {}
        earlier |= {name: each for name, each in inner.items() if each is not None}
        if group == "path" and not earlier:
            del fields[group]
    elif name not in DERIVED and (value is not None or (name in _FIELDS and name not in fields)):
        fields[name] = value
