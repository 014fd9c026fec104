"""The messages of OTLP/HTTP: what of a request can be kept, and the replies."""

import json
import re
import zlib
from dataclasses import dataclass
from typing import Any

import msgspec
from google.protobuf.message import DecodeError
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from otelvoice._model.span import Span
from otelvoice._server.refusal import Refused
from otelvoice._server.store.log import Encoding
from otelvoice.analysis._sources.files import otlp_json

MAX_REQUEST_BYTES = 32 * 2**20  # after decompression
CONTENT_TYPES = ("application/x-protobuf", "application/json")  # by `Encoding`

_IDS = re.compile(r"(?!0{32})[0-9a-f]{32}/(?!0{16})[0-9a-f]{16}")
_WHY_REJECTED = "a span needs a trace id of 16 bytes, a span id of 8, a start and an end"
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS


def too_large() -> Refused:
    limit = MAX_REQUEST_BYTES // 2**20
    return Refused(413, f"a request may be {limit} MiB after decompression: send smaller batches")


@dataclass(frozen=True)
class Accepted:
    message: bytes  # with only the spans that are kept
    spans: int
    rejected: int


def decompress(body: bytes) -> bytes:
    whole = bytearray()
    try:
        while body:  # gzip may have several members
            inflater = zlib.decompressobj(_GZIP_OR_ZLIB)
            whole += inflater.decompress(body, MAX_REQUEST_BYTES + 1 - len(whole))
            if len(whole) > MAX_REQUEST_BYTES:
                raise too_large()
            if not inflater.eof:
                raise zlib.error("it is cut short")
            if len(inflater.unused_data) > 64 * len(whole) + 64:
                raise zlib.error("it is made of tiny parts")
            body = inflater.unused_data
    except zlib.error as error:
        raise Refused(400, f"the body is not valid gzip: {error}") from None
    return bytes(whole)


def accept(body: bytes, encoding: Encoding) -> Accepted:
    try:
        return _accept_json(body) if encoding else _accept_protobuf(body)
    except (DecodeError, ValueError, TypeError, AttributeError, RecursionError) as error:
        raise Refused(400, f"the body is not an OTLP trace request: {error}"[:300]) from None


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
    # Written afresh, it has its fields in the order by which readers know a protobuf file.
    return Accepted(request.SerializeToString(), kept, rejected)


def _accept_json(body: bytes) -> Accepted:
    body = body.removeprefix(b"\xef\xbb\xbf")
    try:
        spans = otlp_json.decode_spans(body)
        if all(map(_is_whole, spans)):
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
        return _is_whole(
            otlp_json.otlp_spans({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]})[0]
        )
    except ValueError:
        return False


def _is_whole(span: Span) -> bool:
    return bool(_IDS.fullmatch(f"{span.trace_id}/{span.span_id}") and span.start and span.end)


def success(rejected: int, encoding: Encoding) -> bytes:
    if not rejected:
        return b"{}" if encoding else b""
    if encoding:
        partial = {"rejectedSpans": str(rejected), "errorMessage": _WHY_REJECTED}
        return json.dumps({"partialSuccess": partial}).encode()
    reply = ExportTraceServiceResponse()
    reply.partial_success.rejected_spans = rejected
    reply.partial_success.error_message = _WHY_REJECTED
    return reply.SerializeToString()


def failure(why: str, encoding: Encoding) -> bytes:
    if encoding:
        return json.dumps({"message": why}).encode()
    return bytes(Status(message=why.encode(errors="replace").decode()).SerializeToString())
