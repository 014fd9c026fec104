"""What a turn shares with its stages: the facts so far, the clock, and the making of spans."""

import threading
from collections.abc import Mapping, Sequence
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context

from otelvoice._model import names
from otelvoice._model.turn import Instant, TurnFacts
from otelvoice._support.faults import report_fault
from otelvoice._support.losses import warn_once
from otelvoice._support.settings import settings
from otelvoice._support.version import VERSION
from otelvoice._tracing.clock import Clock
from otelvoice._tracing.limits import warn_of_low_limits
from otelvoice._tracing.open_spans import end_forgotten_spans, end_open_spans_at_exit
from otelvoice._tracing.scope import Scope

_latest_tracer: tuple[trace.TracerProvider, trace.Tracer] | None = None


def _global_tracer() -> trace.Tracer:
    """The tracer of the global provider, which the app may set at any time."""
    global _latest_tracer
    provider = trace.get_tracer_provider()
    if _latest_tracer is None or _latest_tracer[0] is not provider:
        if isinstance(provider, trace.ProxyTracerProvider) and not settings.sdk_is_disabled:
            warn_once(
                "no provider",
                "no spans are being exported: call otelvoice.configure() or set a tracer provider",
            )
        elif settings.export_from:
            settings.export_from(provider)
        _latest_tracer = provider, provider.get_tracer("otelvoice", VERSION)
        end_open_spans_at_exit()
        warn_of_low_limits()
    return _latest_tracer[1]


class TurnState:
    """Starts the turn's span. `identity` goes on every span, so that each names its turn."""

    def __init__(
        self, facts: TurnFacts, clock: Clock, identity: dict[str, Any], labels: dict[str, Any]
    ) -> None:
        self.facts, self.clock, self._identity = facts, clock, identity
        self.lock = threading.RLock()
        self.children = 0
        self.limit_met: str | None = None  # says which of the SDK's limits has cost a stage data
        self.discarded: list[int] = []  # indexes of stages that were discarded after they ended
        self.open_streams: set[Scope] = set()
        try:
            end_forgotten_spans()
            self._tracer = _global_tracer()
        except Exception as error:
            self._tracer = trace.NoOpTracer()
            report_fault("a turn", error)
        attributes = {names.FORMAT: names.SPAN_FORMAT, **labels, **identity}
        self.span = self._start_span(names.TURN_SPAN, None, facts.start, attributes, None)
        self.context = trace.set_span_in_context(self.span)
        ids = self.span.get_span_context()
        self.is_traced = ids.is_valid
        if ids.is_valid:
            facts.trace_id, facts.span_id = f"{ids.trace_id:032x}", f"{ids.span_id:016x}"
        resource = getattr(self.span, "resource", None)
        if resource and (service := resource.attributes.get(names.SERVICE)) is not None:
            facts.labels.setdefault("service", service)

    def next_index(self) -> int:
        """The number of the next child span. Call it with the lock held."""
        self.children += 1
        return self.children - 1

    def start_child(
        self,
        name: str,
        index: int,
        start: int,
        attributes: dict[str, Any],
        links: Sequence[trace.Link] | None = None,
    ) -> trace.Span:
        attributes |= self._identity
        attributes[names.INDEX] = index
        return self._start_span(name, self.context, start, attributes, links)

    def publish(self, attributes: dict[str, Any], mark: tuple[str, Instant] | None = None) -> None:
        """Put these on the turn's span or, if that has ended, on a span of their own."""
        with self.lock:
            if self.facts.end is None:
                self.discarded += attributes.pop(names.TURN_DISCARDED, ())
                _annotate(self.span, attributes, mark)
                return
            index = self.next_index()
        now = self.clock.now()
        update = self.start_child(names.UPDATE_SPAN, index, now, {})
        _annotate(update, attributes, mark)
        update.end(now)

    def _start_span(
        self,
        name: str,
        parent: Context | None,
        start: int,
        attributes: Mapping[str, Any],
        links: Sequence[trace.Link] | None,
    ) -> trace.Span:
        try:
            return self._tracer.start_span(
                name, parent, attributes=attributes, links=links, start_time=start
            )
        except Exception as error:  # from the app's sampler or span processor
            report_fault("a span", error)
            return trace.INVALID_SPAN


def _annotate(
    span: trace.Span, attributes: Mapping[str, Any], mark: tuple[str, Instant] | None
) -> None:
    if attributes:
        span.set_attributes(attributes)
    if mark:
        name, instant = mark
        details = {names.ESTIMATED: True} if instant.estimated else None
        span.add_event(names.MARK_PREFIX + name, details, instant.time)
