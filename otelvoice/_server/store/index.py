"""The SQLite index: each turn's record, and which stored requests hold each group's spans."""

import json
import sqlite3
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from hashlib import blake2b
from pathlib import Path
from typing import Any, NamedTuple

from otelvoice._model.metrics import Counted
from otelvoice._model.record import Record
from otelvoice._server.store.columns import AMONG, SCHEMA, ColumnWriter, storable
from otelvoice._server.store.log import Encoding
from otelvoice._server.store.reader import Reader
from otelvoice._support.cancelling import is_abandoned
from otelvoice._support.encoding import encode_json
from otelvoice.analysis._turns.search import plain, searchable

_SCHEMA = """
CREATE TABLE about (recipe TEXT);
CREATE TABLE positions (encoding INTEGER PRIMARY KEY, position INTEGER);
-- A part is a stored request or, if negative, a turn's id. One table holds both because each group
-- then costs one page to write, and not two.
CREATE TABLE parts (grp INTEGER, part INTEGER, PRIMARY KEY (grp, part)) WITHOUT ROWID;
CREATE TABLE turns (
    id INTEGER PRIMARY KEY, span TEXT, position INTEGER, counted INTEGER, record BLOB
);
-- What a search reads, apart from the records so that there is little of it.
CREATE TABLE words (id INTEGER PRIMARY KEY, text TEXT, ids TEXT);
"""
_CACHE_KIB = 48 * 1024
_STEPS_BETWEEN_CHECKS = 1_000_000  # of SQLite's, for a request that was abandoned


class Stored(NamedTuple):
    id: int
    span: str
    position: int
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
        database.executescript(
            f"PRAGMA page_size = 8192; PRAGMA journal_mode = WAL; {_SCHEMA} {SCHEMA}"
        )
        database.execute("INSERT INTO about VALUES (?)", (made_with,))


class Index:
    """A connection to the index."""

    def __init__(self, path: Path) -> None:
        self._database = sqlite3.connect(path, timeout=30, isolation_level=None)
        self._run = self._database.execute
        self._columns = ColumnWriter(self._database)
        self._run("PRAGMA synchronous = NORMAL")  # after a power cut, the log is indexed again
        self._run(f"PRAGMA cache_size = -{_CACHE_KIB}")
        self._run("PRAGMA wal_autocheckpoint = 12500")

    def close(self) -> None:
        self._database.close()

    @contextmanager
    def transaction(self) -> Iterator["Index"]:
        self._run("BEGIN")
        try:
            with self._database:
                yield self
                self._columns.flush()
        except BaseException:
            self._columns.forget()
            raise

    def positions(self) -> list[int]:
        found = dict(self._run("SELECT encoding, position FROM positions").fetchall())
        return [found.get(encoding, 0) for encoding in Encoding]

    def advance(self, positions: Sequence[int]) -> None:
        self._database.executemany("REPLACE INTO positions VALUES (?, ?)", enumerate(positions))

    def add_sources(self, sources: Iterable[tuple[int, int]]) -> None:
        self._database.executemany("INSERT OR IGNORE INTO parts VALUES (?, ?)", sources)

    def sources(self, groups: Iterable[int]) -> list[tuple[int, int]]:
        """Pairs of a group and a batch."""
        return self._among(f"SELECT grp, part FROM parts WHERE grp {AMONG} AND part >= 0", groups)

    def remove_sources(self, before: Sequence[int]) -> list[int]:
        """Forgets the requests before these positions in each log, and returns their groups."""
        count, limits = len(Encoding), " ".join(f"WHEN {int(each)} THEN ?" for each in Encoding)
        gone = f"FROM parts WHERE part >= 0 AND part / {count} < CASE part % {count} {limits} END"
        groups = [group for (group,) in self._run(f"SELECT DISTINCT grp {gone}", before)]
        self._run(f"DELETE {gone}", before)
        return groups

    def turns_of(self, group: int) -> list[Stored]:
        columns = "id, span, position, counted, record"
        found = self._run(
            f"SELECT {columns} FROM parts JOIN turns ON id = -part WHERE grp = ?", (group,)
        )
        return [Stored(*row) for row in found]

    def is_empty(self) -> bool:
        return self._run("SELECT 1 FROM turns LIMIT 1").fetchone() is None

    def put_turn(
        self, group: int, record: Record, counted: Counted, open_until: float, old: Stored | None
    ) -> None:
        """A revised turn keeps its id, and so its place in the columns."""
        row = (
            old and old.id,
            record.span_id or "",
            record.position,
            int(counted),
            encode_json(record),
        )
        id = self._run("REPLACE INTO turns VALUES (?, ?, ?, ?, ?)", row).lastrowid or 0
        if not old:
            self._run("INSERT INTO parts VALUES (?, -?)", (group, id))
        if not old or old.record != row[-1]:
            ids = plain(f"{record.trace_id or ''} {record.span_id or ''}")
            words = id, storable(searchable(record)), storable(f" {ids} ")
            self._run("REPLACE INTO words VALUES (?, ?, ?)", words)
        self._columns.put(id, record, open_until)

    def remove_turn(self, group: int, turn: Stored) -> None:
        self._run("DELETE FROM parts WHERE (grp, part) = (?, -?)", (group, turn.id))
        for table in ("turns", "words"):
            self._run(f"DELETE FROM {table} WHERE id = ?", (turn.id,))
        self._columns.remove(turn.id)

    def reader(self, *, settled: bool) -> Reader:
        self._run("PRAGMA cache_size = -1024")  # most pages are read once
        self._database.set_progress_handler(is_abandoned, _STEPS_BETWEEN_CHECKS)
        return Reader(self._database, settled=settled)

    def _among(self, query: str, numbers: Iterable[int]) -> list[Any]:
        return self._run(query, (json.dumps(list(numbers)),)).fetchall()
