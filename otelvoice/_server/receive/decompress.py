"""Unpacks a request's body, and stops at the limit on its size."""

import zlib
from collections.abc import Callable
from functools import partial
from typing import Any

from otelvoice._server.receive.accept import MAX_REQUEST_BYTES, too_large
from otelvoice._server.refusal import Refused
from otelvoice.analysis._sources.compression import zstd_module

_zstd = zstd_module()
_gzip_or_zlib = partial(zlib.decompressobj, 32 + zlib.MAX_WBITS)
_DECOMPRESSORS: dict[str, Callable[[], Any]] = {
    "gzip": _gzip_or_zlib,
    "deflate": _gzip_or_zlib,
    "zstd": _zstd.ZstdDecompressor,
}
COMPRESSIONS = ("identity", *_DECOMPRESSORS)


def decompress(body: bytes, compression: str) -> bytes:
    if compression == "identity":
        return body
    whole = bytearray()
    try:
        while body:  # both formats allow several parts, one after another
            part = _DECOMPRESSORS[compression]()
            whole += part.decompress(body, MAX_REQUEST_BYTES + 1 - len(whole))
            if len(whole) > MAX_REQUEST_BYTES:
                raise too_large()
            if not part.eof:
                raise ValueError("it is cut short")
            body = part.unused_data
            if len(body) > 64 * len(whole) + 64:  # each part copies the rest of the body
                raise ValueError("it is made of tiny parts")
    except (ValueError, zlib.error, _zstd.ZstdError) as error:
        raise Refused(400, f"the body is not valid {compression}: {error}") from None
    return bytes(whole)
