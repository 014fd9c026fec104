"""otelvoice's own spans, while nothing but its own export can see them.

An SDK span checks each attribute on the app's thread, which costs more than the rest of a turn.
These keep what they are given, and become SDK spans on the export thread.
"""

import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from opentelemetry import trace
from opentelemetry.attributes import BoundedAttributes
from opentelemetry.context import Context
from opentelemetry.sdk.trace import Event, ReadableSpan, TracerProvider
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, Status, StatusCode, TraceFlags

_MOST = 128  # attributes, events and links, as in the SDK
_SAMPLED = TraceFlags(TraceFlags.SAMPLED | getattr(TraceFlags, "RANDOM_TRACE_ID", 0))
_UNSET = Status(StatusCode.UNSET)


class QuickTracer:
    """It samples as the SDK does by default: a root always, and a child as its parent."""

    def __init__(
        self,
        provider: TracerProvider,
        scope: InstrumentationScope,
        on_end: Callable[["QuickSpan"], None],
    ) -> None:
        self.resource, self.scope, self.on_end = provider.resource, scope, on_end
        self._ids = provider.id_generator

    def start_span(
        self,
        name: str,
        context: Context | None,
        *,
        attributes: dict[str, Any],
        links: Sequence[trace.Link] | None,
        start_time: int,
    ) -> trace.Span:
        parent, span_id = (
            trace.get_current_span(context).get_span_context(),
            self._ids.generate_span_id(),
        )
        if not parent.is_valid:
            own = SpanContext(self._ids.generate_trace_id(), span_id, False, _SAMPLED)
            return QuickSpan(self, name, own, None, attributes, links, start_time)
        own = SpanContext(parent.trace_id, span_id, False, parent.trace_flags, parent.trace_state)
        if not parent.trace_flags.sampled:
            return trace.NonRecordingSpan(own)
        return QuickSpan(self, name, own, parent, attributes, links, start_time)


class QuickSpan(trace.Span):
    _end: int | None = None
    _status = _UNSET
    _events: tuple[tuple[str, Any, int], ...] = ()
    _theirs: dict[str, Any] | None = None  # what the app put on it, through the current span
    _readable: ReadableSpan | None = None

    def __init__(
        self,
        tracer: QuickTracer,
        name: str,
        context: SpanContext,
        parent: SpanContext | None,
        attributes: dict[str, Any],
        links: Sequence[trace.Link] | None,
        start: int,
    ) -> None:
        self._tracer, self.name, self.context, self.parent = tracer, name, context, parent
        self.own_attributes, self._links, self.start_time = attributes, links or (), start
        self.resource = tracer.resource

    def get_span_context(self) -> SpanContext:
        return self.context

    def is_recording(self) -> bool:
        return self._end is None

    @property
    def attributes(self) -> Mapping[str, Any]:
        return (
            {**BoundedAttributes(_MOST, self._theirs), **self.own_attributes}
            if self._theirs
            else self.own_attributes
        )

    def set_attributes(self, attributes: Mapping[str, Any]) -> None:
        if self._end is None:
            self._theirs = (self._theirs or {}) | dict(attributes)

    def set_attribute(self, key: str, value: Any) -> None:
        self.set_attributes({key: value})

    def add_event(self, name: str, attributes: Any = None, timestamp: int | None = None) -> None:
        if self._end is None:
            event = name, attributes and dict(attributes), timestamp or time.time_ns()
            self._events = (*self._events[1 - _MOST :], event)

    def add_link(self, context: SpanContext, attributes: Any = None) -> None:
        if self._end is None:
            self._links = (
                *self._links[1 - _MOST :],
                trace.Link(context, BoundedAttributes(_MOST, attributes)),
            )

    def update_name(self, name: str) -> None:
        if self._end is None:
            self.name = name

    def set_status(self, status: Status | StatusCode, description: str | None = None) -> None:
        status = status if isinstance(status, Status) else Status(status, description)
        if (
            self._end is None
            and not status.is_unset
            and self._status.status_code is not StatusCode.OK
        ):
            self._status = status

    def record_exception(
        self,
        exception: BaseException,
        attributes: Any = None,
        timestamp: int | None = None,
        escaped: bool = False,
    ) -> None:
        details = {
            "exception.type": type(exception).__qualname__,
            "exception.message": str(exception),
            "exception.stacktrace": "".join(traceback.format_exception(exception)),
        }
        self.add_event("exception", details | dict(attributes or {}), timestamp)

    def end(self, end_time: int | None = None) -> None:
        if self._end is None:
            self._end = end_time or time.time_ns()
            self._tracer.on_end(self)

    def readable(self) -> ReadableSpan:
        if self._readable is None:
            self._readable = ReadableSpan(
                self.name,
                self.context,
                self.parent,
                self.resource,
                self.attributes,
                [
                    Event(name, BoundedAttributes(_MOST, details), at)
                    for name, details, at in self._events
                ],
                self._links,
                status=self._status,
                start_time=self.start_time,
                end_time=self._end,
                instrumentation_scope=self._tracer.scope,
            )
        return self._readable
