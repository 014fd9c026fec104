"""A ClickHouse URL as a `source.Database`."""

from collections.abc import Iterator, Sequence
from functools import partial

from otelvoice._model import names
from otelvoice._model.span import Span
from otelvoice.analysis._sources.clickhouse import sql
from otelvoice.analysis._sources.clickhouse.connection import Connection
from otelvoice.analysis._sources.clickhouse.measures import DatabaseMeasures
from otelvoice.analysis._sources.clickhouse.staging import (
    STAGED,
    fetch_some,
    stage_from_spans,
    stage_from_totals,
)
from otelvoice.analysis._sources.clickhouse.table import SpanTable
from otelvoice.analysis._sources.input_file import Warn
from otelvoice.analysis._turns.selection import Selection


class ClickHouse:
    def __init__(self, url: str, selection: Selection) -> None:
        self._connection, self._selection = Connection(url), selection
        self.name = self._connection.name

    def items(self, *, is_mapped: bool) -> Iterator[Span]:
        return SpanTable(self._connection, self._selection).spans(is_mapped=is_mapped)

    def measures(self, by: Sequence[str], warn: Warn) -> DatabaseMeasures | None:
        connection, selection = self._connection, self._selection
        turn_spans = f"SpanName = '{names.TURN_SPAN}' AND {sql.scanned(connection, selection)}"
        if self._are_few(f"{sql.TABLE} WHERE {turn_spans}"):
            return None
        stage_from_totals(connection, selection, by)
        if self._are_few(f"{STAGED} WHERE has_totals"):
            return None
        fetched = stage_from_spans(connection, selection, by, warn)
        warn(
            f"with over {connection.fetch_turns:,} turns, ClickHouse works out the figures, so "
            "the slowest turns are not named: narrow the time with --since to see them"
        )
        some = partial(fetch_some, connection, selection, warn)
        return DatabaseMeasures(connection, "has_totals", fetched, some)

    def _are_few(self, rows: str) -> bool:
        ((count,),) = self._connection.rows(f"SELECT count() FROM {rows}")
        return bool(count <= self._connection.fetch_turns)
