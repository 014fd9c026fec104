"""A large Parquet table of otelvoice's records, with no Python object for a row.

Rows that have the same cells empty, and the same status, notes and so on, are alike. One of them
is read as any row is, and its record then takes the others' numbers and labels as arrays.
"""

from collections.abc import Iterator
from copy import copy
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace
from numpy.typing import NDArray

from otelvoice._model.record import STATUSES, Record
from otelvoice.analysis._sources.arrow_table import ArrowTable
from otelvoice.analysis._sources.input_file import InputFile
from otelvoice.analysis._sources.source import ManyRecords
from otelvoice.analysis._sources.tables import own
from otelvoice.analysis._sources.tables.records import completed, has_total, stated_record
from otelvoice.analysis._turns.hashes import mixed
from otelvoice.analysis._turns.lockstep import Numbers, Step, TextPool, Texts
from otelvoice.analysis._turns.rows import rows_of
from otelvoice.analysis._turns.table import Indices, Turn
from otelvoice.analysis._turns.turn_store import TurnId

_TEXT_FIELDS = ("id", "conversation_id", "trace_id", "span_id", "text", "reply")
_ROWS_AT_ONCE = 2_000


class _NotPlain(Exception):
    """The table must be read row by row, which says what is wrong with it."""


def many_records(table: ArrowTable, file: InputFile) -> ManyRecords | None:
    """What `own.own_records` gives, or None if some cell needs a closer look."""
    try:
        turns, columns = _Turns(table, file), _Columns(table, file)
        rows = rows_of(len(table), columns.alike(), columns.together, turns.at)
    except (_NotPlain, pa.ArrowException):
        return None
    if (waits := rows.get("wait_ms")) is not None:
        is_answered = rows["status"] == STATUSES.index("answered")
        own.check_units(table, waits[is_answered & (waits > 0)], file)
    return ManyRecords(turns, rows, _keys(*turns.id_columns))


class _Turns:
    def __init__(self, table: ArrowTable, file: InputFile) -> None:
        self._table, self._file, self.id_columns = table, file, _id_columns(table)

    def __len__(self) -> int:
        return len(self._table)

    def at(self, places: Indices) -> list[Record]:
        records = []
        for start in range(0, len(places), _ROWS_AT_ONCE):
            some = self._table.take(places[start : start + _ROWS_AT_ONCE])
            for record in own.records_or_faults(some, some.lines, self._file):
                if isinstance(record, str):
                    raise _NotPlain
                records.append(record)
        return records

    def turns(self, places: Indices) -> list[Turn]:
        return [(record, None) for record in self.at(places)]

    def ids(self, places: Indices) -> list[TurnId]:
        rows = zip(*(column.take(places).to_pylist() for column in self.id_columns), strict=True)
        return [(trace or None, span or None, position) for trace, span, position in rows]


class _Columns:
    def __init__(self, table: ArrowTable, file: InputFile) -> None:
        self._table, self._file = table, file
        self._numbers: dict[str, NDArray[np.float64]] = {}
        self._texts: dict[str, tuple[Indices, TextPool]] = {}
        self._traits: list[NDArray[Any]] = []  # rows are alike if they agree on each of these
        self._examples: dict[int, tuple[Record, bool]] = {}
        columns = list(_leaves(table))
        if len(dict(columns)) < len(columns):
            raise _NotPlain
        for name, array in columns:
            self._add(name, array)
        self._has_ids = "id" in dict(columns)
        if not self._has_ids:
            numbered = TextPool(len(table), lambda rows: [str(row + 1) for row in rows.tolist()])
            self._texts["id"] = np.arange(len(table)), numbered
        self._kinds = mixed(self._traits) if self._traits else np.zeros(len(table), np.uint64)

    def _add(self, name: str, array: Any) -> None:
        kind, is_label = array.type, name.startswith("attributes.")
        is_number = pa.types.is_floating(kind) or pa.types.is_integer(kind)
        if array.null_count == len(array):
            return
        if own.is_number(name):
            if not is_number:
                raise _NotPlain
            values = array.to_numpy(zero_copy_only=False).astype(np.float64, copy=False)
            self._numbers[name] = values
            self._add_trait(np.isnan(values))
            self._add_trait(np.isinf(values))
        elif name in _TEXT_FIELDS and (_is_text(kind) or pa.types.is_integer(kind)):
            array = array if _is_text(kind) else array.cast(pa.string())
            self._texts[name] = _pooled(array, repeats=name == "conversation_id")
            self._add_trait(_is_filled(array))
        elif is_label and (is_number or _is_text(kind)):
            self._texts[name] = _pooled(array, repeats=True)
            self._add_trait(_is_true(pc.is_finite(array) if is_number else array.is_valid()))
        else:
            self._add_trait(_codes(array))

    def _add_trait(self, trait: NDArray[Any]) -> None:
        if trait.min() != trait.max():
            self._traits.append(trait)

    def alike(self) -> list[Indices]:
        order = np.argsort(self._kinds, kind="stable")
        return np.split(order, np.flatnonzero(np.diff(self._kinds[order])) + 1)

    def together(self, step: Step, places: Indices) -> Record:
        kind = int(self._kinds[places[0]])
        if kind not in self._examples:
            (fields,) = own.rows_of_cells(self._table.take(places[:1]), self._file)
            assert not isinstance(fields, str)
            self._examples[kind] = stated_record(fields), has_total(fields)
        example, expects_total = self._examples[kind]
        record = replace(example, **{name: copy(getattr(example, name)) for name in own.NESTED})
        for name, numbers in self._numbers.items():
            if _get(example, name) is not None:
                _put(record, name, Numbers(step, numbers[places]))
        for name, (codes, pool) in self._texts.items():
            if _get(example, name) is not None or (name == "id" and not self._has_ids):
                _put(record, name, Texts(step, codes[places], pool))
        return completed(record, expects_total=expects_total)


def _get(record: Record, name: str) -> Any:
    field, dot, key = name.partition(".")
    return (getattr(record, field) or {}).get(key) if dot else getattr(record, field)


def _put(record: Record, name: str, value: Any) -> None:
    field, dot, key = name.partition(".")
    if dot:
        getattr(record, field)[key] = value
    else:
        setattr(record, field, value)


def _leaves(table: ArrowTable) -> Iterator[tuple[str, Any]]:
    """Each column under the name of its place in a record, such as `at.endpoint`."""
    for title in table.names:
        name, array = own.own_name(title), table.array(title)
        if name in own.NESTED and pa.types.is_struct(array.type):
            yield from zip((f"{name}.{f.name}" for f in array.type), array.flatten(), strict=True)
        elif name.partition(".")[0] in own.NESTED or name in Record.__struct_fields__:
            yield name, array
        elif name not in own.DERIVED:
            yield f"attributes.{name}", array


def _is_text(kind: Any) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))


def _is_true(array: Any) -> NDArray[np.bool_]:
    truths: NDArray[np.bool_] = array.fill_null(False).to_numpy(zero_copy_only=False)
    return truths


def _is_filled(texts: Any) -> NDArray[np.bool_]:
    return _is_true(pc.greater(pc.binary_length(texts), 0))


def _pooled(array: Any, *, repeats: bool) -> tuple[Indices, TextPool]:
    codes = np.arange(len(array))
    if repeats:
        encoded = array.dictionary_encode()
        codes, array = encoded.indices.fill_null(0).to_numpy(), encoded.dictionary
    return codes, TextPool(len(array), lambda numbers: array.take(numbers).to_pylist())


def _codes(array: Any) -> NDArray[Any]:
    """A number for each cell, which is the same only for cells that are."""
    if pa.types.is_list(array.type) or pa.types.is_large_list(array.type):
        lengths = pc.list_value_length(array).fill_null(-1).to_numpy()
        items, rows = _codes(array.flatten()), pc.list_parent_indices(array).to_numpy()
        sums = mixed([lengths])
        np.add.at(sums, rows, mixed([items, np.arange(len(rows)) - np.searchsorted(rows, rows)]))
        return sums
    if array.null_count == len(array):
        return np.zeros(len(array), np.intp)
    return np.asarray(array.dictionary_encode().indices.fill_null(-1))


def _id_columns(table: ArrowTable) -> list[Any]:
    """The ids of the trace and of the span, and the position."""
    titles, columns = {own.own_name(title): title for title in table.names}, []
    for name, default in (("trace_id", ""), ("span_id", ""), ("position", 0)):
        array = table.array(titles[name]) if name in titles else pa.nulls(len(table))
        columns.append(array.cast(pa.scalar(default).type).fill_null(default))
    return columns


def _keys(trace: Any, span: Any, position: Any) -> NDArray[np.uint64]:
    """See `ManyRecords.keys`."""
    words, has_ids = [position.to_numpy()], np.ones(len(trace), np.bool_)
    for ids, width in ((trace, 32), (span, 16)):
        has_ids &= _is_filled(ids)
        padded = pc.ascii_rpad(pc.ascii_lower(ids), width).cast(pa.binary())
        content = pc.binary_slice(padded, 0, width).buffers()[2]
        words += list(
            np.frombuffer(content, np.uint64, len(ids) * width // 8).reshape(len(ids), -1).T
        )
    return np.where(has_ids, mixed(words), np.uint64(0))
