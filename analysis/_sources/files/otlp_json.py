"""OTLP JSON, with the departures from its specification that are common in users' files."""

from __future__ import annotations

import base64
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from msgspec import DecodeError, Struct, convert
from msgspec.json import Decoder

from otelvoice._model.span import Event, Span
from otelvoice.analysis._sources.files.otlp_sets import FAILED
from otelvoice.analysis._sources.source import JsonFormat
from otelvoice.analysis._sources.table import objects_in
from otelvoice.analysis._sources.vocabulary import camel_case


class _Message(Struct, rename="camel", gc=False):
    pass


class _Array(_Message):
    values: list[_Value] = []


class _KeyValues(_Message):
    values: list[_KeyValue] = []


class _Value(_Message):
    string_value: str | None = None
    int_value: int | None = None
    double_value: float | None = None
    bool_value: bool | None = None
    bytes_value: str | None = None
    array_value: _Array | None = None
    kvlist_value: _KeyValues | None = None


class _KeyValue(_Message):
    key: str = ""
    value: _Value | None = None


class _Event(_Message):
    name: str = ""
    time_unix_nano: int = 0
    attributes: list[_KeyValue] | None = None


class _Status(_Message):
    code: int | str = 0
    message: str | None = None


class _Span(_Message):
    trace_id: str
    span_id: str
    start_time_unix_nano: int
    end_time_unix_nano: int
    parent_span_id: str | None = None
    name: str = ""
    attributes: list[_KeyValue] | None = None
    events: list[_Event] | None = None
    status: _Status | None = None


class _ScopeSpans(_Message):
    spans: list[_Span] | None = None


class _Resource(_Message):
    attributes: list[_KeyValue] | None = None


class _ResourceSpans(_Message):
    resource: _Resource | None = None
    scope_spans: list[_ScopeSpans] | None = None
    instrumentation_library_spans: list[_ScopeSpans] | None = None  # its old name, as in Grafana


class _Request(_Message):
    resource_spans: list[_ResourceSpans]


_decode = Decoder(_Request, strict=False).decode
_decode_pairs = Decoder(list[_KeyValue], strict=False).decode


def decode_spans(text: bytes) -> list[Span]:
    """Raises `ValueError` unless `text` is one request, with the specification's field names."""
    return _spans_of(_decode(text))


def _spans_of(request: _Request) -> list[Span]:
    spans = []
    for group in request.resource_spans:
        resource = _attributes(group.resource.attributes if group.resource else None)
        for scope in group.scope_spans or group.instrumentation_library_spans or ():
            for span in scope.spans or ():
                start, end = span.start_time_unix_nano, span.end_time_unix_nano
                if not 0 <= start <= end < 2**64:
                    start, end = checked_time(start), checked_time(end)
                events = list(map(_event, span.events)) if span.events else ()
                parent_id = hex_of(span.parent_span_id) if span.parent_span_id else None
                failed = span.status is not None and span.status.code in FAILED
                ids = hex_of(span.trace_id), hex_of(span.span_id), parent_id
                attributes = _attributes(span.attributes)
                spans.append(
                    Span(*ids, span.name, start, end, attributes, events, resource, failed)
                )
                if failed and span.status:
                    spans[-1].status_message = span.status.message or ""
    return spans


def _event(event: _Event) -> Event:
    return Event(event.name, checked_time(event.time_unix_nano), _attributes(event.attributes))


def checked_time(unix_ns: int) -> int:
    if not 0 <= unix_ns < 2**64:
        raise ValueError(f"{unix_ns} is not a time in Unix nanoseconds")
    return unix_ns


def hex_of(text: str) -> str:
    if text[-1:] == "=":  # protobuf's own JSON has base64, which is always padded for an id
        return base64.b64decode(text, altchars=b"-_").hex()
    return text.lower()


def attributes_in(pairs: Any) -> dict[str, Any]:
    """Of a list of keys and values in OTLP's form."""
    return _attributes(convert(_camel_case(pairs), list[_KeyValue], strict=False))


def _attributes(pairs: list[_KeyValue] | None) -> dict[str, Any]:
    return {  # for speed, `_value` is called only for empty or rare values
        pair.key: (value := pair.value)
        and (value.string_value or value.double_value or value.int_value or _value(value))
        for pair in pairs or ()
    }


def attributes_of_text(pairs: bytes) -> dict[str, Any]:
    return _attributes(_decode_pairs(pairs))


def values_of_text(pairs: bytes) -> list[Any]:
    return [
        (value := pair.value)
        and (value.string_value or value.double_value or value.int_value or _value(value))
        for pair in _decode_pairs(pairs)
    ]


def _value(value: _Value | None) -> Any:
    if value is None:
        return None
    if value.string_value is not None:
        return value.string_value
    if value.double_value is not None:
        return value.double_value
    if value.int_value is not None:
        return value.int_value
    if value.bool_value is not None:
        return value.bool_value
    if value.array_value is not None:
        return [_value(item) for item in value.array_value.values]
    if value.kvlist_value is not None:
        return _attributes(value.kvlist_value.values)
    return value.bytes_value


def is_otlp(value: dict[str, Any]) -> bool:
    return not value.keys().isdisjoint(("resourceSpans", "resource_spans", "batches"))


def is_partial(value: dict[str, Any]) -> bool:
    """Tempo says so when a trace was too large to return whole."""
    return "trace" in value and value.get("status") == "PARTIAL"


def single_spans(value: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """A request for each span, so that a damaged span costs only itself."""
    for group in objects_in(normalised(value)["resourceSpans"]):
        resource = {"resource": group.get("resource")}
        for scope in objects_in(group.get("scopeSpans", group.get("instrumentationLibrarySpans"))):
            for span in scope["spans"] if isinstance(scope.get("spans"), list) else ():
                yield {"resourceSpans": [resource | {"scopeSpans": [{"spans": [span]}]}]}


def otlp_spans(value: dict[str, Any]) -> list[Span]:
    return _spans_of(convert(normalised(value), _Request, strict=False))


def normalised(value: dict[str, Any]) -> dict[str, Any]:
    """From protobuf's own field names, or from Tempo's `batches`."""
    if "resourceSpans" in value:
        return {"resourceSpans": value["resourceSpans"] or []}
    return {"resourceSpans": _camel_case(value.get("resource_spans", value.get("batches", [])))}


def _camel_case(node: Any) -> Any:
    if isinstance(node, dict):
        return {camel_case(k): _camel_case(v) for k, v in node.items()}
    return [_camel_case(item) for item in node] if isinstance(node, list) else node


def may_be_request(text: bytes) -> bool:
    return text[:1] == b"{" and b'"resourceSpans"' in text[:32]


def _read_text(text: bytes) -> list[Span] | None:
    if may_be_request(text):
        with suppress(ValueError, DecodeError, RecursionError):
            return decode_spans(text)
    return None


SOURCE = JsonFormat("OTLP JSON", is_otlp, otlp_spans, _read_text, split=single_spans)
