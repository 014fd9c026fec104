"""The SQLite index: each turn's record, and which stored requests hold each group's spans."""

import json
import sqlite3
import time
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from hashlib import blake2b
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from otelvoice._model.metrics import Counted
from otelvoice._model.record import Record
from otelvoice._server.store.log import Encoding
from otelvoice._support.encoding import encode_json
from otelvoice.analysis._turns.selection import Selection
from otelvoice.analysis._turns.table import Turn, TurnTable, row_of

_SCHEMA = """
CREATE TABLE about (recipe TEXT);
CREATE TABLE positions (encoding INTEGER PRIMARY KEY, position INTEGER);
-- A part is a stored request or, if negative, a turn's id. One table holds both because each group
-- then costs one page to write, and not two.
CREATE TABLE parts (grp INTEGER, part INTEGER, PRIMARY KEY (grp, part)) WITHOUT ROWID;
CREATE TABLE turns (
    id INTEGER PRIMARY KEY, span TEXT, position INTEGER, time REAL, counted INTEGER, record BLOB
);
-- Each turn's figures, in time order, so that a report need not read the records.
CREATE TABLE numbers (
    time REAL, span TEXT, id INTEGER, open_until REAL, row BLOB, PRIMARY KEY (time, span, id)
) WITHOUT ROWID;
"""
_AMONG = "IN (SELECT value FROM json_each(?))"
_CACHE_KIB = 48 * 1024

_decode_record = msgspec.json.Decoder(Record).decode


class Stored(NamedTuple):
    id: int
    span: str
    position: int
    time: float
    counted: Counted
    record: bytes


def group_number(key: Hashable) -> int:
    return int.from_bytes(blake2b(ascii(key).encode(), digest_size=8).digest(), "big", signed=True)


def prepare(path: Path, made_with: str) -> None:
    """Makes an empty index, unless a sound one exists that was made with the same rules."""
    with suppress(sqlite3.DatabaseError), closing(sqlite3.connect(path)) as database:
        if database.execute("SELECT recipe FROM about").fetchone() == (made_with,):
            return
    for file in path.parent.glob(f"{path.name}*"):
        file.unlink()
    path.touch(0o600)
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript(f"PRAGMA journal_mode = WAL; {_SCHEMA}")
        database.execute("INSERT INTO about VALUES (?)", (made_with,))


class Index:
    """A connection to the index."""

    def __init__(self, path: Path) -> None:
        self._database = sqlite3.connect(path, timeout=30, isolation_level=None)
        self._run = self._database.execute
        self._run("PRAGMA synchronous = NORMAL")  # after a power cut, the log is indexed again
        self._run(f"PRAGMA cache_size = -{_CACHE_KIB}")
        self._run("PRAGMA wal_autocheckpoint = 25000")

    def close(self) -> None:
        self._database.close()

    @contextmanager
    def transaction(self) -> Iterator["Index"]:
        self._run("BEGIN")
        with self._database:
            yield self

    def positions(self) -> list[int]:
        found = dict(self._run("SELECT encoding, position FROM positions").fetchall())
        return [found.get(encoding, 0) for encoding in Encoding]

    def advance(self, positions: Sequence[int]) -> None:
        self._database.executemany("REPLACE INTO positions VALUES (?, ?)", enumerate(positions))

    def add_sources(self, sources: Iterable[tuple[int, int]]) -> None:
        self._database.executemany("INSERT OR IGNORE INTO parts VALUES (?, ?)", sources)

    def sources(self, groups: Iterable[int]) -> list[tuple[int, int]]:
        """Pairs of a group and a batch."""
        return self._among(f"SELECT grp, part FROM parts WHERE grp {_AMONG} AND part >= 0", groups)

    def remove_sources(self, before: Sequence[int]) -> list[int]:
        """Forgets the requests before these positions in each log, and returns their groups."""
        gone = "FROM parts WHERE part >= 0 AND part / 2 < CASE part % 2 WHEN 0 THEN ? ELSE ? END"
        groups = [group for (group,) in self._run(f"SELECT DISTINCT grp {gone}", before)]
        self._run(f"DELETE {gone}", before)
        return groups

    def turns_of(self, group: int) -> list[Stored]:
        columns = "id, span, position, time, counted, record"
        found = self._run(
            f"SELECT {columns} FROM parts JOIN turns ON id = -part WHERE grp = ?", (group,)
        )
        return [Stored(*row) for row in found]

    def add_turn(self, group: int, record: Record, counted: Counted, open_until: float) -> None:
        span, when = record.span_id or "", record.time or 0
        row = span, record.position, when, int(counted), encode_json(record)
        id = self._run("INSERT INTO turns VALUES (NULL, ?, ?, ?, ?, ?)", row).lastrowid
        self._run("INSERT INTO parts VALUES (?, -?)", (group, id))
        self._run(
            "INSERT INTO numbers VALUES (?, ?, ?, ?, ?)",
            (when, span, id, open_until, row_of(record)),
        )

    def remove_turn(self, group: int, turn: Stored) -> None:
        self._run("DELETE FROM parts WHERE (grp, part) = (?, -?)", (group, turn.id))
        self._run("DELETE FROM turns WHERE id = ?", (turn.id,))
        self._run(
            "DELETE FROM numbers WHERE (time, span, id) = (?, ?, ?)",
            (turn.time, turn.span, turn.id),
        )

    def window(
        self, selection: Selection, most: int, *, settled: bool = False
    ) -> tuple[TurnTable, bool]:
        """The latest `most` turns in the selection's time, and whether there are more."""
        cursor = self._run(
            "SELECT id, row FROM numbers WHERE time >= ? AND time < ? AND open_until <= ? "
            "ORDER BY time DESC, span DESC, id DESC LIMIT ?",
            (selection.since_ms, selection.until_ms, time.time() if settled else 1e99, most + 1),
        )
        ids: list[int] = []
        numbers = bytearray()
        while block := cursor.fetchmany(4_096):
            block_ids, rows = zip(*block, strict=True)
            ids += block_ids
            numbers += b"".join(rows)

        def fetch(rows: list[int]) -> list[Turn]:
            wanted = [ids[row] for row in rows]
            found = dict(self._among(f"SELECT id, record FROM turns WHERE id {_AMONG}", wanted))
            return [(_decode_record(found[id]), None) for id in wanted]

        newest_first = TurnTable.of_rows(numbers, fetch).take(slice(most))
        return newest_first.take(slice(None, None, -1)), len(ids) > most

    def _among(self, query: str, numbers: Iterable[int]) -> list[Any]:
        return self._run(query, (json.dumps(list(numbers)),)).fetchall()
