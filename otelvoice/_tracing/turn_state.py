"""What a turn shares with its stages: the facts so far, the clock, and the making of spans."""

from collections.abc import Mapping, Sequence
from threading import RLock
from typing import Any

from opentelemetry import trace

from otelvoice._model import names
from otelvoice._model.turn import Instant, TurnFacts
from otelvoice._support.faults import report_fault
from otelvoice._support.losses import warn_once
from otelvoice._support.settings import settings
from otelvoice._support.version import VERSION
from otelvoice._tracing.clock import Clock
from otelvoice._tracing.limits import warn_of_low_limits
from otelvoice._tracing.open_spans import OPEN, end_forgotten_spans, end_open_spans_at_exit
from otelvoice._tracing.scope import Scope

_INTERNAL = trace.SpanKind.INTERNAL
_latest_tracer: tuple[trace.TracerProvider, trace.Tracer] | None = None


def _global_tracer() -> tuple[trace.TracerProvider, trace.Tracer]:
    """The global provider, which the app may set at any time, and its tracer."""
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
    return _latest_tracer


class TurnState:
    """Starts the turn's span. `identity` goes on every span, so that each names its turn."""

    provider: trace.TracerProvider | None = None
    children = 0  # its lock must be held to take the next number
    limit_met: str | None = None  # says which of the SDK's limits has cost a stage data
    discarded: tuple[int, ...] = ()  # indexes of stages that were discarded after they ended

    def __init__(
        self, facts: TurnFacts, clock: Clock, identity: dict[str, Any], labels: dict[str, Any]
    ) -> None:
        self.facts, self.clock, self._identity = facts, clock, identity
        self.lock = RLock()
        self.open_streams: set[Scope] = set()
        try:
            if OPEN:
                end_forgotten_spans()
            self.provider, self._tracer = _global_tracer()
        except Exception as error:
            self._tracer = trace.NoOpTracer()
            report_fault("a turn", error)
        attributes = {names.FORMAT: names.SPAN_FORMAT, **labels, **identity}
        try:
            span = self._tracer.start_span(
                names.TURN_SPAN, attributes=attributes, start_time=facts.start
            )
        except Exception as error:  # from the app's sampler or span processor
            span = trace.INVALID_SPAN
            report_fault("a span", error)
        self.span, self.context = span, trace.set_span_in_context(span)
        self.is_traced = span.get_span_context().is_valid

    def add_ids(self) -> None:
        """Only a record needs these among the facts."""
        facts, ids = self.facts, self.span.get_span_context()
        if ids.is_valid:
            facts.trace_id, facts.span_id = f"{ids.trace_id:032x}", f"{ids.span_id:016x}"
        resource = getattr(self.span, "resource", None)
        if resource and (service := resource.attributes.get(names.SERVICE)) is not None:
            facts.labels.setdefault("service", service)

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
        try:
            return self._tracer.start_span(name, self.context, _INTERNAL, attributes, links, start)
        except Exception as error:  # from the app's sampler or span processor
            report_fault("a span", error)
            return trace.INVALID_SPAN

    def publish(self, attributes: dict[str, Any], mark: tuple[str, Instant] | None = None) -> None:
        """Put these on the turn's span or, if that has ended, on a span of their own."""
        with self.lock:
            if self.facts.end is None:
                self.discarded += attributes.pop(names.TURN_DISCARDED, ())
                _annotate(self.span, attributes, mark)
                return
            index, self.children = self.children, self.children + 1
        now = self.clock.now()
        update = self.start_child(names.UPDATE_SPAN, index, now, {})
        _annotate(update, attributes, mark)
        update.end(now)


def _annotate(
    span: trace.Span, attributes: Mapping[str, Any], mark: tuple[str, Instant] | None
) -> None:
    if attributes:
        span.set_attributes(attributes)
    if mark:
        name, instant = mark
        details = {names.ESTIMATED: True} if instant.estimated else None
        span.add_event(names.MARK_PREFIX + name, details, instant.time)
