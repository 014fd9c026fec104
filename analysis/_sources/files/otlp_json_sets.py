"""OTLP JSON as `SpanSet`s. A line that departs from the specification is left to `otlp_json`."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Annotated, Any

from msgspec import DecodeError, Meta, Raw, Struct
from msgspec.json import Decoder

from otelvoice.analysis._sources.files import otlp_json
from otelvoice.analysis._sources.files.otlp_sets import Encoding, sets_in
from otelvoice.analysis._sources.span_sets import SpanSet

_UP_TO_VALUE = re.compile(rb'\{\s*"key":\s*"[^"\\]*"')
_Time = Annotated[int, Meta(ge=0, le=2**63 - 1)]


class _Message(Struct, rename="camel", frozen=True, gc=False):
    pass


class _Key(_Message, frozen=True):
    key: str = ""


class _Event(_Message, frozen=True):
    name: str = ""
    time_unix_nano: _Time = 0
    attributes: tuple[Raw, ...] = ()


class _Status(_Message, frozen=True):
    code: int | str = 0
    message: str = ""


class _Span(_Message, frozen=True):
    trace_id: str
    span_id: str
    start_time_unix_nano: _Time
    end_time_unix_nano: _Time
    parent_span_id: str | None = None
    name: str = ""
    attributes: tuple[Raw, ...] = ()
    events: tuple[_Event, ...] = ()
    status: _Status = _Status()


class _ScopeSpans(_Message, frozen=True):
    spans: list[_Span] = []


class _Resource(_Message, frozen=True):
    attributes: Raw = Raw(b"[]")


class _ResourceSpans(_Message, frozen=True):
    scope_spans: Annotated[list[_ScopeSpans], Meta(min_length=1)]
    resource: Raw = Raw(b"{}")


class _Request(_Message, frozen=True):
    resource_spans: list[_ResourceSpans]


_decode = Decoder(_Request, strict=False).decode
_decode_keys, _decode_resource = Decoder(list[_Key]).decode, Decoder(_Resource).decode


def decode_sets(texts: Iterable[bytes]) -> tuple[list[SpanSet], list[bool]]:
    """See `Decode`."""
    requests = list(map(_request_in, texts))
    groups = [group for request in requests if request for group in request.resource_spans]
    return sets_in(groups, _ENCODING), list(map(bool, requests))


def _request_in(text: bytes) -> _Request | None:
    if otlp_json.may_be_request(text):
        with suppress(ValueError, DecodeError, RecursionError):
            return _decode(text)
    return None


def _as_list(pairs: Sequence[Any]) -> bytes:
    return b"[%b]" % b",".join(pairs)


def _have_one_key(pairs: Sequence[Any]) -> bool:
    start = _UP_TO_VALUE.match(pairs[0])  # JSON has no NUL, so below it marks each pair's start
    return bool(start and b"\0".join(pairs).count(b"\0" + start[0]) == len(pairs) - 1)


@lru_cache(256)
def _resource_in(text: bytes) -> dict[str, Any]:
    return otlp_json.attributes_of_text(bytes(_decode_resource(text).attributes))


def _in_hex(ids: list[str]) -> list[str]:
    joined = "".join(ids)
    is_hex = "=" not in joined and joined == joined.lower()
    return ids if is_hex else list(map(otlp_json.hex_of, ids))


_ENCODING = Encoding(
    lambda pairs: otlp_json.attributes_of_text(_as_list(pairs)),
    lambda pairs: otlp_json.values_of_text(_as_list(pairs)),
    lambda pairs: [pair.key for pair in _decode_keys(_as_list(pairs))],
    _have_one_key,
    _resource_in,
    _in_hex,
)
