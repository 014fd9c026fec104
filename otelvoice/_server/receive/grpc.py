"""OTLP over gRPC."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import Any
from urllib.parse import unquote

import grpc
from google.protobuf.any_pb2 import Any as AnyMessage
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status

from otelvoice._server.receive.accept import MAX_REQUEST_BYTES, too_large
from otelvoice._server.receive.receiver import Receiver
from otelvoice._server.receive.signals import SIGNALS, Signal
from otelvoice._server.refusal import Refused
from otelvoice._server.store.log import Encoding

CheckToken = Callable[[str], Refused | None]

_CODES = {  # by the HTTP status of the same refusal; senders retry only UNAVAILABLE
    400: grpc.StatusCode.INVALID_ARGUMENT,
    401: grpc.StatusCode.UNAUTHENTICATED,
    413: grpc.StatusCode.RESOURCE_EXHAUSTED,
    429: grpc.StatusCode.UNAVAILABLE,
    503: grpc.StatusCode.UNAVAILABLE,
}
_OPTIONS = {"grpc.max_receive_message_length": MAX_REQUEST_BYTES, "grpc.so_reuseport": 0}
_READ_AT_ONCE = 4  # gRPC's flow control keeps the other messages with their senders
_STOP_WITHIN_S = 5


class GrpcTransport:
    def __init__(self, receiver: Receiver, check_token: CheckToken) -> None:
        self._receiver, self._check_token = receiver, check_token
        self._readers = asyncio.Semaphore(_READ_AT_ONCE)

    @asynccontextmanager
    async def listening(self, address: str) -> AsyncIterator[None]:
        server = grpc.aio.server(options=list(_OPTIONS.items()))
        for signal in SIGNALS:
            # As a stream of one message, a request can be refused before it is read.
            export = grpc.stream_unary_rpc_method_handler(partial(self._export, signal))
            handler = grpc.method_handlers_generic_handler(signal.service, {"Export": export})
            server.add_generic_rpc_handlers([handler])
        server.add_insecure_port(address)
        await server.start()
        try:
            yield
        finally:
            await server.stop(_STOP_WITHIN_S)

    async def _export(self, signal: Signal, _: object, context: Any) -> bytes:
        sender = unquote(context.peer()).partition(":")[2].rpartition(":")[0]
        try:
            authorization = dict(context.invocation_metadata()).get("authorization", "")
            if refusal := self._check_token(authorization):
                raise refusal
            async with self._readers:
                body = await self._receiver.in_time(context.read())
                if body is grpc.aio.EOF:  # gRPC has already refused it
                    raise too_large()
                reply = await self._receiver.take(signal, lambda: body, Encoding.PROTOBUF)
        except Refused as refusal:
            self._receiver.count_refusal(signal, refusal, sender)
            await context.abort(_CODES[refusal.status], str(refusal), _retry_details(refusal))
        return reply.SerializeToString()


def _retry_details(refusal: Refused) -> tuple[tuple[str, bytes], ...]:
    if refusal.retry_after_s is None:
        return ()
    retry, detail = RetryInfo(retry_delay={"seconds": refusal.retry_after_s}), AnyMessage()
    detail.Pack(retry)
    status = Status(code=_CODES[refusal.status].value[0], message=str(refusal), details=[detail])
    return (
        ("grpc-status-details-bin", status.SerializeToString()),
        ("google.rpc.retryinfo-bin", retry.SerializeToString()),  # Python's exporter reads this
    )
