"""Each turn's figures and labels, stored by column, so that a page reads a million turns quickly.

A block holds one column for 4,096 turns, by their ids. A block that is absent is all unknown.
"""

import json
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from otelvoice._model.record import Record
from otelvoice._support.cancelling import stop_if_abandoned
from otelvoice.analysis._turns.labels import label
from otelvoice.analysis._turns.table import COLUMNS, Indices, row_of

SCHEMA = """
CREATE TABLE blocks (block INTEGER PRIMARY KEY, first REAL, last REAL);
CREATE TABLE columns (block INTEGER, name TEXT, data BLOB, PRIMARY KEY (block, name));
CREATE TABLE keys (key TEXT PRIMARY KEY, distinct_values INTEGER, turns INTEGER);
CREATE TABLE labels (
    id INTEGER PRIMARY KEY, key TEXT, value TEXT, turns INTEGER, UNIQUE (key, value)
);
"""
AMONG = "IN (SELECT value FROM json_each(?))"
BLOCK = 4_096
LABEL = "label:"
MOST_KEYS = 200  # that get a column. A filter on any other reads records.

BLOCKS_AT_ONCE = 256
_LABELS_REMEMBERED = 20_000
_EMPTY = {True: np.zeros(BLOCK, np.uint32), False: np.full(BLOCK, np.nan)}  # by whether a label

_Row = tuple[bytes, float, float, dict[str, int]]


class ColumnWriter:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._run = database.execute
        self.forget()

    def forget(self) -> None:
        """After a failed transaction, what is remembered may not be in the database."""
        self._pending: dict[int, dict[int, _Row | None]] = defaultdict(dict)
        self._numbers: dict[tuple[str, str], int] = {}
        self._keys: set[str] | None = None

    def put(self, id: int, record: Record, open_until: float) -> None:
        # Turns at the same time are put in the order of their span ids, as a command puts them.
        span = int.from_bytes((record.span_id or "").encode(errors="replace")[:6].ljust(6), "big")
        pairs = ((key, label(record, key)) for key, v in record.attributes.items() if v is not None)
        labels = {key: n for key, value in pairs if (n := self._number(key, value or ""))}
        row = row_of(record), open_until, span if record.time else 0, labels
        self._pending[id // BLOCK][id % BLOCK] = row

    def remove(self, id: int) -> None:
        self._pending[id // BLOCK][id % BLOCK] = None

    def flush(self) -> None:
        uses: Counter[int] = Counter()
        for block, rows in self._pending.items():
            self._write(block, rows, uses)
        self._pending.clear()
        for number, change in uses.items():
            if number:
                self._count(number, change)

    def _number(self, key: str, value: str) -> int:
        """0 for a key that has no column."""
        if (number := self._numbers.get((key, value))) is None:
            if self._keys is None:
                self._keys = {key for (key,) in self._run("SELECT key FROM keys")}
            pair = storable(key), storable(value)
            if pair[0] not in self._keys:
                if len(self._keys) >= MOST_KEYS:
                    return 0
                self._keys.add(pair[0])
                self._run("INSERT INTO keys VALUES (?, 0, 0)", pair[:1])
            if found := self._run(
                "SELECT id FROM labels WHERE (key, value) = (?, ?)", pair
            ).fetchone():
                number = found[0]
            else:
                number = self._run("INSERT INTO labels VALUES (NULL, ?, ?, 0)", pair).lastrowid or 0
                self._run(
                    "UPDATE keys SET distinct_values = distinct_values + 1 WHERE key = ?", pair[:1]
                )
            if len(self._numbers) >= _LABELS_REMEMBERED:
                self._numbers.clear()
            self._numbers[key, value] = number
        return number

    def _write(self, block: int, rows: dict[int, _Row | None], uses: Counter[int]) -> None:
        stored = dict(self._run("SELECT name, data FROM columns WHERE block = ?", (block,)))
        places = np.array([place for place, row in rows.items() if row], np.intp)
        kept = list(filter(None, rows.values()))
        figures = np.frombuffer(b"".join(row[0] for row in kept)).reshape(-1, len(COLUMNS))
        news = dict(zip(COLUMNS, figures.T, strict=True))
        news |= {
            name: np.array([row[n] for row in kept]) for n, name in ((1, "open_until"), (2, "span"))
        }
        for key in {key for row in kept for key in row[3]}:
            news[LABEL + storable(key)] = np.array([row[3].get(key, 0) for row in kept])
        touched, times = np.array(list(rows)), _EMPTY[False]
        for name in stored.keys() | news.keys():
            empty = _EMPTY[is_label := name.startswith(LABEL)]
            data = stored.get(name) or empty.tobytes()
            column = np.frombuffer(data, empty.dtype).copy()
            if is_label:
                uses.subtract(column[touched].tolist())
            column[touched] = empty[0]
            column[places] = news.get(name, empty[0])
            if is_label:
                uses.update(column[touched].tolist())
            if (changed := column.tobytes()) != data:
                self._store(block, name, changed, is_empty=changed == empty.tobytes())
            times = column if name == "time" else times
        ends = float(np.fmin.reduce(times)), float(np.fmax.reduce(times))
        self._run("REPLACE INTO blocks VALUES (?, ?, ?)", (block, *ends))
        if not kept and not self._run("SELECT 1 FROM columns WHERE block = ?", (block,)).fetchone():
            self._run("DELETE FROM blocks WHERE block = ?", (block,))

    def _store(self, block: int, name: str, data: bytes, *, is_empty: bool) -> None:
        if is_empty:
            self._run("DELETE FROM columns WHERE (block, name) = (?, ?)", (block, name))
        else:  # an update, unlike a replacement, writes only the pages that differ
            upsert = "ON CONFLICT (block, name) DO UPDATE SET data = excluded.data"
            self._run(f"INSERT INTO columns VALUES (?, ?, ?) {upsert}", (block, name, data))

    def _count(self, number: int, change: int) -> None:
        """A value that no turn has is deleted, as it may name a caller whose spans are gone."""
        if not change:
            return
        key, turns = self._run("SELECT key, turns FROM labels WHERE id = ?", (number,)).fetchone()
        if is_gone := turns + change <= 0:
            self._run("DELETE FROM labels WHERE id = ?", (number,))
            self._numbers.clear()
        else:
            self._run("UPDATE labels SET turns = turns + ? WHERE id = ?", (change, number))
        counts = "turns = turns + ?, distinct_values = distinct_values - ?"
        self._run(f"UPDATE keys SET {counts} WHERE key = ?", (change, is_gone, key))
        if is_gone:
            self._run("DELETE FROM keys WHERE distinct_values = 0")
            self._keys = None


def storable(text: str) -> str:
    """SQLite takes no lone surrogate."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def whole_blocks(database: sqlite3.Connection, name: str, blocks: Sequence[int]) -> NDArray[Any]:
    stop_if_abandoned()
    query = f"SELECT block, data FROM columns WHERE block {AMONG} AND name = ?"
    found = dict(database.execute(query, (json.dumps(blocks), name)))
    empty = _EMPTY[name.startswith(LABEL)]
    return np.frombuffer(b"".join([found.get(block, empty.data) for block in blocks]), empty.dtype)


def in_chunks(blocks: Sequence[int]) -> Iterator[Sequence[int]]:
    for start in range(0, len(blocks), BLOCKS_AT_ONCE):
        yield blocks[start : start + BLOCKS_AT_ONCE]


class ColumnReader:
    """The columns of some turns, each read when it is first wanted. `ids` must be in order."""

    def __init__(self, database: sqlite3.Connection, ids: Indices) -> None:
        self._database = database
        self._read: dict[str, NDArray[Any]] = {}
        is_first = np.diff(ids // BLOCK, prepend=-1) > 0
        self._blocks = (ids[is_first] // BLOCK).tolist()
        places = (np.cumsum(is_first) - 1) % BLOCKS_AT_ONCE * BLOCK + ids % BLOCK
        self._places = np.split(places, np.flatnonzero(is_first)[BLOCKS_AT_ONCE::BLOCKS_AT_ONCE])

    def __call__(self, name: str) -> NDArray[Any]:
        if name not in self._read:
            chunks = zip(in_chunks(self._blocks), self._places, strict=False)
            parts = [whole_blocks(self._database, name, blocks)[at] for blocks, at in chunks]
            whole = (
                parts[0]
                if len(parts) == 1
                else np.concatenate([_EMPTY[name.startswith(LABEL)][:0], *parts])
            )
            self._read[name] = whole
        return self._read[name]
