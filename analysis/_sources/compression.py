"""Unpacks gzip and zstd as a stream, within a limit on how much they may grow."""

import gzip
import io
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from importlib import import_module
from typing import IO, Any

from otelvoice._support.errors import UserError

BLOCK_BYTES = 2**16
MAX_EXPANSION = 400  # past the first 64 MiB; real traces expand 10 to 40 times
_FREE_EXPANSION_BYTES = 64 * 2**20

_GZIP = b"\x1f\x8b"
_ZSTD = re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18")  # a frame, or a skippable one
_PREFIX_BYTES = 4

OnDamage = Callable[[str], None]


def unpacked(name: str, file: IO[bytes], on_damage: OnDamage) -> io.BufferedReader:
    """The file's content, whether or not it is compressed."""
    stream: io.BufferedReader = io.BufferedReader(_Unclosed(file), BLOCK_BYTES)
    head = stream.peek(2 * _PREFIX_BYTES)
    if head.startswith(_GZIP):
        unpack = _gzip
    elif _ZSTD.match(head):
        unpack = _zstd
    elif head[:1] < b"\x09" and _ZSTD.match(head, _PREFIX_BYTES):
        unpack = _prefixed_zstd
    else:
        return stream
    return buffered(_within_limit(name, stream, lambda packed: unpack(packed, on_damage)))


def _within_limit(
    name: str, packed: IO[bytes], unpack: Callable[[IO[bytes]], Iterator[bytes]]
) -> Iterator[bytes]:
    read = written = 0

    def counted() -> Iterator[bytes]:
        nonlocal read
        for block in blocks(packed):
            read += len(block)
            yield block

    for block in unpack(buffered(counted())):
        written += len(block)
        require_modest_growth(name, read, written)
        yield block


def require_modest_growth(name: str, packed_bytes: int, unpacked_bytes: int) -> None:
    if unpacked_bytes > max(_FREE_EXPANSION_BYTES, packed_bytes * MAX_EXPANSION):
        raise UserError(
            f"{name}: unzips to over {MAX_EXPANSION} times its size, the limit. "
            "If it is genuine, save it without compression"
        )


def _gzip(packed: IO[bytes], on_damage: OnDamage) -> Iterator[bytes]:
    file = gzip.GzipFile(fileobj=packed)
    try:
        yield from iter(lambda: file.read1(BLOCK_BYTES), b"")
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        on_damage(f"damaged gzip data, so the rest is missing: {error}")


def zstd_module() -> Any:
    return import_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")


def _zstd(packed: IO[bytes], on_damage: OnDamage) -> Iterator[bytes]:
    zstd = zstd_module()
    file = zstd.ZstdFile(packed)
    try:
        yield from iter(lambda: file.read1(BLOCK_BYTES), b"")
    except (EOFError, zstd.ZstdError) as error:
        on_damage(f"damaged zstd data, so some of it is missing: {error}")


def _prefixed_zstd(packed: IO[bytes], on_damage: OnDamage) -> Iterator[bytes]:
    """The Collector's file exporter writes each message as its length and then one frame."""
    while prefix := packed.read(_PREFIX_BYTES):
        frame = b"".join(_first_bytes(packed, int.from_bytes(prefix, "big")))
        if not _ZSTD.match(frame):
            on_damage("damaged zstd data, so the rest is missing")
            return
        message = _zstd(io.BytesIO(frame), on_damage)
        yield (first := next(message, b""))
        yield from message
        if first.startswith(b"{"):  # JSON messages come with nothing between them
            yield b"\n"


def _first_bytes(file: IO[bytes], count: int) -> Iterator[bytes]:
    """In blocks, so that a damaged length does not reserve gigabytes."""
    while count and (block := file.read(min(count, BLOCK_BYTES))):
        count -= len(block)
        yield block


def blocks(file: IO[bytes]) -> Iterator[bytes]:
    return iter(lambda: file.read(BLOCK_BYTES), b"")


def buffered(parts: Iterator[bytes]) -> io.BufferedReader:
    return io.BufferedReader(_BlockReader(parts), BLOCK_BYTES)


class _Unclosed(io.RawIOBase):
    """Leaves the file open. Being buffered, the file fills every read, though it be a pipe."""

    def __init__(self, file: Any) -> None:
        self.readinto = file.readinto  # type: ignore[method-assign]

    def readable(self) -> bool:
        return True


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
