"""OTLP over HTTP: `POST /v1/traces`."""

import asyncio
import json
import zlib

from anyio import CapacityLimiter, to_thread
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from otelvoice._server.receive.accept import (
    MAX_REQUEST_BYTES,
    WHY_REJECTED,
    Accepted,
    Receiver,
    too_large,
)
from otelvoice._server.refusal import Refused, sender_of
from otelvoice._server.store.log import Encoding

_MOST_HELD_BYTES = 4 * MAX_REQUEST_BYTES  # of all the requests being received
_DECODED_AT_ONCE = 2
_BODY_TIMEOUT_S = 30
_CONTENT_TYPES = ("application/x-protobuf", "application/json")  # by `Encoding`
_ENCODINGS = dict(zip(_CONTENT_TYPES, (Encoding.PROTOBUF, Encoding.JSON), strict=True))
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS


class HttpTransport:
    def __init__(self, receiver: Receiver) -> None:
        self._receiver = receiver
        self._held_bytes = 0
        self._decoders = CapacityLimiter(_DECODED_AT_ONCE)

    async def receive(self, request: Request) -> Response:
        content_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
        encoding, body = _ENCODINGS.get(content_type, Encoding.JSON), bytearray()
        compression = request.headers.get("content-encoding", "").strip().lower() or "identity"

        def keep() -> Accepted:
            plain = bytes(body) if compression == "identity" else decompress(bytes(body))
            return self._receiver.keep(plain, encoding)

        try:
            if content_type not in _ENCODINGS:
                raise Refused(415, f"the content type must be {' or '.join(_ENCODINGS)}")
            if compression not in ("identity", "gzip", "deflate"):
                raise Refused(415, "the content encoding must be gzip, or none")
            await self._read(request, body)
            accepted = await to_thread.run_sync(keep, limiter=self._decoders)
        except Refused as refusal:
            self._receiver.count_refusal(refusal, sender_of(request.scope))
            reply = _failure(str(refusal), encoding)
            return Response(reply, refusal.status, refusal.headers, _CONTENT_TYPES[encoding])
        finally:
            self._held_bytes -= len(body)
        self._receiver.count(accepted)
        return Response(_success(accepted.rejected, encoding), media_type=_CONTENT_TYPES[encoding])

    async def _read(self, request: Request, body: bytearray) -> None:
        async def read() -> None:
            async for chunk in request.stream():
                body.extend(chunk)
                self._held_bytes += len(chunk)
                if len(body) > MAX_REQUEST_BYTES:
                    raise too_large()
                if self._held_bytes > _MOST_HELD_BYTES:
                    raise Refused(429, "too many requests are being received at once")

        if int(request.headers.get("content-length", 0)) > MAX_REQUEST_BYTES:
            raise too_large()
        try:
            await asyncio.wait_for(read(), _BODY_TIMEOUT_S)
        except (ClientDisconnect, asyncio.TimeoutError):
            raise Refused(503, f"the body did not come within {_BODY_TIMEOUT_S} s") from None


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


def _success(rejected: int, encoding: Encoding) -> bytes:
    if not rejected:
        return b"{}" if encoding else b""
    if encoding:
        partial = {"rejectedSpans": str(rejected), "errorMessage": WHY_REJECTED}
        return json.dumps({"partialSuccess": partial}).encode()
    reply = ExportTraceServiceResponse()
    reply.partial_success.rejected_spans = rejected
    reply.partial_success.error_message = WHY_REJECTED
    return reply.SerializeToString()


def _failure(why: str, encoding: Encoding) -> bytes:
    if encoding:
        return json.dumps({"message": why}).encode()
    return bytes(Status(message=why.encode(errors="replace").decode()).SerializeToString())
