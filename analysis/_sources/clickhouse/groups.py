"""Builds turns from fetched spans, and keeps them, since a page asks again every few seconds."""

import threading
from collections import OrderedDict, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from otelvoice._assembly.assembler import Assembler
from otelvoice._assembly.mapped import MappedDialect
from otelvoice._frameworks import FRAMEWORKS, dialects
from otelvoice._model import names
from otelvoice._model.build import build_record
from otelvoice._support.cancelling import stop_if_abandoned
from otelvoice.analysis._sources.clickhouse import sql
from otelvoice.analysis._sources.clickhouse.connection import Connection
from otelvoice.analysis._sources.clickhouse.table import SpanTable
from otelvoice.analysis._turns.selection import Selection
from otelvoice.analysis._turns.table import Turn

GROUP_COLUMNS = "trace, turn, spans, time, until"  # of `StagedTurns`

_IDS = {"trace": "String", "turn": "String"}
_TURN_SPANS = (names.TURN_SPAN, *(name for f in FRAMEWORKS for name in f.dialect.root_children))


class SpanGroup(NamedTuple):
    """One of our own turns or, with no `turn`, another program's spans in a trace."""

    trace: str
    turn: str
    spans: int  # when more come, it is no longer the same group
    since_ms: float
    until_ms: float


class GroupReader:
    def __init__(self, mapped: MappedDialect | None, spans_kept: int) -> None:
        self.mapped, self._room = mapped, spans_kept
        # The spans of other programs that may hold turns.
        self.is_foreign = f"NOT {sql.IS_NATIVE}" if mapped else sql.IS_FRAMEWORKS
        self._kept: OrderedDict[SpanGroup, list[Turn]] = OrderedDict()
        self._lock = threading.Lock()

    def is_turn_span(self, connection: Connection) -> str:
        """By its name alone, by which the table is sorted. It may be true of a few others too."""
        if not self.mapped:
            return f"SpanName IN {_TURN_SPANS}"
        given = self.mapped.turn.span
        patterns = [given] if isinstance(given, str) else given
        alike = (f"SpanName LIKE {connection.bind(_as_like(one), 'String')}" for one in patterns)
        return f"(SpanName = '{names.TURN_SPAN}' OR {' OR '.join(alike)})"

    def may_have_foreign(self, connection: Connection, selection: Selection) -> bool:
        """By names alone, leaving out those that our own stages have too."""
        theirs = f"SpanName IN {sql.FRAMEWORK_SPANS} AND SpanName NOT IN {tuple(names.OPERATIONS)}"
        some = f"SELECT 1 FROM {sql.TABLE} WHERE {sql.scanned(connection, selection)} AND {theirs}"
        return bool(self.mapped or connection.rows(f"{some} LIMIT 1"))

    def assembler(self) -> Assembler:
        return Assembler(dialects(self.mapped))

    def turns(self, connection: Connection, groups: Sequence[SpanGroup]) -> list[list[Turn]]:
        """Of each group."""
        with self._lock:
            found = {group: self._kept[group] for group in groups if group in self._kept}
        if missing := [group for group in groups if group not in found]:
            found |= self._fetch(connection, missing)
        with self._lock:
            for group, turns in found.items():
                self._room -= group.spans * (group not in self._kept)
                self._kept[group] = turns
                self._kept.move_to_end(group)
            while self._room < 0:
                self._room += self._kept.popitem(last=False)[0].spans
        return [found[group] for group in groups]

    def _fetch(
        self, connection: Connection, groups: Sequence[SpanGroup]
    ) -> dict[SpanGroup, list[Turn]]:
        ids = connection.temporary_table(_IDS)
        connection.insert(ids, _IDS, [(group.trace, group.turn) for group in groups])
        when = Selection((), min(g.since_ms for g in groups), max(g.until_ms for g in groups))
        wanted = (
            f"TraceId IN (SELECT trace FROM {ids}) AND ({sql.IS_NATIVE} OR {self.is_foreign}) "
            f"AND (TraceId, if({sql.IS_NATIVE}, {sql.TURN}, '')) IN {ids}"
        )
        assembler = self.assembler()
        for span in SpanTable(connection, when).read(wanted, with_resource=bool(self.mapped)):
            assembler.add(span)
        own = {(group.trace, group.turn) for group in groups}
        turns: dict[tuple[str | None, str | None], list[Turn]] = defaultdict(list)
        for facts in assembler.turns():
            stop_if_abandoned()
            key = facts.trace_id, facts.span_id
            turns[key if key in own else (facts.trace_id, "")].append((build_record(facts), facts))
        return {group: turns[group.trace, group.turn] for group in groups}


def _as_like(pattern: str) -> str:
    """A pattern for LIKE that matches at least what this one of a map does."""
    known, bracket, _ = pattern.partition("[")
    return known.translate(str.maketrans("*?\\", "%__")) + "%" * bool(bracket)
