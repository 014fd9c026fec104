"""A queue in front of exporters. Unlike the SDK's, it counts its losses and is safe in signals."""

import threading
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue

from opentelemetry import context
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

from otelvoice._configure.quick_span import QuickSpan
from otelvoice._support.losses import count_dropped, warn_once
from otelvoice._support.pacing import give_way

MAX_QUEUED = 65_536
_BATCH = 512
_INTERVAL_S = 0.25


class Worker:
    """`lost` names its losses in `dropped()`. File exporters count their own failed writes."""

    def __init__(self, exporters: Sequence[SpanExporter], lost: str, *, remote: bool) -> None:
        self.remote = remote
        self._exporters = exporters
        self._lost = lost
        self.start()

    def start(self) -> None:
        """Also in a forked child, where the thread is gone and the queue is the parent's."""
        self._spans: deque[ReadableSpan | QuickSpan] = deque()
        self._sending = 0
        self._requests: SimpleQueue[tuple[threading.Event, bool]] = SimpleQueue()
        threading.Thread(target=self._run, name="otelvoice-export", daemon=True).start()

    def put(self, span: ReadableSpan | QuickSpan) -> None:
        if len(self._spans) < MAX_QUEUED:
            self._spans.append(span)
        else:
            self._lose(1, "the export queue is full")

    def request_flush(self, *, stop: bool) -> threading.Event:
        done = threading.Event()
        self._requests.put((done, stop))
        return done

    def give_up(self) -> None:
        unsent = len(self._spans) + self._sending
        self._spans.clear()
        self._sending = 0
        self._lose(unsent, "export did not finish in time")

    def _lose(self, count: int, why: str) -> None:
        if count:
            count_dropped(self._lost, count)
            warn_once(self._lost, f"{why}; otelvoice.dropped() counts the {self._lost}")

    def _run(self) -> None:
        # An exporter's own HTTP requests must not be traced.
        context.attach(context.set_value(context._SUPPRESS_INSTRUMENTATION_KEY, True))
        while True:
            try:
                done, stop = self._requests.get(timeout=_INTERVAL_S)
            except Empty:
                give_way(len(self._spans) < _BATCH)
                self._drain()
                continue
            give_way(False)
            self._drain()
            for exporter in self._exporters:
                with suppress(Exception):
                    exporter.shutdown() if stop else exporter.force_flush()
            done.set()
            if stop:
                return

    def _drain(self) -> None:
        """Only what is queued now: an app that never pauses must not hold up a flush."""
        for _ in range(0, len(self._spans), _BATCH):
            batch: list[ReadableSpan] = []
            with suppress(IndexError):
                while len(batch) < _BATCH:
                    span = self._spans.popleft()
                    batch.append(span.readable() if isinstance(span, QuickSpan) else span)
            self._sending = len(batch)
            delivered = [self._send(exporter, batch) for exporter in self._exporters if batch]
            if self.remote and not all(delivered):
                self._lose(self._sending, "an export failed")
            self._sending = 0

    @staticmethod
    def _send(exporter: SpanExporter, batch: list[ReadableSpan]) -> bool:
        try:
            return exporter.export(batch) is not SpanExportResult.FAILURE
        except Exception as error:
            warn_once(type(exporter), f"{type(exporter).__name__} failed: {error!r}")
            return False
