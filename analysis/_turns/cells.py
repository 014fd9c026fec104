"""Sorts rows of Python values into sets that are alike, each with an array of what differs."""

import re
from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from enum import Enum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from otelvoice.analysis._turns.lockstep import LARGEST_INT, Numbers, Step, TextPool, Texts
from otelvoice.analysis._turns.table import Indices

Cells = NDArray[np.int64]  # a float is there as its bits, and a text as its number in a pool

_SPAN_ID = re.compile("[0-9a-f]{16}")
_HASHABLE = ({str}, {int}, {bool}, {type(None)})  # types whose values differ if they look different


class Role(Enum):
    """What the rules do with a column."""

    BRANCHED_ON = 0  # only rows that have the same value are alike
    CARRIED = 1  # they work with it or pass it on, so it may differ
    SPAN_ID = 2  # carried, and mostly fits in a cell


class Slot(Enum):
    """In a template, the place of a value that is in each row's next cell."""

    INT = 0
    FLOAT = 1
    TEXT = 2
    SPAN_ID = 3


_SLOT_OF_TYPE = {int: Slot.INT, float: Slot.FLOAT, str: Slot.TEXT}
Template = tuple[Any, ...]  # for each column, a `Slot` or the value that all of the rows have


class TextNumbers(dict[str, int]):
    """Numbers each text as it is first asked for."""

    def __missing__(self, text: str) -> int:
        number = self[text] = len(self)
        return number


def alike_rows(
    columns: Sequence[list[Any]], roles: Sequence[Role], texts: TextNumbers
) -> Iterator[tuple[Indices, Template, Cells, list[int]]]:
    """Each set's places, its template, its rows of cells, and which of their columns are text."""
    count = len(columns[0])
    template, cells = list[Any](), dict[int, Cells]()
    uneven: dict[int, list[Any]] = {}  # each row's own entry for the template
    for place, (column, role) in enumerate(zip(columns, roles, strict=True)):
        if role is Role.BRANCHED_ON:
            template.append(column[0])
            if not _are_the_same(column):
                uneven[place] = column
        elif found := _as_cells(column, role, texts):
            template.append(found[0])
            cells[place] = found[1]
        else:
            template.append(column[0])
            if column[0] is not None or not _are_the_same(column):
                uneven[place], cells[place] = _as_uneven_cells(column, role, texts)
    members: dict[Any, list[int]] = defaultdict(list)
    for row, key in enumerate(zip(*map(_keys, uneven.values()), strict=True)):
        members[key].append(row)
    for rows in map(np.array, members.values()) if uneven else [np.arange(count)]:
        for place, entries in uneven.items():
            template[place] = entries[rows[0]]
        slots = [place for place in cells if isinstance(template[place], Slot)]
        table = np.empty((len(rows), len(slots)), np.int64)
        for number, place in enumerate(slots):
            table[:, number] = cells[place][rows] if uneven else cells[place]
        are_text = [number for number, place in enumerate(slots) if template[place] is Slot.TEXT]
        yield rows, tuple(template), table, are_text


def _are_the_same(column: list[Any]) -> bool:
    first = column[0]
    if column.count(first) < len(column):
        return False
    if isinstance(first, str) or first is None or first in ({}, (), []):
        return True
    return len(set(_keys(column))) == 1  # 1, 1.0 and True are equal, and may be inside a list


def _keys(column: list[Any]) -> list[Any]:
    if set(map(type, column)) in _HASHABLE:
        return column
    return [each if each is None or type(each) is Slot else repr(each) for each in column]


def _as_cells(column: list[Any], role: Role, texts: TextNumbers) -> tuple[Slot, Cells] | None:
    """If all of the values are of one kind."""
    types = set(map(type, column))
    slot = _SLOT_OF_TYPE.get(types.pop())
    if types or slot is None:
        return None
    if slot is Slot.FLOAT:
        numbers = np.frombuffer(array("d", column))
        return (slot, numbers.view(np.int64)) if np.isfinite(numbers).all() else None
    if slot is Slot.INT:
        try:
            whole = np.frombuffer(array("q", column), np.int64)
        except OverflowError:
            return None
        return (slot, whole) if whole.min() > -LARGEST_INT and whole.max() < LARGEST_INT else None
    if role is Role.SPAN_ID:
        return _as_span_ids(column)
    if "" in column:
        return None
    return slot, np.fromiter(map(texts.__getitem__, column), np.int64, len(column))


def _as_span_ids(column: list[str]) -> tuple[Slot, Cells] | None:
    try:
        packed = bytes.fromhex(joined := " ".join(column))
    except ValueError:
        return None
    are_ids = len(packed) == 8 * len(column) and packed.hex(" ", 8) == joined
    return (Slot.SPAN_ID, np.frombuffer(packed, ">i8").astype(np.int64)) if are_ids else None


def _as_uneven_cells(column: list[Any], role: Role, texts: TextNumbers) -> tuple[list[Any], Cells]:
    entries, cells = list(column), np.zeros(len(column), np.int64)
    members: dict[tuple[Slot, Role], list[int]] = defaultdict(list)
    for row, value in enumerate(column):
        if value is None or (slot := _SLOT_OF_TYPE.get(type(value))) is None:
            continue
        if slot is not Slot.TEXT:
            if abs(value) < LARGEST_INT:
                members[slot, role].append(row)
        elif role is Role.SPAN_ID and _SPAN_ID.fullmatch(value):
            members[slot, role].append(row)
        elif value:
            members[slot, Role.CARRIED].append(row)
    for (_, own_role), rows in members.items():
        found = _as_cells([column[row] for row in rows], own_role, texts)
        assert found
        cells[rows] = found[1]
        for row in rows:
            entries[row] = found[0]
    return entries, cells


def filled_together(template: Template, cells: Iterator[Cells], step: Step, pool: TextPool) -> Any:
    """The template with the values of many rows in each slot. No rule looks at a span's id."""
    values = list(template)
    for place, slot in enumerate(template):
        if type(slot) is not Slot:
            continue
        column = next(cells)
        if slot is Slot.TEXT:
            values[place] = Texts(step, column, pool)
        elif slot is Slot.SPAN_ID:
            values[place] = ""
        else:
            values[place] = Numbers(step, column.view(np.float64) if slot is Slot.FLOAT else column)
    return values
