"""The raw spans: requests as they came, appended to files that any `otelvoice` command can read."""

import os
import threading
import time
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress
from enum import IntEnum
from pathlib import Path
from typing import IO

_SEGMENT_BYTES = 64 * 2**20
_PREFIX = 4


class Encoding(IntEnum):
    """Each encoding has its own log: of length-prefixed messages, or of lines."""

    PROTOBUF = 0
    JSON = 1
    RECORDS = 2  # imported turns that came without spans

    @property
    def suffix(self) -> str:
        return (".pb", ".jsonl", ".turns.jsonl")[self]

    def framed(self, message: bytes) -> bytes:
        return message + b"\n" if self else len(message).to_bytes(_PREFIX, "big") + message

    def read(self, file: IO[bytes]) -> bytes | None:
        """The next message, or None if it is not all there."""
        if self:
            line = file.readline()
            return line[:-1] if line.endswith(b"\n") else None
        size = int.from_bytes(file.read(_PREFIX), "big")
        message = file.read(min(size, _SEGMENT_BYTES))
        return message if 0 < size == len(message) else None


class Log:
    """A position counts every byte ever written. A file is named by the position of its first."""

    def __init__(self, folder: Path, encoding: Encoding) -> None:
        self._folder, self.encoding = folder, encoding

    def starts(self) -> list[int]:
        files = self._folder.glob("[0-9]" * 16 + self.encoding.suffix)
        return sorted(int(file.name[:16]) for file in files)

    def path(self, start: int) -> Path:
        return self._folder / f"{start:016}{self.encoding.suffix}"

    def messages(self, position: int, until: int) -> Iterator[tuple[int, bytes, int]]:
        """Each message, with its position and the next one's. A lost or damaged one is empty."""
        starts = self.starts()
        while position < until:
            place = bisect_right(starts, position)
            end = min([*starts[place : place + 1], until])
            with suppress(FileNotFoundError), self.path(starts[max(place - 1, 0)]).open("rb") as f:
                start = starts[place - 1] if place else position
                f.seek(position - start)
                while place and position < end and (message := self.encoding.read(f)) is not None:
                    yield position, message, (position := start + f.tell())
            if position < end:
                yield position, b"", (position := end)


class Appender:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._lock = threading.Lock()
        self._start = max(log.starts(), default=0)
        self._descriptor = self._open(self._start)
        self.end = self._start + self._bytes_of_whole_messages()
        self._first_written = time.monotonic()
        self._truncate()

    def append(self, message: bytes) -> int:
        """Returns the new end, once it is on disk. After an `OSError`, none of it is stored."""
        data = memoryview(self._log.encoding.framed(message))
        with self._lock:
            if self.end - self._start >= _SEGMENT_BYTES:
                self._roll()
            if self.end == self._start:
                self._first_written = time.monotonic()
            try:
                written = 0
                while written < len(data):
                    offset = self.end - self._start + written
                    written += os.pwrite(self._descriptor, data[written:], offset)
                os.fsync(self._descriptor)
            except OSError:
                self._truncate()
                raise
            self.end += len(data)
            return self.end

    def roll_if_older(self, seconds: float) -> None:
        """Retention removes whole files, and never the one in use."""
        with self._lock, suppress(OSError):
            if self.end > self._start and time.monotonic() - self._first_written > seconds:
                self._roll()

    def _roll(self) -> None:
        descriptor = self._open(self.end)
        os.close(self._descriptor)
        self._start, self._descriptor = self.end, descriptor

    def _open(self, start: int) -> int:
        path = self._log.path(start)
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        folder = os.open(path.parent, os.O_RDONLY)
        with suppress(OSError):  # not every file system can
            os.fsync(folder)
        os.close(folder)
        return descriptor

    def _bytes_of_whole_messages(self) -> int:
        """A crash may have cut the last message short. Its sender got no 200."""
        with self._log.path(self._start).open("rb") as file:
            whole = 0
            while self._log.encoding.read(file) is not None:
                whole = file.tell()
        return whole

    def _truncate(self) -> None:
        if os.fstat(self._descriptor).st_size > self.end - self._start:
            os.ftruncate(self._descriptor, self.end - self._start)
