"""OTLP protobuf: one message, several joined, or the Collector's length-prefixed file."""

import base64
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import repeat
from typing import IO, Any

from otelvoice._model.span import Event, Span
from otelvoice.analysis._sources.files.otlp_sets import Encoding, sets_in
from otelvoice.analysis._sources.input_file import (
    HEAD_BYTES,
    MAX_DOCUMENT_BYTES,
    InputFile,
    Numbered,
)
from otelvoice.analysis._sources.source import FileFormat
from otelvoice.analysis._sources.span_sets import SpanSet

_FIELD_1 = 0x0A  # `resource_spans`; as text, a line feed
_ERROR = 2


def is_protobuf(head: bytes) -> bool:
    # Look for the tags and lengths of a trace id and a span id, which no text contains.
    starts_well = _FIELD_1 in (head[0], *head[4:5])
    if starts_well and head[0] < 2 and b"\0" not in head[5:6] and len(head) == HEAD_BYTES:
        return True  # a prefixed message, whose first span may lie beyond the head
    return starts_well and b"\x0a\x10" in head and b"\x12\x08" in head


def read_protobuf(file: InputFile) -> Iterator[Span]:
    from google.protobuf.message import DecodeError  # slow to import, and seldom needed
    from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, TracesData

    from otelvoice.analysis._sources.files.invalid_text import parsed_leniently

    # A prefix of 0x0A would announce 160 MB, so the two forms cannot be confused.
    prefixed = file.head[0] != _FIELD_1
    kind: Any = TracesData if prefixed else ResourceSpans
    cut_short: list[int] = []
    messages = _messages(file, prefixed, cut_short.append)
    for number, message in file.offer(messages, partial(_decode_sets, kind, prefixed)):
        try:
            decoded = parsed_leniently(kind, message)
        except DecodeError:
            file.skipped.add(number, "it is not valid OTLP", "message")
            continue
        for group in decoded.resource_spans if prefixed else [decoded]:
            yield from spans_of(group)
    for number in cut_short:
        file.skipped.add_part(f"message {number} is cut short, so the rest is missing")


def _messages(file: InputFile, prefixed: bool, on_cut: Callable[[int], None]) -> Iterator[Numbered]:
    number = 0
    while file.stream.peek(1):
        number += 1
        size = _prefix(file.stream) if prefixed else _field_size(file.stream)
        if size is not None and size > MAX_DOCUMENT_BYTES:
            raise file.too_large(f"message {number}")
        message = file.stream.read(size or 0)
        if size is None or len(message) < size:
            on_cut(number)
            return
        yield number, message


def _prefix(stream: IO[bytes]) -> int | None:
    prefix = stream.read(4)
    return int.from_bytes(prefix, "big") if len(prefix) == 4 else None


def _field_size(stream: IO[bytes]) -> int | None:
    """Joined messages are one long list of field 1, which can be read an entry at a time."""
    if stream.read(1)[0] != _FIELD_1:
        return None
    size = 0
    for shift in range(0, 64, 7):
        if not (byte := stream.read(1)):
            break
        size |= (byte[0] & 0x7F) << shift
        if byte[0] < 0x80:
            return size
    return None


def spans_of(group: Any) -> Iterator[Span]:
    resource = _attributes(group.resource.attributes)
    for scope in group.scope_spans:
        for span in scope.spans:
            yield Span(
                span.trace_id.hex(),
                span.span_id.hex(),
                span.parent_span_id.hex() or None,
                span.name,
                span.start_time_unix_nano,
                span.end_time_unix_nano,
                _attributes(span.attributes),
                [Event(e.name, e.time_unix_nano, _attributes(e.attributes)) for e in span.events],
                resource,
                failed := span.status.code == _ERROR,
                span.status.message if failed else "",
            )


def _decode_sets(
    kind: Any, prefixed: bool, messages: Iterable[bytes]
) -> tuple[list[SpanSet], list[bool]]:
    """See `Decode`."""
    decoded = [_parsed(_left_encoded(kind), message) for message in messages]
    groups = [g for each in decoded for g in each.resource_spans] if prefixed else decoded
    return sets_in(groups, _ENCODING), [True] * len(decoded)


def _left_encoded(kind: Any) -> Any:
    from otelvoice.analysis._sources.files.protobuf_bytes import with_bytes

    return with_bytes(kind.DESCRIPTOR, _is_left_encoded)


def _is_left_encoded(field: Any) -> bool:
    return bool(field.type_name.endswith((".KeyValue", ".Resource")))


def _parsed(kind: Any, message: bytes) -> Any:
    from google.protobuf.message import DecodeError

    try:
        return kind.FromString(message)
    except DecodeError as error:
        raise ValueError(error) from None


def _pairs_in(encoded: Sequence[bytes]) -> Any:
    from opentelemetry.proto.common.v1.common_pb2 import KeyValueList

    joined = _left_encoded(KeyValueList)(values=encoded).SerializeToString()
    return _parsed(KeyValueList, joined).values[:]


def _values_in(encoded: Sequence[bytes]) -> list[Any]:
    return [
        (value := pair.value).string_value or value.double_value or value.int_value or _value(value)
        for pair in _pairs_in(encoded)
    ]


def _have_one_key(encoded: Sequence[bytes]) -> bool:
    """A pair mostly begins with its key's tag, one byte of length, and the key."""
    first = encoded[0]
    is_usual = len(first) > 1 and first[0] == _FIELD_1 and first[1] < 0x80
    return is_usual and all(map(bytes.startswith, encoded, repeat(first[: 2 + first[1]])))


@lru_cache(256)
def _resource_in(encoded: bytes) -> dict[str, Any]:
    from opentelemetry.proto.resource.v1.resource_pb2 import Resource

    return _attributes(_parsed(Resource, encoded).attributes)


def _attributes(pairs: Any) -> dict[str, Any]:
    # A field that is not set reads as empty or 0, so only such values need a closer look.
    return {
        pair.key: (value := pair.value).string_value
        or value.double_value
        or value.int_value
        or _value(value)
        for pair in pairs
    }


def _value(value: Any) -> Any:
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return [_value(item) for item in value.array_value.values]
    if kind == "kvlist_value":
        return _attributes(value.kvlist_value.values)
    if kind == "bytes_value":
        return base64.b64encode(value.bytes_value).decode()
    return kind and getattr(value, kind)


_ENCODING = Encoding(
    lambda encoded: _attributes(_pairs_in(encoded)),
    _values_in,
    lambda encoded: [pair.key for pair in _pairs_in(encoded)],
    _have_one_key,
    _resource_in,
    lambda ids: list(map(bytes.hex, ids)),
)
SOURCE = FileFormat("OTLP protobuf", is_protobuf, read_protobuf)
