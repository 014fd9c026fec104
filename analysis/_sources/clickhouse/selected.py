"""The turns of a selection, staged in the database, with a limit on the spans that are fetched."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import accumulate

import numpy as np

from otelvoice.analysis._sources.clickhouse import sql
from otelvoice.analysis._sources.clickhouse.connection import Connection
from otelvoice.analysis._sources.clickhouse.database import some_calls
from otelvoice.analysis._sources.clickhouse.groups import GROUP_COLUMNS, GroupReader, SpanGroup
from otelvoice.analysis._sources.clickhouse.measures import DatabaseMeasures
from otelvoice.analysis._sources.clickhouse.staging import StagedTurns
from otelvoice.analysis._sources.clickhouse.table import SpanTable
from otelvoice.analysis._turns.measures import Measures
from otelvoice.analysis._turns.selection import Selection
from otelvoice.analysis._turns.table import Turn, TurnTable

_SHORTEST_MS = 300_000  # the time is never cut to less than this


@dataclass(frozen=True)
class Fetching:
    reader: GroupReader
    most_spans: int
    use_totals: bool  # a turn's totals do not give its path
    open_since_ms: float  # a turn that lacks spans is left out, if any of them is later than this


@dataclass(frozen=True)
class Shortfall:
    """There were too many spans to fetch."""

    since_ms: float  # the turns before this are left out
    groups_left_out: int  # after it
    has_foreign: bool  # some are another program's


class SelectedTurns:
    def __init__(
        self,
        connection: Connection,
        selection: Selection,
        fetching: Fetching,
        traces: str | None = None,
        *,
        with_words: bool = False,
    ) -> None:
        """With `traces`, a table of their ids, it has all their turns, `wanted` or not."""
        self.connection, self.reader, self._fetching = connection, fetching.reader, fetching
        staged = StagedTurns(connection, selection, with_labels=True, with_words=with_words)
        self._staged, self.name = staged, staged.name
        staged.add_own_turns(traces, use_totals=fetching.use_totals)
        if self.reader.may_have_foreign(connection, selection):
            staged.add_traces(self._foreign_traces(traces))
        groups, self.shortfall = self._groups_to_fetch()
        since_ms = self.shortfall.since_ms if self.shortfall else -math.inf
        self.selection = Selection(
            selection.where, max(selection.since_ms, since_ms), selection.until_ms
        )
        every = TurnTable.of_turns(self._finished(groups))
        wanted = self.selection.matching(every)
        self.fetched = every if traces else wanted
        is_wanted = np.isin(every.rows, wanted.rows).tolist() if traces else None
        staged.add_records(self.fetched.records(), is_wanted)
        self.is_wanted = "has_totals AND wanted"
        if self.shortfall:
            self.is_wanted += f" AND time >= {connection.bind(since_ms, 'Float64')}"
        self.rows = f"FROM {self.name} WHERE {self.is_wanted}"

    @cached_property
    def measures(self) -> Measures:
        if not self._fetching.use_totals:
            return self.fetched
        some = partial(some_calls, self._staged, lambda _: None)
        return DatabaseMeasures(self._staged, self.is_wanted, self.fetched, some)

    def _foreign_traces(self, traces: str | None) -> str:
        connection, selection, reader = self.connection, self._staged.selection, self.reader
        table = SpanTable(connection, selection)
        close = f"SELECT TraceId FROM {sql.TABLE} WHERE {sql.close_to(connection, selection)}"
        # A map makes any span count, so the traces are told by their turns.
        tells = reader.is_turn_span(connection) if reader.mapped else "1"
        among = f"TraceId IN {traces or f'({close} AND {tells} AND {reader.is_foreign})'}"
        among += f" AND {reader.is_foreign}" + f" AND {table.not_replaced}" * (not reader.mapped)
        if traces:
            return f"FROM {sql.TABLE} WHERE {table.scanned} AND {among} GROUP BY TraceId"
        return table.by_trace(among)

    def _groups_to_fetch(self) -> tuple[list[SpanGroup], Shortfall | None]:
        """The latest. To leave out the older time is fair; to leave out such turns would not be."""
        most, rows = self._fetching.most_spans, f"FROM {self.name} WHERE NOT has_totals"
        latest = f"SELECT {GROUP_COLUMNS} {rows} ORDER BY until DESC, trace, turn LIMIT {most + 1}"
        groups = [SpanGroup(*row) for row in self.connection.rows(latest)]
        count = sum(total <= most for total in accumulate(group.spans for group in groups))
        if count == len(groups):
            return groups, None
        since_ms = min(math.floor(groups[count].until_ms) + 1, groups[0].until_ms - _SHORTEST_MS)
        since = self.connection.bind(since_ms, "Float64")
        ((later, has_foreign),) = self.connection.rows(
            f"SELECT countIf(until >= {since}), max(turn = '') {rows}"
        )
        return groups[:count], Shortfall(since_ms, max(later - count, 0), bool(has_foreign))

    def _finished(self, groups: Sequence[SpanGroup]) -> list[Turn]:
        """In time order. A turn must not show as failed while its spans are still coming."""
        found = [
            (record, facts)
            for group, turns in zip(groups, self.reader.turns(self.connection, groups), strict=True)
            for record, facts in turns
            if group.until_ms < self._fetching.open_since_ms
            or not (facts and facts.in_progress and record.status != "answered")
        ]
        return sorted(found, key=lambda turn: turn[0].time or 0)
