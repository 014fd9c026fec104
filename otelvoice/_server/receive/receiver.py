"""Stores what any transport receives, and counts it for `/metrics`."""

import asyncio
import logging
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from typing import TypeVar

from anyio import CapacityLimiter, to_thread
from google.protobuf.message import Message
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from otelvoice._server.receive.accept import Accepted, accept
from otelvoice._server.receive.signals import TRACES, Signal
from otelvoice._server.receive.troubles import Troubles
from otelvoice._server.refusal import Refused
from otelvoice._server.store.log import Encoding
from otelvoice._server.store.store import Store

T = TypeVar("T")

_DECODED_AT_ONCE = 2
_BODY_TIMEOUT_S = 30
_REFUSALS = {
    400: "as they were not OTLP",
    401: "for a wrong or missing token",
    403: "for a Host header that is not allowed",
    413: "as too large",
    415: "for their type or their compression",
    429: "as the server was too busy",
    503: "as they could not be received or stored",
}


class Receiver(Collector):
    def __init__(self, store: Store) -> None:
        self._store = store
        self._decoders = CapacityLimiter(_DECODED_AT_ONCE)
        self._spans = Counter({"accepted": 0, "rejected": 0})
        self._replies = Counter(dict.fromkeys((200, *_REFUSALS), 0))
        self._dropped_signals: set[str] = set()
        self.troubles = Troubles()

    async def in_time(self, reading: Awaitable[T]) -> T:
        try:
            return await asyncio.wait_for(reading, _BODY_TIMEOUT_S)
        except asyncio.TimeoutError:
            raise Refused(503, f"the body did not come within {_BODY_TIMEOUT_S} s") from None

    async def take(self, signal: Signal, body: Callable[[], bytes], encoding: Encoding) -> Message:
        """The reply to a request, once its spans are on disk. Raises `Refused`."""

        def keep() -> Accepted:
            accepted = accept(signal, body(), encoding)
            if accepted.spans:
                self._store.append(accepted.message, encoding)
            return accepted

        accepted = await to_thread.run_sync(keep, limiter=self._decoders)
        if signal is TRACES:
            self._count(accepted)
        elif accepted.rejected and signal.name not in self._dropped_signals:
            self._dropped_signals.add(signal.name)
            logging.warning("%s", signal.why_rejected)
        return signal.reply(accepted.rejected)

    def _count(self, accepted: Accepted) -> None:
        self._replies[200] += 1
        self._spans.update(accepted=accepted.spans, rejected=accepted.rejected)
        if accepted.rejected:
            self.troubles.add("spans without valid ids or times were left out", accepted.rejected)
        if accepted.had_invalid_text:
            self.troubles.add("batches had invalid text, such as half an emoji, which was replaced")

    def count_refusal(self, signal: Signal, refusal: Refused, sender: str) -> None:
        if signal is TRACES:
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
