"""`POST /v1/traces`."""

import asyncio
from collections import Counter
from collections.abc import Iterator

from anyio import CapacityLimiter, to_thread
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from otelvoice._server.receive import accept as otlp
from otelvoice._server.receive.accept import MAX_REQUEST_BYTES
from otelvoice._server.refusal import Refused
from otelvoice._server.store.log import Encoding
from otelvoice._server.store.store import Store

RETRY_AFTER = {"Retry-After": "2"}

_MOST_HELD_BYTES = 4 * MAX_REQUEST_BYTES  # of all the requests being received
_DECODED_AT_ONCE = 2
_SLOWEST_SENDER_S = 30
_ENCODINGS = dict(zip(otlp.CONTENT_TYPES, Encoding, strict=True))


class Receiver(Collector):
    def __init__(self, store: Store) -> None:
        self._store = store
        self._held_bytes = 0
        self._decoders = CapacityLimiter(_DECODED_AT_ONCE)
        self._spans = Counter({"accepted": 0, "rejected": 0})
        self._replies = Counter(dict.fromkeys((200, 400, 413, 429, 503), 0))

    async def receive(self, request: Request) -> Response:
        content_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
        encoding, body = _ENCODINGS.get(content_type, Encoding.JSON), bytearray()
        compression = request.headers.get("content-encoding", "").strip().lower() or "identity"
        try:
            if content_type not in _ENCODINGS:
                raise Refused(415, f"the content type must be {' or '.join(_ENCODINGS)}")
            if compression not in ("identity", "gzip", "deflate"):
                raise Refused(415, "the content encoding must be gzip, or none")
            await self._read(request, body)
            arguments = bytes(body), encoding, compression != "identity"
            accepted = await to_thread.run_sync(self._keep, *arguments, limiter=self._decoders)
            self._spans.update(accepted=accepted.spans, rejected=accepted.rejected)
            status, reply = 200, otlp.success(accepted.rejected, encoding)
        except Refused as refusal:
            status, reply = refusal.status, otlp.failure(str(refusal), encoding)
        finally:
            self._held_bytes -= len(body)
        self._replies[status] += 1
        headers = RETRY_AFTER if status in (429, 503) else None
        return Response(reply, status, headers, otlp.CONTENT_TYPES[encoding])

    async def _read(self, request: Request, body: bytearray) -> None:
        async def read() -> None:
            async for chunk in request.stream():
                body.extend(chunk)
                self._held_bytes += len(chunk)
                if len(body) > MAX_REQUEST_BYTES:
                    raise otlp.too_large()
                if self._held_bytes > _MOST_HELD_BYTES:
                    raise Refused(429, "too many requests are being received at once")

        if int(request.headers.get("content-length", 0)) > MAX_REQUEST_BYTES:
            raise otlp.too_large()
        try:
            await asyncio.wait_for(read(), _SLOWEST_SENDER_S)
        except (ClientDisconnect, asyncio.TimeoutError):
            raise Refused(503, f"the body did not come within {_SLOWEST_SENDER_S} s") from None

    def _keep(self, body: bytes, encoding: Encoding, is_compressed: bool) -> otlp.Accepted:
        accepted = otlp.accept(otlp.decompress(body) if is_compressed else body, encoding)
        if accepted.spans:
            self._store.append(accepted.message, encoding)
        return accepted

    def collect(self) -> Iterator[Metric]:
        for name, about, label, counts in (
            ("otelvoice_spans", "Spans received, repeats included", "outcome", self._spans),
            ("otelvoice_requests", "Export requests", "code", self._replies),
        ):
            family = CounterMetricFamily(name, about, labels=[label])
            for value, count in list(counts.items()):
                family.add_metric([str(value)], count)
            yield family
        about = "Stored spans that are not yet in the index"
        yield GaugeMetricFamily("otelvoice_index_behind_bytes", about, self._store.behind_bytes)
