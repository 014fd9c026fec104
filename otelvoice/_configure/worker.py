"""A queue in front of exporters. Unlike the SDK's, it counts its losses and is safe in signals."""

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult
from opentelemetry.trace import TracerProvider

from otelvoice._configure.compat import suppress_instrumentation
from otelvoice._configure.duplicates import app_exports_to
from otelvoice._configure.spans import with_totals
from otelvoice._support.losses import count_dropped, warn_once
from otelvoice._support.pacing import give_way, paced
from otelvoice._tracing.totals import LateTotals
from otelvoice.exporters._base import LinesExporter, write_everything

MAX_QUEUED = 65_536
_BATCH = 512
_INTERVAL_S = 0.25

# A span, the provider that made it, and the totals that it has yet to be given.
Queued = tuple[ReadableSpan, TracerProvider, LateTotals | None]


class Worker:
    """An export thread. `lost` is its key in `dropped()`; file exporters count for themselves."""

    def __init__(self, exporters: Sequence[SpanExporter], lost: str, *, remote: bool) -> None:
        self.remote = remote
        self._exporters = exporters
        self._lost = lost
        self._stopped: threading.Event | None = None  # once a stop has been asked for
        self.delivered_at = 0.0
        self.start()

    def start(self) -> None:
        """Start with an empty queue. A forked child calls this too, as it inherits no thread."""
        self._spans: deque[Queued] = deque()
        self._sending = 0
        self._jobs: SimpleQueue[tuple[Callable[[], None], threading.Event]] = SimpleQueue()
        if self._stopped:
            self._stopped = threading.Event()
            self._stopped.set()
        else:
            threading.Thread(target=self._run, name="otelvoice-export", daemon=True).start()

    def put(self, span: Queued) -> None:
        if self._stopped:
            self._lose(1, "they ended after export had stopped")
        elif len(self._spans) < MAX_QUEUED:
            self._spans.append(span)
        else:
            self._lose(1, "the export queue is full")

    def flush(self) -> threading.Event:
        if self._stopped:
            return self._stopped
        done = threading.Event()
        self._jobs.put((self._flush, done))
        return done

    def stop(
        self, *, keep_lines: bool = False, then: Callable[[], None] | None = None
    ) -> threading.Event:
        """With `keep_lines`, the `.jsonl` files are written out but stay open for later spans."""
        if self._stopped:
            return self._stopped
        done = threading.Event()
        request = (lambda: self._shut_down(keep_lines, then)), done
        self._stopped = None if keep_lines else done
        self._jobs.put(request)
        return done

    def give_up(self) -> None:
        unsent = len(self._spans) + self._sending
        self._spans.clear()
        self._sending = 0
        self._lose(unsent, "export did not finish in time")

    def _lose(self, count: int, why: str) -> None:
        if count:
            count_dropped(self._lost, count)
            warn_once(self._lost, f"spans were lost because {why}. otelvoice.dropped() counts them")

    def _run(self) -> None:
        suppress_instrumentation()
        while True:
            try:
                job, done = self._jobs.get(timeout=_INTERVAL_S)
            except Empty:
                give_way(len(self._spans) < _BATCH)
                self._drain()
                continue
            give_way(False)
            self._drain()
            job()
            done.set()
            if done is self._stopped:
                return

    def _flush(self) -> None:
        for exporter in self._exporters:
            with suppress(Exception):
                exporter.force_flush()

    def _shut_down(self, keep_lines: bool, then: Callable[[], None] | None) -> None:
        kept = []
        for exporter in self._exporters:
            with suppress(Exception):
                if keep_lines and isinstance(exporter, LinesExporter):
                    kept.append(exporter)
                    write_everything(exporter)
                else:
                    exporter.shutdown()
        self._exporters = kept
        if then:
            then()

    def _drain(self) -> None:
        """Export only what is queued now, or a busy app could keep a flush going for ever."""
        for _ in range(0, len(self._spans), _BATCH):
            taken: list[Queued] = []
            with suppress(IndexError):
                while len(taken) < _BATCH:
                    taken.append(self._spans.popleft())
            self._sending = len(taken)
            batch = [
                (with_totals(span, late) if late else span, provider)
                for span, provider, late in paced(taken)
            ]
            delivered = [self._send(exporter, batch) for exporter in self._exporters if batch]
            if all(delivered):
                self.delivered_at = time.monotonic()
            elif self.remote:
                self._lose(self._sending, "an export failed")
            self._sending = 0

    @staticmethod
    def _send(exporter: SpanExporter, batch: list[tuple[ReadableSpan, TracerProvider]]) -> bool:
        try:
            providers = {provider for _, provider in batch}
            exported = {provider for provider in providers if app_exports_to(exporter, provider)}
            spans = [span for span, provider in batch if provider not in exported]
            return not spans or exporter.export(spans) is not SpanExportResult.FAILURE
        except Exception as error:
            warn_once(type(exporter), f"{type(exporter).__name__} failed: {error!r}")
            return False
