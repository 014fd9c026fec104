"""A ClickHouse URL as a `source.Database`."""

from collections.abc import Iterator, Sequence
from functools import partial

from otelvoice._model import names
from otelvoice._model.span import Span
from otelvoice.analysis._sources.clickhouse import sql
from otelvoice.analysis._sources.clickhouse.address import Address
from otelvoice.analysis._sources.clickhouse.connection import Connection
from otelvoice.analysis._sources.clickhouse.measures import DatabaseMeasures
from otelvoice.analysis._sources.clickhouse.staging import StagedTurns
from otelvoice.analysis._sources.clickhouse.table import SpanTable
from otelvoice.analysis._sources.input_file import Warn
from otelvoice.analysis._sources.loader import TurnLoader
from otelvoice.analysis._turns.selection import Selection
from otelvoice.analysis._turns.table import TurnTable
from otelvoice.analysis._turns.tallies import SOME_TURNS


def connect(url: str, selection: Selection) -> "ClickHouse":
    return ClickHouse(Connection(Address.of(url)), selection)


class ClickHouse:
    def __init__(self, connection: Connection, selection: Selection) -> None:
        self._connection, self._selection, self.name = connection, selection, connection.name
        self._table, self._few = SpanTable(connection, selection), connection.address.fetch_turns

    def items(self, *, is_mapped: bool) -> Iterator[Span]:
        return self._table.spans(is_mapped=is_mapped)

    def measures(self, by: Sequence[str], warn: Warn) -> DatabaseMeasures | None:
        turn_spans = f"SpanName = '{names.TURN_SPAN}' AND {self._table.scanned}"
        if self._are_few(f"{sql.TABLE} WHERE {turn_spans}"):
            return None
        staged = StagedTurns(self._connection, self._selection, by)
        staged.add_own_turns()
        if self._are_few(f"{staged.name} WHERE has_totals"):
            return None
        fetched = self._without_totals(staged, warn)
        staged.add_records(fetched.each_record())
        warn(
            f"with over {self._few:,} turns, ClickHouse works out the figures, so "
            "the slowest turns are not named: narrow the time with --since to see them"
        )
        return DatabaseMeasures(staged, "has_totals", fetched, partial(some_calls, staged, warn))

    def _are_few(self, rows: str) -> bool:
        ((count,),) = self._connection.rows(f"SELECT count() FROM {rows}")
        return bool(count <= self._few)

    def _without_totals(self, staged: StagedTurns, warn: Warn) -> TurnTable:
        table, rows, loader = self._table, self._connection.rows, TurnLoader(warn)
        others = f"SELECT trace, turn FROM {staged.name} WHERE NOT has_totals"
        if rows(f"{others} LIMIT 1"):
            loader.add_items(table.fetch(sql.of_turns(others)))
        if rows(f"SELECT 1 FROM {sql.TABLE} WHERE {table.scanned} AND {sql.IS_FRAMEWORKS} LIMIT 1"):
            traces = f"TraceId IN ({table.traces(sql.IS_FRAMEWORKS)}) AND {table.not_replaced}"
            loader.add_items(table.fetch(f"{sql.IS_FRAMEWORKS} AND {traces}"))
        return self._selection.matching(loader.store().table())


def some_calls(staged: StagedTurns, warn: Warn, among: str) -> TurnTable:
    """Some whole calls of the staged turns, for what needs each turn's own spans."""
    most = min(SOME_TURNS, staged.connection.address.fetch_turns)
    some = (
        f"SELECT trace, turn FROM {staged.name} WHERE {among} AND turn != '' "
        f"AND status = 'answered' ORDER BY cityHash64(if(call = '', turn, call)), turn LIMIT {most}"
    )
    loader = TurnLoader(warn)
    loader.add_items(SpanTable(staged.connection, staged.selection).fetch(sql.of_turns(some)))
    return loader.store().table()
