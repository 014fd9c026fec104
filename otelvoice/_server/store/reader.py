"""What the pages and routes ask of the index: the turns of a selection, a search or a call."""

import json
import math
import sqlite3
import time
from collections.abc import Callable, Sequence
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from otelvoice._model.record import STATUSES, Record
from otelvoice._server.store.columns import (
    AMONG,
    BLOCK,
    BLOCKS_AT_ONCE,
    LABEL,
    MOST_KEYS,
    ColumnReader,
    in_chunks,
    storable,
    whole_blocks,
)
from otelvoice._support.cancelling import stop_if_abandoned
from otelvoice.analysis._turns import traffic
from otelvoice.analysis._turns.hashes import fingerprint
from otelvoice.analysis._turns.labels import FIELDS, field_named, parse_conditions
from otelvoice.analysis._turns.search import Search, plain
from otelvoice.analysis._turns.selection import Selection
from otelvoice.analysis._turns.table import Floats, Indices, Turn, TurnTable
from otelvoice.analysis._turns.traffic import Traffic

Test = Callable[[Sequence[int]], NDArray[np.bool_]]  # of every turn in some blocks

_EVERY = 2**40
_decode_record = msgspec.json.Decoder(Record).decode


class Reader:
    """Use it, and the tables that it gives, inside one transaction."""

    def __init__(self, database: sqlite3.Connection, *, settled: bool) -> None:
        """With `settled`, a turn whose spans are still coming is left out."""
        self._database, self._run, self._settled = database, database.execute, settled

    def picked(
        self, selection: Selection, most: int, among: Indices | None = None
    ) -> tuple[Traffic, bool]:
        """The latest `most` of the selected turns, and whether there are more."""
        tests, inexact = self._tests(selection)
        tests += [] if among is None else [_is_among(among)]
        blocks = self._blocks(selection)
        ids, times = np.zeros(0, np.intp), np.zeros(0)
        has_more, taken = False, 0
        while taken < len(blocks):
            if has_more and times.min() >= (blocks[taken][1] or 0):
                break  # the other blocks are all older than what has been found
            step = min(max(most // BLOCK + 2, taken), BLOCKS_AT_ONCE)
            chunk = sorted(block for block, _ in blocks[taken : taken + step])
            found, found_times = self._passing(chunk, selection, tests)
            if inexact:
                found = np.sort(found[Selection(inexact).matching(self.table(found)).rows])
                found_times = ColumnReader(self._database, found)("time")
            ids, times = (
                np.concatenate([ids, found]),
                np.concatenate([times, np.nan_to_num(found_times)]),
            )
            taken += step
            if len(ids) > most:
                latest = np.argsort(times, kind="stable")[-most:]
                ids, times, has_more = ids[latest], times[latest], True
        return self.traffic(np.sort(ids, kind="stable")), has_more

    def in_calls(self, call_ids: Floats, near: Selection) -> TurnTable:
        """Every turn, within this time, of the calls with these fingerprints."""

        wanted = np.unique(call_ids)

        def test(blocks: Sequence[int]) -> NDArray[np.bool_]:
            column = whole_blocks(self._database, "call_id", blocks)
            # A call's turns mostly come in runs, so only the first of each run is looked up.
            is_new = np.diff(column, prepend=-1) != 0
            firsts = column[is_new]
            is_wanted = (
                wanted[np.minimum(np.searchsorted(wanted, firsts), len(wanted) - 1)] == firsts
            )
            passes: NDArray[np.bool_] = is_wanted[np.cumsum(is_new) - 1]
            return passes

        blocks = sorted(block for block, _ in self._blocks(near))
        parts = [self._passing(chunk, near, [test])[0] for chunk in in_chunks(blocks)]
        return self.table(np.concatenate([np.zeros(0, np.intp), *parts]))

    def found_by(self, search: Search) -> Indices:
        """The ids of the turns that `Search.among` would find."""
        if (pair := search.as_label) and (
            self.keys_like(pair[0]) or field_named(pair[0]) in FIELDS
        ):
            labelled = self.picked(Selection(["=".join(pair)]), _EVERY)[0]
            if labelled.turns:
                return np.sort(self.ids_of(labelled.turns))
        attempts = [("text", pieces) for pieces in search.attempts()]
        if id := search.as_span_or_trace_id:
            attempts.insert(0, ("ids", [f" {id} "]))
        for column, pieces in attempts:
            if len(ids := self._with_words(column, pieces)):
                return ids
        return np.zeros(0, np.intp)

    def ids_of(self, turns: TurnTable) -> Indices:
        return turns["id"].astype(np.intp)

    def keys(self) -> list[str]:
        return [key for (key,) in self._run("SELECT key FROM keys ORDER BY key")]

    def values(self, key: str, most: int) -> list[str]:
        query = "SELECT value FROM labels WHERE key = ? ORDER BY value LIMIT ?"
        return [value for (value,) in self._run(query, (storable(key), most))]

    def table(self, ids: Indices) -> TurnTable:
        return self.traffic(ids).turns

    def traffic(self, ids: Indices) -> Traffic:
        """In time order. `ids` must be in order."""
        stored = ColumnReader(self._database, ids)

        def fetch(rows: list[int]) -> list[Turn]:
            wanted = ids[rows].tolist()
            query = f"SELECT id, record FROM turns WHERE id {AMONG}"
            found = dict(self._run(query, (json.dumps(wanted),)))
            turns: list[Turn] = []
            for id in wanted:
                stop_if_abandoned()
                turns.append((_decode_record(found[id]), None))
            return turns

        def spell(_: str, numbers: list[int]) -> list[str]:
            query = f"SELECT id, value FROM labels WHERE id {AMONG}"
            values = dict(self._run(query, (json.dumps(numbers),)))
            return [values[number] for number in numbers]

        def column(name: str) -> Floats:
            return ids.astype(np.float64) if name == "id" else stored(name)

        table = TurnTable(column, _time_order(stored), fetch)
        return Traffic(table, self._varied_keys(), lambda key: stored(LABEL + key), spell)

    def _varied_keys(self) -> list[str]:
        """A label that every turn has, with one value, tells no turns apart."""
        query = (
            "SELECT key FROM keys WHERE distinct_values > 1 OR (SELECT count(*) FROM keys) = 1 "
            "OR turns < (SELECT max(turns) FROM keys) ORDER BY turns DESC LIMIT ?"
        )
        return sorted(key for (key,) in self._run(query, (traffic.MOST_KEYS,)))

    def _blocks(self, selection: Selection) -> list[tuple[int, float | None]]:
        """Each that may have turns in the selection's time, with its latest time, newest first."""
        bounds = (selection.since_ms, selection.until_ms) if selection.has_window else ()
        when = "WHERE last >= ? AND first < ?" * selection.has_window
        return self._run(
            f"SELECT block, last FROM blocks {when} ORDER BY last DESC", bounds
        ).fetchall()

    def _passing(
        self, blocks: Sequence[int], selection: Selection, tests: list[Test]
    ) -> tuple[Indices, Floats]:
        """The ids and the times of those turns of the blocks that pass every test."""
        times, open_until = (
            whole_blocks(self._database, n, blocks) for n in ("time", "open_until")
        )
        passes = open_until <= (time.time() if self._settled else math.inf)  # NaN if no turn
        if selection.has_window:
            passes &= (times >= selection.since_ms) & (times < selection.until_ms)
        for test in tests:
            passes &= test(blocks)
        places = np.flatnonzero(passes)
        return np.array(blocks, np.intp)[places // BLOCK] * BLOCK + places % BLOCK, times[places]

    def _tests(self, selection: Selection) -> tuple[list[Test], list[str]]:
        """Also returns the conditions for which the turns' records must be read."""
        tests, inexact = [], []
        for key, values in parse_conditions(selection.where).items():
            test, is_exact = self._test(key, values)
            tests += [test] if test else []
            inexact += [f"{key}={value}" for value in values] * (not is_exact)
        return tests, inexact

    def _test(self, key: str, values: set[str]) -> tuple[Test | None, bool]:
        field, like = field_named(key), self.keys_like(key)
        is_field = field in FIELDS and field != "service"
        if len(like) + is_field > 1 or (not (like or is_field) and len(self.keys()) >= MOST_KEYS):
            return None, False
        if not is_field:
            query = f"SELECT id FROM labels WHERE key = ? AND value {AMONG}"
            wanted = ((like or [""])[0], json.dumps(list(map(storable, values))))
            return self._is_one_of(
                LABEL + wanted[0], [n for (n,) in self._run(query, wanted)]
            ), True
        if field == "status":
            return self._is_one_of(
                field, [n for n, name in enumerate(STATUSES) if name in values]
            ), True
        if field == "conversation_id":
            return self._is_one_of("call", list(map(fingerprint, values))), True
        ids = np.concatenate([self._with_words("text || ids", [plain(value)]) for value in values])
        return _is_among(ids), False

    def _is_one_of(self, name: str, wanted: list[Any]) -> Test:
        return lambda blocks: np.isin(whole_blocks(self._database, name, blocks), wanted)

    def keys_like(self, key: str) -> list[str]:
        return [name for name in self.keys() if name == key or name.lower() == field_named(key)]

    def _with_words(self, column: str, pieces: list[str]) -> Indices:
        # The pieces have no punctuation, so none of it can act as a pattern. One that starts
        # with a space is slow to find, so each is first looked for without that.
        pieces = sorted(pieces, key=len, reverse=True)
        in_order = dict.fromkeys([*(piece.lstrip() for piece in pieces), *pieces])
        patterns = [f"*{storable(piece)}*" for piece in in_order]
        tests = " AND ".join([f"{column} GLOB ?"] * len(patterns))
        (found,) = self._run(
            f"SELECT group_concat(id) FROM words WHERE {tests}", patterns
        ).fetchone()
        return np.sort(np.fromstring(found or "", np.intp, sep=","), kind="stable")


def _is_among(ids: Indices) -> Test:
    def test(blocks: Sequence[int]) -> NDArray[np.bool_]:
        passes = np.zeros((max(blocks) - min(blocks) + 1, BLOCK), np.bool_)
        places = ids - min(blocks) * BLOCK
        passes.ravel()[places[(places >= 0) & (places < passes.size)]] = True
        chosen: NDArray[np.bool_] = passes[np.array(blocks) - min(blocks)]
        return chosen.ravel()

    return test


def _time_order(stored: ColumnReader) -> Indices:
    times = np.nan_to_num(stored("time"))
    order = np.argsort(times, kind="stable")
    is_tie = np.diff(times[order]) == 0
    if is_tie.any():
        places = np.flatnonzero(np.append(is_tie, False) | np.insert(is_tie, 0, False))
        tied = order[places]
        order[places] = tied[np.lexsort((stored("span")[tied], times[tied]))]
    return order
