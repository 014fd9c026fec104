"""Hands a call's audio to a thread that writes it to disk, so that the app never waits for I/O."""

import threading
import time
from collections.abc import Callable
from pathlib import Path
from queue import SimpleQueue

from otelvoice._live.audio import Audio
from otelvoice._live.stereo_file import StereoFile
from otelvoice._support.losses import count_dropped, warn_once
from otelvoice._support.process import on_fork
from otelvoice._tracing.open_spans import AFTER_ENDING

CALLER, AGENT = 0, 1

_MOST_BATCHES = 300  # five minutes of one call, waiting for a disk that has stalled
_EXIT_TIMEOUT_S = 10.0

_Batch = tuple[list[tuple[int, Audio]], str]  # each piece's channel, and the call's id so far


class Recorder:
    def __init__(self, folder: Path, start: int, conversation: Callable[[], str]) -> None:
        self._file, self._conversation = StereoFile(folder, start), conversation
        self._pieces: list[tuple[int, Audio]] = []
        self._batches: SimpleQueue[_Batch | None] = SimpleQueue()
        self._thread: threading.Thread | None = None

    def add(self, channel: int, audio: Audio) -> None:
        self._pieces.append((channel, audio))

    def flush(self) -> None:
        pieces, self._pieces = self._pieces, []
        if not pieces:
            return
        if self._thread is None:
            self._thread = threading.Thread(
                target=self._write, name="otelvoice-record", daemon=True
            )
            _writing[self] = self._thread
            self._thread.start()
        if self in _writing and self._batches.qsize() < _MOST_BATCHES:
            self._batches.put((pieces, self._conversation()))
        else:
            count_dropped("audio frames not recorded", len(pieces))

    def close(self) -> None:
        self.flush()
        self._batches.put(None)

    def _write(self) -> None:
        try:
            try:
                while batch := self._batches.get():
                    self._file.write(*batch)
            finally:
                self._file.close()
        except OSError as error:
            count_dropped("recordings cut short")
            warn_once("recording", f"a call's recording could not be written: {error}")
        finally:
            _writing.pop(self, None)


_writing: dict[Recorder, threading.Thread] = {}
on_fork(_writing.clear)


def finish_recordings() -> None:
    """Every call has been ended by now, but its last seconds may not be on the disk."""
    deadline = time.monotonic() + _EXIT_TIMEOUT_S
    for recorder, thread in list(_writing.items()):
        recorder.close()
        thread.join(max(deadline - time.monotonic(), 0))


AFTER_ENDING.append(finish_recordings)
