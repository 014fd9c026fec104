"""Parquet. A column becomes Python values only when it is asked for."""

from collections.abc import Iterator, Mapping
from typing import Any

from otelvoice._support.errors import UserError
from otelvoice._support.extras import needs_extra
from otelvoice.analysis._sources.input_file import InputFile, Unreadable
from otelvoice.analysis._sources.source import TableFormat
from otelvoice.analysis._sources.table import Columns, Table

MOST_CELLS = 500_000_000
_NS_PER = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}


def read_parquet(file: InputFile) -> Table:
    file.require_secondary_wanted()
    with needs_extra("parquet"):
        import pyarrow
        import pyarrow.parquet

    try:
        parquet = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(file.content()))
        if parquet.metadata.num_rows * parquet.metadata.num_columns > MOST_CELLS:
            raise UserError(f"{file.name} has over {MOST_CELLS:,} cells, the limit: split it up")
        arrow = parquet.read(use_threads=False)
        arrow.validate(full=True)
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise Unreadable(f"{file.name}: it is damaged, or is not Parquet: {error}") from None
    table = Columns(_ArrowColumns(file.name, arrow), range(1, arrow.num_rows + 1))
    table.unit = "row"
    return table


class _ArrowColumns(Mapping[str, list[Any]]):
    def __init__(self, name: str, arrow: Any) -> None:
        self._name = name
        self._arrays = {
            column: array
            for column, array in zip(arrow.column_names, arrow.columns, strict=True)
            if not column.startswith("__index_level_")  # pandas' own row numbers
        }
        self._lists: dict[str, list[Any]] = {}

    def __getitem__(self, name: str) -> list[Any]:
        if name not in self._lists:
            try:
                self._lists[name] = _values(self._arrays[name])
            except (ValueError, OverflowError, NotImplementedError) as error:
                raise UserError(f"{self._name}: cannot read the column {name}: {error}") from None
        return self._lists[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)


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


SOURCE = TableFormat("Parquet", lambda head: head.startswith(b"PAR1"), read_parquet)
