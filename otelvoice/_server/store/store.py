"""The store as the web process sees it: it appends spans, and reads what has been indexed."""

import ctypes
import multiprocessing
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager, suppress

from otelvoice._assembly.assembler import Assembler
from otelvoice._frameworks import dialects
from otelvoice._model.turn import TurnFacts
from otelvoice._server.refusal import Refused
from otelvoice._server.settings import Settings
from otelvoice._server.store.background import Positions, index_until_closed
from otelvoice._server.store.folder import Folder
from otelvoice._server.store.importing import Imported, import_turns
from otelvoice._server.store.index import Index, group_number, prepare
from otelvoice._server.store.indexer import Indexer
from otelvoice._server.store.log import Appender, Encoding
from otelvoice._server.store.metrics import Metrics
from otelvoice._support.cancelling import stop_if_abandoned
from otelvoice._support.progress import Progress
from otelvoice._support.version import VERSION
from otelvoice.analysis._sources.query import Query
from otelvoice.analysis._turns.table import COLUMNS
from otelvoice.exporters._perfetto.details import Details

MOST_BEHIND_BYTES = 64 * 2**20
_INDEX_RULES = 5  # raise this when the same spans give other records, to rebuild every index
_LONGEST_FILE_S = 3_600
_METRICS_TIMEOUT_S = 3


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
        self._lock = threading.Lock()
        self._pipe_lock = threading.Lock()
        self._metrics, self._has_asked = b"", False
        self.last_received: float | None = None
        self.fault: str | None = None
        self.has_imported = False

    def take_in(self, query: Query) -> Imported:
        """Before `start`. It returns once the turns are in the index, and they add to no metric."""
        with self._folder.lock("indexer"):
            never = [2**62] * len(Encoding)
            with closing(Indexer(self._folder, self._mapped, Metrics(None), never)) as indexer:
                self._index_everything(indexer)
                with self.reading() as index:
                    groups_of, append = indexer.groups_that_may_hold, self._append_to_log
                    imported = import_turns(query, index, groups_of, append, self._folder)
                self._index_everything(indexer)
        self.has_imported = True
        return imported

    def _append_to_log(self, message: bytes, encoding: Encoding) -> int:
        return self._appenders[encoding].append(message)

    def _index_everything(self, indexer: Indexer) -> None:
        ends, before = [appender.end for appender in self._appenders], sum(indexer.positions)
        with Progress("indexing", sum(ends) - before) as progress:
            while indexer.step(ends):
                progress.reach(sum(indexer.positions) - before)

    def start(self) -> None:
        ends = [appender.end for appender in self._appenders]
        with self.reading() as index:
            indexed = index.positions()
        self._context = multiprocessing.get_context("spawn")
        written, done = (self._context.RawArray(ctypes.c_longlong, at) for at in (ends, indexed))
        worked_at = self._context.RawValue(ctypes.c_double, time.monotonic())
        self._positions = Positions(written, done, worked_at)
        self._written_before = sum(ends)
        self._start_indexer()

    def _start_indexer(self) -> None:
        self._pipe, theirs = self._context.Pipe()
        self._has_asked = False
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

    @property
    def stalled_s(self) -> float:
        """For how long the indexer has got nothing done, not even to find that nothing is new."""
        return time.monotonic() - self._positions.worked_at.value

    def append(self, message: bytes, encoding: Encoding) -> None:
        # Count only what came since the start: an index being rebuilt is no reason to refuse.
        received = sum(self._positions.written) - self._written_before
        if min(self.behind_bytes, received) > MOST_BEHIND_BYTES:
            raise Refused(429, "spans are coming faster than they can be indexed")
        try:
            with self._lock:
                self._positions.written[encoding] = self._append_to_log(message, encoding)
        except OSError as error:
            self.fault = f"cannot store spans: {error.strerror}"
            raise Refused(503, self.fault) from None
        self.fault, self.last_received = None, time.time()

    def catch_up(self, timeout_s: float) -> bool:
        """Wait until all that is stored by now is in the index."""
        wanted, deadline = list(self._positions.written), time.monotonic() + timeout_s
        while any(at < end for at, end in zip(self._positions.indexed, wanted, strict=True)):
            stop_if_abandoned()
            if time.monotonic() > deadline:
                return False
            time.sleep(0.01)
        return True

    def metrics(self) -> bytes:
        """The last that the indexer gave, if it does not answer: the alerts must still get ours."""
        with self._pipe_lock, suppress(EOFError, OSError):
            if self._has_asked and self._pipe.poll():  # a late answer
                self._metrics, self._has_asked = self._pipe.recv_bytes(), False
            if not self._has_asked:
                self._pipe.send_bytes(b"?")
                self._has_asked = True
            if self._pipe.poll(_METRICS_TIMEOUT_S):
                self._metrics, self._has_asked = self._pipe.recv_bytes(), False
        return self._metrics

    @contextmanager
    def reading(self) -> Iterator[Index]:
        with closing(Index(self._folder.index)) as index, index.transaction():
            yield index

    def from_spans(self, keys: Collection[tuple[str, str]]) -> tuple[list[TurnFacts], Details]:
        """The turns with these trace and span ids, and the other spans that came with theirs."""
        assembler, details = Assembler(dialects(self._mapped)), Details()
        groups = {group for key in keys for group in assembler.keys_of_turn(*key)}
        traces = {trace_id for trace_id, _ in keys}
        with self.reading() as index:
            batches = {batch for _, batch in index.sources(map(group_number, groups))}
        for batch in sorted(batches):
            stop_if_abandoned()
            for span in self._folder.spans_of(batch, traces):
                own = assembler.keys_of(span)
                for key in groups.intersection(own):
                    assembler.add_to(key, span)
                if not own:
                    details.add(span)
        return list(assembler.turns()), details
