"""Compression of what is kept in memory. It must be quick more than it must be small."""

import sys
from typing import Any, Generic, TypeVar

from msgspec import msgpack

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd


T = TypeVar("T")
Packed = bytes | tuple[Any]  # or else the value itself

_encode = msgpack.Encoder().encode


class Packer(Generic[T]):
    """Where `kind` says `Any`, a tuple comes back as a list."""

    def __init__(self, kind: Any) -> None:
        self._decode = msgpack.Decoder(kind).decode

    def packed(self, value: Any) -> Packed:
        try:
            return zstd.compress(_encode(value), 1)
        except (TypeError, ValueError, OverflowError, RecursionError):
            return (value,)  # it may have a label of 30 digits, say

    def unpacked(self, packed: Packed) -> T:
        value: T = self._decode(zstd.decompress(packed)) if isinstance(packed, bytes) else packed[0]
        return value
