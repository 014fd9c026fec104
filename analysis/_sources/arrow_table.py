"""A table that Arrow holds. A column becomes Python values only when it is asked for."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from otelvoice._support.errors import UserError
from otelvoice.analysis._sources.table import Columns, Row
from otelvoice.analysis._turns.table import Indices

_ROWS_AT_ONCE = 2_000
_NS_PER = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}


class ArrowTable(Columns):
    def __init__(self, name: str, arrow: Any, lines: Sequence[int]) -> None:
        super().__init__(columns := _ArrowColumns(name, arrow), lines)
        self._name, self._arrow, self._arrays, self.unit = name, arrow, columns.arrays, "row"

    def array(self, name: str) -> Any:
        array = self._arrays[name]
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
        return array.dictionary_decode() if hasattr(array, "dictionary") else array

    def take(self, places: Indices) -> "ArrowTable":
        first, count = int(places[0]), len(places)
        is_run = (places == np.arange(first, first + count)).all()
        arrow = self._arrow.slice(first, count) if is_run else self._arrow.take(places)
        return ArrowTable(self._name, arrow, [self.lines[place] for place in places.tolist()])

    def rows(self) -> Iterator[Row]:
        if len(self) <= _ROWS_AT_ONCE:
            yield from super().rows()
            return
        for start in range(0, len(self), _ROWS_AT_ONCE):  # a reader may want only the first
            yield from self.take(np.arange(start, min(start + _ROWS_AT_ONCE, len(self)))).rows()

    def may_match(self, name: str, pattern: re.Pattern[str]) -> bool:
        from pyarrow import compute, types

        array = self.array(name)
        if not (types.is_string(array.type) or types.is_large_string(array.type)):
            return not types.is_primitive(array.type)
        found = compute.match_substring_regex(array, f"^({pattern.pattern})$", ignore_case=True)
        return bool(compute.any(found).as_py())


class _ArrowColumns(Mapping[str, list[Any]]):
    def __init__(self, name: str, arrow: Any) -> None:
        self._name = name
        self.arrays = {
            column: array
            for column, array in zip(arrow.column_names, arrow.columns, strict=True)
            if not column.startswith("__index_level_")  # pandas' own row numbers
        }
        self._lists: dict[str, list[Any]] = {}

    def __getitem__(self, name: str) -> list[Any]:
        if name not in self._lists:
            try:
                self._lists[name] = _values(self.arrays[name])
            except (ValueError, OverflowError, NotImplementedError) as error:
                raise UserError(f"{self._name}: cannot read the column {name}: {error}") from None
        return self._lists[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.arrays)

    def __len__(self) -> int:
        return len(self.arrays)


def _values(array: Any) -> list[Any]:
    from pyarrow import types

    # Python's own types hold no nanoseconds, and its time zones may not be installed.
    if types.is_timestamp(array.type) or types.is_duration(array.type):
        ns, ticks = _NS_PER[array.type.unit], array.cast("int64").to_pylist()
        if types.is_timestamp(array.type):
            return [tick and tick * ns for tick in ticks]
        return [tick and f"{tick * ns} ns" for tick in ticks]
    if types.is_decimal(array.type):
        array = array.cast("float64")
    values: list[Any] = array.to_pylist()
    return [cell and dict(cell) for cell in values] if types.is_map(array.type) else values
