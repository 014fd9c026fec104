"""The server's own store as the dashboard's `Source`."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from otelvoice._model.build import build_record
from otelvoice._model.record import Record
from otelvoice._server.dashboard.source import Intake
from otelvoice._server.refusal import Refused
from otelvoice._server.store.reader import Reader
from otelvoice._server.store.store import Store
from otelvoice._support.errors import UserError
from otelvoice._support.text import suggest
from otelvoice.analysis._results.budget import Budget
from otelvoice.analysis._results.calls import LONGEST_CALL_MS, CallList, Paging, list_calls
from otelvoice.analysis._results.overview import Overview, overview_of
from otelvoice.analysis._turns.hashes import fingerprint
from otelvoice.analysis._turns.labels import FIELDS, field_named, listed, parse_conditions
from otelvoice.analysis._turns.search import Search
from otelvoice.analysis._turns.selection import NoTurns, Selection
from otelvoice.analysis._turns.table import Turn, TurnTable
from otelvoice.analysis._turns.times import utc_text
from otelvoice.analysis._turns.traffic import Traffic
from otelvoice.exporters._perfetto.details import Details

MOST_SHOWN = 3_000_000  # turns, which take about 900 MB while a page is made
MOST_REPORTED = 1_000_000

_MANY_FOUND = 30_000  # turns
_CATCH_UP_S, _EXACT_CATCH_UP_S = 0.15, 45

Troubles = Callable[[], Sequence[tuple[str, int]]]


class StoredTurns:
    default_since = None

    def __init__(self, store: Store, troubles: Troubles) -> None:
        self._store, self._troubles = store, troubles

    @contextmanager
    def reading(self, *, exact: bool = False) -> Iterator["_Reading"]:
        if not self._store.catch_up(_EXACT_CATCH_UP_S if exact else _CATCH_UP_S) and exact:
            raise Refused(503, "the index is behind the stored spans, so the answer would be wrong")
        with self._store.reading() as index:
            yield _Reading(self._store, index.reader(settled=not exact), self._troubles)


class _Reading:
    keeps_selections = False

    def __init__(self, store: Store, reader: Reader, troubles: Troubles) -> None:
        self._store, self._reader, self._troubles = store, reader, troubles
        self.notes: list[str] = []

    def intake(self) -> Intake:
        store = self._store
        state = store.last_received, store.stalled_s, store.behind_bytes, store.fault
        return Intake(*state, store.has_imported, self._troubles())

    def overview(self, selection: Selection, by: Sequence[str], budget: Budget | None) -> Overview:
        traffic, has_more = self._reader.picked(selection, MOST_SHOWN)
        if not traffic.turns:
            raise NoTurns(self._why_none(selection))
        if has_more:
            start = (utc_text(traffic.turns["time"][0]) or "")[:16]
            self.notes = [f"This page has only the latest {MOST_SHOWN:,} turns, since {start} UTC."]
        keys = [like for key in by for like in self._reader.keys_like(key)[:1]]
        return overview_of(traffic, selection, keys, budget, time.time() * 1000)

    def traffic(self, selection: Selection) -> Traffic:
        return self._reader.picked(selection, MOST_SHOWN)[0]

    def latest(self, selection: Selection, most: int) -> TurnTable:
        return self._reader.picked(selection, most)[0].turns

    def measures(self, selection: Selection, by: Sequence[str]) -> TurnTable:
        traffic, has_more = self._reader.picked(selection, MOST_REPORTED)
        if has_more:
            raise UserError(f"that is over {MOST_REPORTED:,} turns: give since or until")
        for key in () if traffic.turns else parse_conditions(selection.where):
            if self._reader.keys() and (why := self._why_no_key(key)):
                raise UserError(why)
        return traffic.turns.finding_facts(lambda records: self._with_facts(records)[0])

    def calls(self, selection: Selection, search: Search | None, paging: Paging) -> CallList:
        reader = self._reader
        if not (search or selection.where or selection.has_window):
            return list_calls(self.traffic(selection).turns, paging)
        wanted = reader.picked(selection, MOST_SHOWN, reader.found_by(search) if search else None)[
            0
        ]
        if not wanted.turns:
            return CallList.of([], 0, paging)
        since, until = selection.since_ms - LONGEST_CALL_MS, selection.until_ms + LONGEST_CALL_MS
        near = Selection((), since, until)
        if len(wanted.turns) < _MANY_FOUND:
            whole = reader.in_calls(wanted.turns["call_id"], near)
        else:  # picking out their calls would take longer than reading all
            whole = self.traffic(near).turns
        is_wanted = np.isin(reader.ids_of(whole), reader.ids_of(wanted.turns))
        return list_calls(whole, paging, is_wanted, search)

    def call(self, id: str) -> Sequence[Turn]:
        return self._reader.in_calls(np.array([fingerprint(id)], np.float64), Selection()).turns()

    def with_spans(self, turns: Sequence[Turn]) -> tuple[Sequence[Turn], Details]:
        return self._with_facts([record for record, _ in turns])

    def turn(self, trace_id: str, span_id: str, position: int) -> tuple[Turn, Details] | None:
        found, details = self._store.from_spans([(trace_id, span_id)])
        for facts in found:
            if (str(facts.span_id), facts.position) == (span_id, position):
                return (build_record(facts), facts), details
        return None

    def _with_facts(self, records: list[Record]) -> tuple[Sequence[Turn], Details]:
        keys = {(r.trace_id, r.span_id) for r in records if r.trace_id and r.span_id}
        found, details = self._store.from_spans(keys)
        facts = {(each.trace_id, each.span_id, each.position): each for each in found}
        return [(r, facts.get((r.trace_id, r.span_id, r.position))) for r in records], details

    def _why_none(self, selection: Selection) -> str:
        reader = self._reader
        if not (newest := self.latest(Selection(), 1)):
            return ""
        for key, values in parse_conditions(selection.where).items():
            if why := self._why_no_key(key):
                return why
            if not self.latest(Selection([f"{key}={value}" for value in values]), 1):
                known = [
                    value for like in reader.keys_like(key) for value in reader.values(like, 11)
                ]
                others = f". Its values are {listed(known)}" if known else ""
                return f"no stored turn has {key}={' or '.join(sorted(values))}{others}"
        if not (newest := self.latest(replace(selection, since_ms=-np.inf, until_ms=np.inf), 1)):
            return "no stored turn has all of these labels at once"
        which = "such turn" if selection.where else "turn"
        if when := utc_text(float(np.nan_to_num(newest["time"][0]))):
            return f"no {which} is in this time. The latest is from {when[:16]} UTC"
        return "the stored turns have no time of day"

    def _why_no_key(self, key: str) -> str | None:
        if self._reader.keys_like(key) or field_named(key) in FIELDS:
            return None
        keys = [*self._reader.keys()[:30], "conversation_id", "status"]
        return f"no turn has the label {key!r}{suggest(key, keys)}"
