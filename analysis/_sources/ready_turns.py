"""Turns that come ready made, and not as spans. Those with ids may come again, or as spans too."""

import math
from collections.abc import Iterator
from itertools import chain, islice

import numpy as np

from otelvoice._model.build import build_record
from otelvoice._model.record import STATUSES, Record
from otelvoice._model.turn import TurnFacts
from otelvoice.analysis._sources.source import ManyRecords, WholeCall
from otelvoice.analysis._turns.table import Turn
from otelvoice.analysis._turns.turn_store import TurnId, TurnStore

_TURNS_A_STEP = 2_000
_SAME_START = 10**6  # ns; a record rounds its start


class ReadyTurns:
    def __init__(self) -> None:
        self._with_ids: dict[TurnId, Turn] = {}
        self._without_ids: list[Turn] = []
        self._calls: dict[str, WholeCall] = {}
        self._many: list[ManyRecords] = []  # only while nothing else has come

    @property
    def has_objects(self) -> bool:
        return bool(self._with_ids or self._without_ids or self._calls)

    def add(self, item: Record | TurnFacts | WholeCall | ManyRecords) -> None:
        if isinstance(item, ManyRecords):
            self._many.append(item)
            return
        if self._many:
            self._make_objects()
        if isinstance(item, WholeCall):
            best = self._calls.get(item.key, item)
            self._calls[item.key] = max(item, best, key=WholeCall.fullness)
        else:
            self._add_turn((item, None) if isinstance(item, Record) else (build_record(item), item))

    def _add_turn(self, turn: Turn) -> None:
        if (key := _key_of(turn[0])) is None:
            self._without_ids.append(turn)
        elif key not in self._with_ids or _fullness(turn[0]) >= _fullness(self._with_ids[key][0]):
            self._with_ids[key] = turn

    def _make_objects(self) -> None:
        while self._many:
            turns = self._many.pop(0).turns
            for turn in turns.turns(np.arange(len(turns))):
                self._add_turn(turn)

    def add_to(self, store: TurnStore) -> None:
        """Call this once, at the end, when `store` has the turns of the spans."""
        if self._many and not store:
            self._add_many_to(store)
        self._make_objects()
        for call in self._calls.values():
            for record in call.records:
                self._add_turn((record, None))
        turns = chain(self._without_ids, self._not_in_spans(store) if self._with_ids else ())
        while batch := list(islice(turns, _TURNS_A_STEP)):
            store.add_turns(batch)

    def _add_many_to(self, store: TurnStore) -> None:
        keys = np.concatenate([many.keys for many in self._many])
        while self._many:
            turns, rows, _ = self._many.pop(0)
            store.add(turns, [rows])
        ordered = np.sort(keys)
        twice = ordered[1:][(ordered[1:] == ordered[:-1]) & (ordered[1:] != 0)]
        best: dict[TurnId | None, tuple[tuple[bool, int], int]] = {}
        for row, (record, _) in _turns_at(store, np.flatnonzero(np.isin(keys, twice)).tolist()):
            own, key = (_fullness(record), row), _key_of(record)
            if (other := best.setdefault(key, own)) != own:
                best[key] = max(own, other)
                store.drop(min(own, other)[1])

    def _not_in_spans(self, store: TurnStore) -> list[Turn]:
        """The turns that came ready made, without those that the spans tell as well."""
        rows, with_ids, preferred = np.arange(len(store)), self._with_ids, []
        is_incomplete = (store.column("status") == STATUSES.index("incomplete")).tolist()
        for row, key in enumerate(store.ids(rows)):
            stored = with_ids.pop(key, None)
            # Prefer the spans, unless some are missing and a stored record is complete.
            if stored and is_incomplete[row] and stored[0].status != "incomplete":
                ((_, facts),) = store.turns([row])
                if facts and facts.problems:
                    store.drop(row)
                    preferred.append(stored)
        traces = {trace_id for trace_id, _, _ in with_ids}
        near = [row for row, key in enumerate(store.ids(rows)) if key[0] in traces]
        covered: dict[str | None, tuple[int, int]] = {}  # by a framework's spans, in each trace
        for _, (_, facts) in _turns_at(store, near):
            if facts and "framework" in facts.labels:
                start, end = covered.get(facts.trace_id, (facts.start, 0))
                covered[facts.trace_id] = min(start, facts.start), max(end, facts.end or 0)
        for (trace_id, _, _), turn in with_ids.items():
            # An earlier release, or a reading of the unfinished call, may have cut it up otherwise.
            start, end = covered.get(trace_id, (0, 0))
            if not start - _SAME_START < (turn[0].start_unix_ms or -math.inf) * 1e6 < end:
                preferred.append(turn)
        return preferred


def _turns_at(store: TurnStore, rows: list[int]) -> Iterator[tuple[int, Turn]]:
    for first in range(0, len(rows), _TURNS_A_STEP):
        some = rows[first : first + _TURNS_A_STEP]
        yield from zip(some, store.turns(some), strict=True)


def _key_of(record: Record) -> TurnId | None:
    if not (record.trace_id and record.span_id):
        return None
    return record.trace_id.lower(), record.span_id.lower(), record.position


def _fullness(record: Record) -> tuple[bool, int]:
    """A revised record has more than the first, whichever order their files come in."""
    late_marks = record.at.keys() & {"playback_start", "playback_stop"}
    return record.status != "incomplete", len(late_marks)
