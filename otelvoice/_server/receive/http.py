"""OTLP over HTTP: `POST /v1/traces`, and the same for metrics and logs."""

from contextlib import suppress

from google.protobuf.json_format import MessageToJson
from google.protobuf.message import Message
from google.rpc.status_pb2 import Status
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from otelvoice._server.receive.accept import MAX_REQUEST_BYTES, too_large
from otelvoice._server.receive.decompress import COMPRESSIONS, decompress
from otelvoice._server.receive.receiver import Receiver
from otelvoice._server.receive.signals import Signal
from otelvoice._server.refusal import Refused, sender_of
from otelvoice._server.store.log import Encoding

_MOST_HELD_BYTES = 4 * MAX_REQUEST_BYTES  # of all the requests being received
_CONTENT_TYPES = ("application/x-protobuf", "application/json")  # by `Encoding`
_ENCODINGS = dict(zip(_CONTENT_TYPES, (Encoding.PROTOBUF, Encoding.JSON), strict=True))


class HttpTransport:
    def __init__(self, receiver: Receiver) -> None:
        self._receiver = receiver
        self._held_bytes = 0

    async def receive(self, signal: Signal, request: Request) -> Response:
        content_type = _content_type(request)
        encoding, body = _ENCODINGS.get(content_type, Encoding.JSON), bytearray()
        compression = request.headers.get("content-encoding", "").strip().lower() or "identity"
        try:
            if content_type not in _ENCODINGS:
                raise Refused(415, f"the content type must be {' or '.join(_ENCODINGS)}")
            if compression not in COMPRESSIONS:
                raise Refused(415, "the content encoding must be gzip, zstd or none")
            await self._receiver.in_time(self._read(request, body))
            reply = await self._receiver.take(
                signal, lambda: decompress(bytes(body), compression), encoding
            )
        except Refused as refusal:
            self._receiver.count_refusal(signal, refusal, sender_of(request.scope))
            return _response(Status(message=str(refusal)), encoding, refusal)
        finally:
            self._held_bytes -= len(body)
        return _response(reply, encoding)

    async def _read(self, request: Request, body: bytearray) -> None:
        if int(request.headers.get("content-length", 0)) > MAX_REQUEST_BYTES:
            raise too_large()
        try:
            async for chunk in request.stream():
                body.extend(chunk)
                self._held_bytes += len(chunk)
                if len(body) > MAX_REQUEST_BYTES:
                    raise too_large()
                if self._held_bytes > _MOST_HELD_BYTES:
                    raise Refused(429, "too many requests are being received at once")
        except ClientDisconnect:
            raise Refused(503, "the sender left before its whole request had come") from None


async def refuse(request: Request, refusal: Refused) -> Response:
    with suppress(ClientDisconnect):  # a sender that is still writing would not read the answer
        async for _ in request.stream():
            pass
    encoding = _ENCODINGS.get(_content_type(request), Encoding.JSON)
    return _response(Status(message=str(refusal)), encoding, refusal)


def _content_type(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


def _response(reply: Message, encoding: Encoding, refusal: Refused | None = None) -> Response:
    body = MessageToJson(reply, indent=None) if encoding else reply.SerializeToString()
    status, headers = (refusal.status, refusal.headers) if refusal else (200, None)
    return Response(body, status, headers, _CONTENT_TYPES[encoding])
