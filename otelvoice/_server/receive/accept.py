"""Which spans of a request are kept, and the limit on its size."""

import json
import re
from dataclasses import dataclass, replace
from typing import Any

import msgspec
from google.protobuf.json_format import ParseDict, ParseError
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
)

from otelvoice._model.span import Span
from otelvoice._server.receive.signals import Signal
from otelvoice._server.refusal import Refused
from otelvoice._server.store.log import Encoding
from otelvoice._support.encoding import encode_json, printable
from otelvoice.analysis._sources.files import otlp_json
from otelvoice.analysis._sources.files.invalid_text import with_valid_text

MAX_REQUEST_BYTES = 32 * 2**20  # after decompression

_IDS = re.compile(r"(?!0{32})[0-9a-f]{32}/(?!0{16})[0-9a-f]{16}")
_UNREADABLE = (DecodeError, ParseError, ValueError, TypeError, AttributeError, RecursionError)


def too_large() -> Refused:
    limit = MAX_REQUEST_BYTES // 2**20
    return Refused(413, f"a request may be {limit} MiB after decompression: send smaller batches")


@dataclass(frozen=True)
class Accepted:
    message: bytes  # with only the spans that are kept
    spans: int
    rejected: int
    had_invalid_text: bool = False


def accept(signal: Signal, body: bytes, encoding: Encoding) -> Accepted:
    try:
        try:
            return _accept(signal, body, encoding)
        except _UNREADABLE:  # a sender does not retry a 400, so one bad label would lose the batch
            if encoding:
                valid = encode_json(json.loads(body.decode("utf-8-sig", "replace")))
            else:
                valid = with_valid_text(signal.request, body)
            return replace(_accept(signal, valid, encoding), had_invalid_text=True)
    except _UNREADABLE as error:
        why = f"the body is not an OTLP request with {signal.name}: {error}"
        raise Refused(400, printable(why[:300])) from None


def _accept(signal: Signal, body: bytes, encoding: Encoding) -> Accepted:
    if signal.count_items is None:
        return _accept_json(body) if encoding else _accept_protobuf(body)
    if encoding:
        request = ParseDict(msgspec.json.decode(body), signal.request(), ignore_unknown_fields=True)
    else:
        request = signal.request.FromString(body)
    return Accepted(b"", 0, signal.count_items(request))


def _accept_protobuf(body: bytes) -> Accepted:
    request = ExportTraceServiceRequest.FromString(body)
    kept = rejected = 0
    for scope in (scope for group in request.resource_spans for scope in group.scope_spans):
        good = [
            span
            for span in scope.spans
            if _IDS.fullmatch(f"{span.trace_id.hex()}/{span.span_id.hex()}")
            and span.start_time_unix_nano
            and span.end_time_unix_nano
        ]
        kept += len(good)
        if len(good) < len(scope.spans):
            rejected += len(scope.spans) - len(good)
            scope.CopyFrom(type(scope)(scope=scope.scope, spans=good, schema_url=scope.schema_url))
    # Serialising again puts the fields in the order by which our readers recognise protobuf.
    return Accepted(request.SerializeToString(), kept, rejected)


def _accept_json(body: bytes) -> Accepted:
    body = body.removeprefix(b"\xef\xbb\xbf")
    try:
        spans = otlp_json.decode_spans(body)
        if all(map(_has_ids_and_times, spans)):
            return Accepted(msgspec.json.format(body, indent=-1), len(spans), 0)
    except ValueError:
        pass
    request = otlp_json.normalised(msgspec.json.decode(body, type=dict[str, Any]))
    kept = rejected = 0
    for scope in (s for group in request["resourceSpans"] for s in group.get("scopeSpans") or ()):
        given = scope.get("spans") or []
        if not isinstance(given, list):
            raise ValueError("spans must be a list")
        scope["spans"] = list(filter(_can_be_read, given))
        kept, rejected = kept + len(scope["spans"]), rejected + len(given) - len(scope["spans"])
    message = msgspec.json.encode(request)
    otlp_json.decode_spans(message)  # raises if the fault is outside the spans
    return Accepted(message, kept, rejected)


def _can_be_read(span: Any) -> bool:
    try:
        return _has_ids_and_times(
            otlp_json.otlp_spans({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]})[0]
        )
    except ValueError:
        return False


def _has_ids_and_times(span: Span) -> bool:
    return bool(_IDS.fullmatch(f"{span.trace_id}/{span.span_id}") and span.start and span.end)
