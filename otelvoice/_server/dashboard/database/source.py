"""A ClickHouse table as the dashboard's `Source`. Nothing is written but temporary tables."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import cached_property

from otelvoice._assembly.mapped import MappedDialect
from otelvoice._model.build import build_record
from otelvoice._model.record import LONGEST_SILENCE_MS
from otelvoice._server.dashboard.database import traces
from otelvoice._server.dashboard.database.calls import attempts, page_of_calls
from otelvoice._server.dashboard.database.missing import shortfall_text, why_no_key, why_none
from otelvoice._server.dashboard.database.overview import label_keys, overview_in
from otelvoice._server.dashboard.source import Intake, SourceFault
from otelvoice._server.store.indexer import LATE_SPAN_TIMEOUT_S
from otelvoice._support.errors import UserError
from otelvoice.analysis._results.budget import Budget
from otelvoice.analysis._results.calls import CallList, Paging
from otelvoice.analysis._results.overview import Overview
from otelvoice.analysis._sources.clickhouse import sql
from otelvoice.analysis._sources.clickhouse.address import Address
from otelvoice.analysis._sources.clickhouse.columns import StagedColumns
from otelvoice.analysis._sources.clickhouse.connection import (
    Connection,
    DatabaseFault,
    DatabaseTooSlow,
)
from otelvoice.analysis._sources.clickhouse.database import ClickHouse
from otelvoice.analysis._sources.clickhouse.groups import GroupReader
from otelvoice.analysis._sources.clickhouse.selected import Fetching, SelectedTurns
from otelvoice.analysis._sources.clickhouse.table import SpanTable
from otelvoice.analysis._sources.loader import ReadOptions, TurnLoader
from otelvoice.analysis._turns.labels import field_named, parse_conditions
from otelvoice.analysis._turns.measures import Measures
from otelvoice.analysis._turns.search import Search
from otelvoice.analysis._turns.selection import NoTurns, Selection
from otelvoice.analysis._turns.table import Turn, TurnTable
from otelvoice.analysis._turns.traffic import Traffic
from otelvoice.exporters._perfetto.details import Details

STATUS_TIMEOUT_S = 10
MOST_EXPLAINED = 100_000  # turns; of more, whole calls are chosen at random

_HOUR_MS, _DAY_MS = 3_600_000, 86_400_000
_FEWEST_LATEST = 1_000  # turns, from which the usual gap between them is known


class DatabaseTurns:
    default_since = "1h"

    def __init__(self, url: str, mapped: MappedDialect | None, budget: Budget | None) -> None:
        self.address = Address.of(url)
        self._reader = GroupReader(mapped, 3 * self.address.fetch_spans)
        self._use_totals = not (budget and budget.limits_the_path)
        # An embedded engine stops with its last session, and is slow to start again.
        self._engine = Connection(self.address) if self.address.is_embedded else None

    def fault(self) -> str | None:
        """Why the latest turns cannot be read. It also readies the database for the first page."""
        try:
            with self.reading() as reading:
                reading.latest(Selection(), _FEWEST_LATEST)
        except SourceFault as fault:
            return str(fault).rstrip(".")
        return None

    def close(self) -> None:
        if self._engine:
            self._engine.close()

    @contextmanager
    def reading(self, *, exact: bool = False) -> Iterator["_Reading"]:
        open_since_ms = math.inf if exact else (time.time() - LATE_SPAN_TIMEOUT_S) * 1000
        fetching = Fetching(self._reader, self.address.fetch_spans, self._use_totals, open_since_ms)
        try:
            with ExitStack() as sessions:
                yield _Reading(self.address, sessions, fetching, exact)
        except DatabaseTooSlow as error:
            advice = "It may be overloaded, or the time that was asked for may be too long"
            raise SourceFault("The database is too slow", f"{error}. {advice}") from None
        except DatabaseFault as error:
            raise SourceFault("The database cannot be read", str(error)) from None


class _Reading:
    keeps_selections = True

    def __init__(
        self, address: Address, sessions: ExitStack, fetching: Fetching, is_exact: bool
    ) -> None:
        self._address, self._sessions = address, sessions
        self._fetching, self._reader, self._is_exact = fetching, fetching.reader, is_exact
        self._few_spans = math.ceil(fetching.most_spans / 4)  # for what a page must not wait for
        self._last: tuple[Selection, SelectedTurns] | None = None
        self._left_out_of_status: str | None = None
        self._details = Details()
        self.notes: list[str] = []

    @cached_property
    def _connection(self) -> Connection:
        return self._connect(self._address.timeout_s)

    @cached_property
    def _for_status(self) -> Connection:
        """A database that hangs must turn the page red sooner than a long query may take."""
        return self._connect(min(self._address.timeout_s, STATUS_TIMEOUT_S))

    def _connect(self, timeout_s: float) -> Connection:
        return self._sessions.enter_context(closing(Connection(self._address, timeout_s)))

    def intake(self) -> Intake:
        now_ms = time.time() * 1000
        lately = sql.scanned(self._for_status, Selection((), now_ms - _HOUR_MS, now_ms), 0)
        ((last,),) = self._for_status.rows(
            f"SELECT toUnixTimestamp64Nano(max(Timestamp)) FROM {sql.TABLE} WHERE {lately}"
        )
        return Intake(last / 1e9 or None, is_database=True, left_out=self._left_out_of_status)

    def latest(self, selection: Selection, most: int) -> TurnTable:
        """No more than the status needs: an hour, or 1,000 turns if they came within a day."""
        if not (starts := self._latest_starts(selection, most)):
            return TurnTable.of([])
        newest, enough = starts[0], starts[:_FEWEST_LATEST][-1]
        since_ms = max(min(newest - _HOUR_MS, enough), starts[-1], newest - _DAY_MS)
        lately = replace(selection, since_ms=max(since_ms - LONGEST_SILENCE_MS, selection.since_ms))
        fetching = replace(self._fetching, most_spans=self._few_spans)
        selected = SelectedTurns(self._for_status, lately, fetching)
        if selected.shortfall and selected.shortfall.groups_left_out:
            self._left_out_of_status = shortfall_text(selected.shortfall, fetching)
        return StagedColumns(selected, selected.is_wanted, most).turns

    def _latest_starts(self, selection: Selection, most: int) -> list[float]:
        """Of turns' spans, newest first. Few tables need be read further back than a day."""
        connection, is_turn = self._for_status, self._reader.is_turn_span(self._for_status)
        day_ms = min(selection.until_ms, time.time() * 1000) - _DAY_MS
        for since_ms in dict.fromkeys([max(day_ms, selection.since_ms), selection.since_ms]):
            when = sql.scanned(connection, replace(selection, since_ms=since_ms), 0)
            for starts in connection.columns(
                f"SELECT DISTINCT {sql.START} / 1e6 AS start FROM {sql.TABLE} "
                f"WHERE {is_turn} AND {when} ORDER BY start DESC LIMIT {most}"
            ):
                return list(starts)
        return []

    def overview(self, selection: Selection, by: Sequence[str], budget: Budget | None) -> Overview:
        selected = self._selected(selection)
        if found := overview_in(selected, by, budget, time.time() * 1000):
            return found
        if selected.shortfall:
            raise UserError("none of the turns could be read within that limit")
        unfiltered = self._selected(replace(selection, where=()))
        raise NoTurns(why_none(unfiltered, selection))

    def traffic(self, selection: Selection) -> Traffic:
        selected = self._selected(selection)
        counts, condition = selected.measures.counts(), selected.is_wanted
        if counts["total"] <= MOST_EXPLAINED:
            spans = self._fetching.most_spans if self._is_exact else self._few_spans
            return StagedColumns(selected, condition, spans_for_paths=spans).traffic()
        condition += f" AND cityHash64(call_id) % {counts['total']} < {MOST_EXPLAINED}"
        return replace(StagedColumns(selected, condition).traffic(), sampled_from=counts)

    def measures(self, selection: Selection, by: Sequence[str]) -> Measures:
        database, mapped = ClickHouse(self._connection, selection), self._reader.mapped
        has_totals = self._fetching.use_totals and not mapped
        if has_totals and (measures := database.measures(by, lambda _: None)):
            return measures
        loader = TurnLoader(lambda _: None, options=ReadOptions(mapped))
        loader.add_items(database.items(is_mapped=bool(mapped)))
        turns = selection.matching(loader.store().table())
        if selection.where and not turns:
            keys = list(label_keys(self._selected(replace(selection, where=()))))
            for key in parse_conditions(selection.where) if keys else ():
                if why := why_no_key(key, keys):
                    raise UserError(why)
        return turns

    def calls(self, selection: Selection, search: Search | None, paging: Paging) -> CallList:
        connection, reader = self._connection, self._reader
        if not search:
            return self._listed(selection, paging)
        if (labelled := _with_label(selection, search)) and (
            listed := self._listed(labelled, paging, search)
        ).total:
            return listed
        # A whole id is quick to look up, and any other search reads the words of every turn.
        if named := self._calls_in(traces.of_call(connection, reader, search.text), selection):
            is_named = f"{named.is_wanted} AND call_id = {connection.bind(search.text, 'String')}"
            if (listed := page_of_calls(named, is_named, paging, search)).total:
                return listed
        found = traces.of_search(connection, reader, selection, search)
        if selected := self._calls_in(found, selection, with_words=True):
            for attempt in attempts(connection, search):
                is_found = f"{selected.is_wanted} AND {attempt}"
                if (listed := page_of_calls(selected, is_found, paging, search)).total:
                    return listed
        return CallList.of([], 0, paging)

    def call(self, id: str) -> Sequence[Turn]:
        found = traces.of_call(self._connection, self._reader, id) if id else None
        turns, self._details = self._turns_in(found)
        return [turn for turn in turns if turn[0].call_id == id]

    def with_spans(self, turns: Sequence[Turn]) -> tuple[Sequence[Turn], Details]:
        return turns, self._details

    def turn(self, trace_id: str, span_id: str, position: int) -> tuple[Turn, Details] | None:
        turns, details = self._turns_in(traces.of_trace(self._connection, trace_id))
        own = (t for t in turns if (t[0].span_id, t[0].position) == (span_id, position))
        return next(((turn, details) for turn in own), None)

    def _selected(self, selection: Selection) -> SelectedTurns:
        if not self._last or self._last[0] != selection:
            selected = SelectedTurns(self._connection, selection, self._fetching)
            self._last = selection, self._noting(selected)
        return self._last[1]

    def _noting(self, selected: SelectedTurns) -> SelectedTurns:
        if selected.shortfall:
            if self._is_exact:  # the JSON has no place to say so
                raise UserError(shortfall_text(None, self._fetching))
            self.notes = [shortfall_text(selected.shortfall, self._fetching)]
        return selected

    def _listed(
        self, selection: Selection, paging: Paging, search: Search | None = None
    ) -> CallList:
        if selection.where or selection.has_window:
            found = traces.of_selection(self._connection, self._reader, selection)
            selected = self._calls_in(found, selection)
        else:
            selected = self._selected(selection)
        if not selected:
            return CallList.of([], 0, paging)
        return page_of_calls(selected, selected.is_wanted, paging, search)

    def _calls_in(
        self, found: traces.Traces | None, selection: Selection, *, with_words: bool = False
    ) -> SelectedTurns | None:
        if not found:
            return None
        since_ms = max(selection.since_ms, found.when.since_ms - sql.LONGEST_TRACE_MS)
        until_ms = min(selection.until_ms, found.when.until_ms + sql.LONGEST_TRACE_MS)
        selection = replace(selection, since_ms=since_ms, until_ms=until_ms)
        return self._noting(
            SelectedTurns(
                self._connection, selection, self._fetching, found.table, with_words=with_words
            )
        )

    def _turns_in(self, found: traces.Traces | None) -> tuple[list[Turn], Details]:
        """In time order, with the other spans of their traces."""
        assembler, details = self._reader.assembler(), Details()
        if found:
            for span in SpanTable(self._connection, found.when).fetch(
                f"TraceId IN {found.table}",
                with_resource=bool(self._reader.mapped),
                most=10 * self._fetching.most_spans,
            ):
                if assembler.add(span) is None:
                    details.add(span)
        turns: list[Turn] = [(build_record(facts), facts) for facts in assembler.turns()]
        return sorted(turns, key=lambda turn: turn[0].time or 0), details


def _with_label(selection: Selection, search: Search) -> Selection | None:
    """For a search that has the form of a filter, unless another filter rules it out."""
    if not (pair := search.as_label):
        return None
    others = []
    for key, values in parse_conditions(selection.where).items():
        if field_named(key) != field_named(pair[0]):
            others += [f"{key}={value}" for value in values]
        elif pair[1] not in values:
            return None
    return replace(selection, where=[*others, "=".join(pair)])
