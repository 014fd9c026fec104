"""Parquet."""

from otelvoice._support.errors import UserError
from otelvoice._support.extras import needs_extra
from otelvoice.analysis._sources.arrow_table import ArrowTable
from otelvoice.analysis._sources.input_file import InputFile, Unreadable
from otelvoice.analysis._sources.source import TableFormat
from otelvoice.analysis._sources.table import Table

MOST_CELLS = 500_000_000


def read_parquet(file: InputFile) -> Table:
    file.require_secondary_wanted()
    with needs_extra("parquet"):
        import pyarrow
        import pyarrow.parquet

    try:
        parquet = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(file.content()))
        if parquet.metadata.num_rows * parquet.metadata.num_columns > MOST_CELLS:
            raise UserError(f"{file.name} has over {MOST_CELLS:,} cells, the limit: split it up")
        arrow = parquet.read(use_threads=False).combine_chunks()
        arrow.validate(full=True)
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        raise Unreadable(f"{file.name}: it is damaged, or is not Parquet: {error}") from None
    return ArrowTable(file.name, arrow, range(1, arrow.num_rows + 1))


SOURCE = TableFormat("Parquet", lambda head: head.startswith(b"PAR1"), read_parquet)
