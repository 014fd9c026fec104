"""A file as people save it: perhaps gzipped, perhaps UTF-16, perhaps with a byte order mark."""

import codecs
import gzip
import io
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import IO, Any, NamedTuple

from otelvoice._support.errors import UserError
from otelvoice._support.text import detect_text

MAX_DOCUMENT_BYTES = 512 * 2**20  # one line, or one JSON document: each is held in memory
MAX_EXPANSION = 400  # of gzip, past the first 64 MiB; real traces expand 10 to 40 times
_FREE_EXPANSION_BYTES = 64 * 2**20
HEAD_BYTES = 2**16
_WARNINGS_A_FILE = 5

Warn = Callable[[str], None]


class UnknownFormat(UserError):
    """Not a trace file at all. In a folder, such a file is skipped."""


@dataclass
class Skipped:
    """Reports the bad lines of one file: the first few by number, then their count."""

    name: str
    warn: Warn
    count: int = 0

    def add(self, line: int, why: str) -> None:
        self.count += 1
        if self.count <= _WARNINGS_A_FILE:
            self.warn(f"{self.name}: line {line} skipped: {why}")

    def close(self) -> None:
        if self.count > _WARNINGS_A_FILE:
            self.warn(f"{self.name}: {self.count:,} lines skipped in all")


class Shard(NamedTuple):
    """The traces that one of several forked processes keeps."""

    number: int = 0
    parts: int = 1

    def has(self, trace_id: str) -> bool:
        return self.parts == 1 or hash(trace_id) % self.parts == self.number


class InputFile:
    """The content of a file, unzipped. It can be read once; `head` is its start."""

    def __init__(self, name: str, file: IO[bytes], warn: Warn, shard: Shard | None = None) -> None:
        self.shard = shard or Shard()  # a reader may skip other traces' spans
        self.name = name
        self.warn = warn
        self.skipped = Skipped(name, warn)
        stream = _buffered(_blocks(file))
        if stream.peek(2).startswith(b"\x1f\x8b"):
            stream = _buffered(self._unzip(stream))
        self._continue_with(stream)

    def _continue_with(self, stream: io.BufferedReader) -> None:
        self.stream, self.head = stream, stream.peek(HEAD_BYTES)

    def to_utf8(self) -> None:
        """Converts UTF-16, UTF-32 and old Macs' line ends. Readers decode the rest as they go."""
        match = detect_text(self.head[:1024])
        if match and match.encoding.startswith(("utf_16", "utf_32")):
            text = codecs.iterdecode(_blocks(self.stream), match.encoding, errors="replace")
            self._continue_with(_buffered(part.encode() for part in text))
        if b"\r" in self.head.rstrip() and b"\n" not in self.head:
            blocks = (block.replace(b"\r", b"\n") for block in _blocks(self.stream))
            self._continue_with(_buffered(blocks))

    def lines(self) -> Iterator[tuple[int, bytes]]:
        number = 0
        while line := self.stream.readline(MAX_DOCUMENT_BYTES + 1):
            number += 1
            if len(line) > MAX_DOCUMENT_BYTES:
                raise self.too_large(f"line {number}")
            yield number, line

    def too_large(self, what: str) -> UserError:
        limit = MAX_DOCUMENT_BYTES // 2**20
        return UserError(f"{self.name}: {what} is over the limit of {limit} MiB: split it up")

    def _unzip(self, zipped: io.BufferedReader) -> Iterator[bytes]:
        read = written = 0

        def counted() -> Iterator[bytes]:
            nonlocal read
            for block in _blocks(zipped):
                read += len(block)
                yield block

        unzipped = gzip.GzipFile(fileobj=_buffered(counted()))
        try:
            while block := unzipped.read1(HEAD_BYTES):
                written += len(block)
                if written > max(_FREE_EXPANSION_BYTES, read * MAX_EXPANSION):
                    raise UserError(
                        f"{self.name}: unzips to over {MAX_EXPANSION} times its size, the limit. "
                        "If it is genuine, unzip it first"
                    )
                yield block
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            self.warn(f"{self.name}: damaged gzip data, so the rest is missing: {error}")


def _blocks(file: IO[bytes]) -> Iterator[bytes]:
    return iter(lambda: file.read(HEAD_BYTES), b"")


def _buffered(blocks: Iterator[bytes]) -> io.BufferedReader:
    return io.BufferedReader(_BlockReader(blocks), HEAD_BYTES)


class _BlockReader(io.RawIOBase):
    """Fills every read, so that a peek at a pipe sees as much as a peek at a file."""

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks = blocks
        self._pending = bytearray()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while len(self._pending) < len(buffer) and (block := next(self._blocks, None)) is not None:
            self._pending += block
        size = min(len(buffer), len(self._pending))
        buffer[:size] = self._pending[:size]
        del self._pending[:size]
        return size
