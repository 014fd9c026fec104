"""The store as the web process sees it: it appends spans, and reads what has been indexed."""

import ctypes
import multiprocessing
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

from otelvoice._assembly.assembler import Assembler
from otelvoice._frameworks import dialects
from otelvoice._model.build import build_record
from otelvoice._server.refusal import Refused
from otelvoice._server.settings import Settings
from otelvoice._server.store.background import Positions, index_until_closed
from otelvoice._server.store.folder import Folder
from otelvoice._server.store.index import Index, group_number, prepare
from otelvoice._server.store.indexer import restore
from otelvoice._server.store.log import Appender, Encoding
from otelvoice._support.version import VERSION
from otelvoice.analysis._turns.table import COLUMNS, Turn
from otelvoice.exporters._perfetto.details import Details

MOST_BEHIND_BYTES = 64 * 2**20
_INDEX_RULES = 4  # raise this when the same spans give other records, to rebuild every index
_LONGEST_FILE_S = 3_600


class Store:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._folder = settings, Folder(settings.data)
        self._mapped = settings.dialect()
        self._claim = self._folder.claim()
        self._appenders = [Appender(log) for log in self._folder.logs]
        ends = [appender.end for appender in self._appenders]
        made_with = repr(
            (_INDEX_RULES, VERSION, COLUMNS, settings.map and settings.map.read_bytes())
        )
        with self._folder.lock("indexer"):
            prepare(self._folder.index, made_with)
            with self.reading() as index:
                indexed = index.positions()
            if any(at > end for at, end in zip(indexed, ends, strict=True)):  # spans were deleted
                prepare(self._folder.index, "")
                prepare(self._folder.index, made_with)
                indexed = [0] * len(ends)
        self._context = multiprocessing.get_context("spawn")
        self._positions = Positions(
            *(self._context.RawArray(ctypes.c_longlong, at) for at in (ends, indexed))
        )
        self._written_before = sum(ends)
        self._lock = threading.Lock()
        self._pipe_lock = threading.Lock()
        self.last_received: float | None = None
        self.fault: str | None = None
        self._start_indexer()

    def _start_indexer(self) -> None:
        self._pipe, theirs = self._context.Pipe()
        arguments = self._settings, self._positions, list(self._positions.written), theirs
        self._indexer = self._context.Process(
            target=index_until_closed, args=arguments, daemon=True
        )
        self._indexer.start()
        theirs.close()

    def close(self) -> None:
        self._pipe.close()
        self._indexer.join(5)
        self._claim.close()

    def maintain(self) -> None:
        """Starts new files for retention, and restarts a dead indexer. Call it every second."""
        if self._settings.retention_s or self._settings.max_bytes:
            longest = min((self._settings.retention_s or float("inf")) / 10, _LONGEST_FILE_S)
            for appender in self._appenders:
                appender.roll_if_older(longest)
        if not self._indexer.is_alive():
            with self._pipe_lock:
                self._start_indexer()

    @property
    def behind_bytes(self) -> int:
        return int(sum(self._positions.written) - sum(self._positions.indexed))

    def append(self, message: bytes, encoding: Encoding) -> None:
        # Count only what came since the start: an index being rebuilt is no reason to refuse.
        received = sum(self._positions.written) - self._written_before
        if min(self.behind_bytes, received) > MOST_BEHIND_BYTES:
            raise Refused(429, "spans are coming faster than they can be indexed")
        try:
            with self._lock:
                self._positions.written[encoding] = self._appenders[encoding].append(message)
        except OSError as error:
            self.fault = f"cannot store spans: {error.strerror}"
            raise Refused(503, self.fault) from None
        self.fault, self.last_received = None, time.time()

    def catch_up(self, timeout_s: float) -> bool:
        """Wait until all that is stored by now is in the index."""
        wanted, deadline = list(self._positions.written), time.monotonic() + timeout_s
        while any(at < end for at, end in zip(self._positions.indexed, wanted, strict=True)):
            if time.monotonic() > deadline:
                return False
            time.sleep(0.01)
        return True

    def metrics(self) -> bytes:
        try:
            with self._pipe_lock:
                self._pipe.send_bytes(b"?")
                return self._pipe.recv_bytes()
        except (EOFError, OSError):
            raise Refused(503, "the indexer has stopped, and is being started again") from None

    @contextmanager
    def reading(self) -> Iterator[Index]:
        with closing(Index(self._folder.index)) as index, index.transaction():
            yield index

    def turn(self, trace_id: str, span_id: str, position: int) -> tuple[Turn, Details] | None:
        """From its raw spans, with the other spans that came in the same requests."""
        assembler, details = Assembler(dialects(self._mapped)), Details()
        with self.reading() as index:
            sources = index.sources(map(group_number, assembler.keys_of_turn(trace_id, span_id)))
        restore(assembler, self._folder, sources)
        for batch in {batch for _, batch in sources}:
            for span in self._folder.spans_of(batch):
                if span.trace_id == trace_id and not assembler.keys_of(span):
                    details.add(span)
        for turn in assembler.turns():
            if (str(turn.span_id), turn.position) == (span_id, position):
                return (build_record(turn), turn), details
        return None
