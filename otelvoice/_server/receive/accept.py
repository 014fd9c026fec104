"""Which spans of a request are kept, the limit on its size, and the counts, for any transport."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import msgspec
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from otelvoice._model.span import Span
from otelvoice._server.receive.troubles import Troubles
from otelvoice._server.refusal import Refused
from otelvoice._server.store.log import Encoding
from otelvoice._server.store.store import Store
from otelvoice.analysis._sources.files import otlp_json

MAX_REQUEST_BYTES = 32 * 2**20  # after decompression

_REFUSALS = {
    400: "as they were not OTLP",
    401: "for a wrong or missing token",
    403: "for a Host header that is not allowed",
    413: "as too large",
    415: "for their type or their compression",
    429: "as the server was too busy",
    503: "as they could not be received or stored",
}
_IDS = re.compile(r"(?!0{32})[0-9a-f]{32}/(?!0{16})[0-9a-f]{16}")
WHY_REJECTED = "a span needs a trace id of 16 bytes, a span id of 8, a start and an end"


def too_large() -> Refused:
    limit = MAX_REQUEST_BYTES // 2**20
    return Refused(413, f"a request may be {limit} MiB after decompression: send smaller batches")


@dataclass(frozen=True)
class Accepted:
    message: bytes  # with only the spans that are kept
    spans: int
    rejected: int


class Receiver(Collector):
    """Stores what the transports receive, and counts it for `/metrics`."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._spans = Counter({"accepted": 0, "rejected": 0})
        self._replies = Counter(dict.fromkeys((200, *_REFUSALS), 0))
        self.troubles = Troubles()

    def keep(self, body: bytes, encoding: Encoding) -> Accepted:
        """Returns once the spans are on disk, so call it in a thread. Raises `Refused`."""
        accepted = accept(body, encoding)
        if accepted.spans:
            self._store.append(accepted.message, encoding)
        return accepted

    def count(self, accepted: Accepted) -> None:
        self._replies[200] += 1
        self._spans.update(accepted=accepted.spans, rejected=accepted.rejected)
        if accepted.rejected:
            self.troubles.add("spans without valid ids or times were left out", accepted.rejected)

    def count_refusal(self, refusal: Refused, sender: str) -> None:
        self._replies[refusal.status] += 1
        what = f"batches of spans were refused {_REFUSALS[refusal.status]}"
        self.troubles.add(what, detail=f"{sender} was told: {refusal}")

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
        about = "For how long the indexer has got nothing done"
        yield GaugeMetricFamily("otelvoice_index_stalled_seconds", about, self._store.stalled_s)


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
