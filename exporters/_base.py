"""What the exporters share: they never raise, and they write turns even if no more spans come."""

import os
import threading
import time
import weakref
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import ClassVar, Literal

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

from otelvoice._support.losses import count_dropped, warn_once
from otelvoice._support.pacing import give_way
from otelvoice._support.process import on_fork
from otelvoice.exporters._files import ROTATE_BYTES, append_lines

DEFAULT_FOLDER = "otelvoice-run"
_PERIOD_S = 0.25

# What to write: the turns that are final; every turn that lacks no span; or everything.
Urgency = Literal["due", "flush", "final"]
DELAYS: dict[Urgency, dict[str, float]] = {  # arguments of `LiveRecords.take`
    "due": {},
    "flush": {"settle_s": 0},
    "final": {"settle_s": 0, "late_span_timeout_s": 0},
}


class BufferingExporter(SpanExporter, ABC):
    def __init__(self) -> None:
        self._closed = False
        self._reset_all()
        _exporters.add(self)

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        self._inbox.extend(spans)
        return SpanExportResult.SUCCESS if self._write_pending("due") else SpanExportResult.FAILURE

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return self._write_pending("flush")

    def shutdown(self) -> None:
        self._write_pending("final", close=True)

    @abstractmethod
    def _reset(self) -> None:
        """Empty any buffers. A forked child does so too, as its parent will write them."""

    @abstractmethod
    def _write(self, spans: list[ReadableSpan], urgency: Urgency) -> bool:
        """Take in `spans` and write what `urgency` calls for. False if anything was dropped."""

    def _has_unwritten(self) -> bool:
        return False

    def _reset_all(self) -> None:
        self._lock = threading.RLock()
        self._inbox: deque[ReadableSpan] = deque()
        self._busy = self._has_timer = False
        self._reset()

    def _write_pending(self, urgency: Urgency, *, close: bool = False) -> bool:
        with self._lock:
            if self._busy:  # the garbage collector ended a span in the middle of a write
                return True
            spans = [self._inbox.popleft() for _ in range(len(self._inbox))]
            if self._closed:
                count_dropped("spans after shutdown", len(spans))
                return not spans
            self._busy, self._closed = True, close
            try:
                return self._write(spans, urgency)
            except Exception as error:
                count_dropped("spans", len(spans))
                warn_once(type(self), f"{type(self).__name__} is missing spans: {error!r}")
                return False
            finally:
                self._busy = False
                self._start_timer()

    def _start_timer(self) -> None:
        if not self._has_timer and self._has_work():
            with suppress(RuntimeError):  # the interpreter is exiting, and shutdown will follow
                threading.Thread(
                    target=self._write_periodically, name="otelvoice-tick", daemon=True
                ).start()
                self._has_timer = True

    def _has_work(self) -> bool:
        return not self._closed and (bool(self._inbox) or self._has_unwritten())

    def _write_periodically(self) -> None:
        while True:
            time.sleep(_PERIOD_S)
            give_way(True)
            with self._lock:
                self._write_pending("due")
                if not self._has_work():
                    self._has_timer = False
                    return


class FileExporter(BufferingExporter):
    file_name: ClassVar[str]

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        if path is None:
            path = os.environ.get("OTELVOICE_DIR") or DEFAULT_FOLDER
            path = Path(path, self.file_name)
        # Absolute, because the app may change its working folder.
        self._path = Path(os.path.abspath(os.path.expanduser(path)))
        if os.path.isdir(self._path):
            self._path /= self.file_name
        super().__init__()

    def _attempt(self, write: Callable[[], None], what: str, count: int) -> bool:
        try:
            write()
        except OSError as error:
            count_dropped(what, count)
            warn_once(
                (self._path.parent, error.errno),
                f"cannot write to {self._path.parent}: {error.strerror or error}. "
                "The app goes on, and otelvoice.dropped() counts what is lost",
            )
            return False
        return True


class LinesExporter(FileExporter):
    def __init__(
        self, path: str | os.PathLike[str] | None = None, *, rotate_bytes: int = ROTATE_BYTES
    ) -> None:
        super().__init__(path)
        self._rotate_bytes = rotate_bytes

    def _append(self, lines: bytes, what: str, count: int) -> bool:
        return self._attempt(
            lambda: append_lines(self._path, lines, self._rotate_bytes), what, count
        )


def write_everything(exporter: LinesExporter) -> None:
    """What `shutdown` writes, but the exporter stays open. A method would be public."""
    exporter._write_pending("final")


_exporters: weakref.WeakSet[BufferingExporter] = weakref.WeakSet()


@on_fork
def _reset_in_forked_child() -> None:
    for exporter in _exporters:
        exporter._reset_all()
