"""What the SDK's `ConsoleSpanExporter` prints."""

from datetime import datetime
from typing import Any

from msgspec import Struct, convert

from otelvoice._model.span import Event, Span
from otelvoice.analysis._sources.files.tags import hex_id
from otelvoice.analysis._sources.source import JsonFormat
from otelvoice.analysis._sources.units import datetime_ns


class _Context(Struct):
    trace_id: str
    span_id: str


class _Event(Struct):
    name: str
    timestamp: datetime
    attributes: dict[str, Any] | None = None


class _Span(Struct):
    name: str
    context: _Context
    start_time: datetime
    end_time: datetime
    parent_id: str | None = None
    status: dict[str, Any] = {}
    attributes: dict[str, Any] | None = None
    events: list[_Event] = []
    resource: dict[str, dict[str, Any] | str] = {}


def is_console(value: dict[str, Any]) -> bool:
    """Phoenix's spans begin alike, but have no `resource`."""
    return "context" in value and "resource" in value and isinstance(value.get("start_time"), str)


def console_spans(value: dict[str, Any]) -> list[Span]:
    span = convert(value, _Span)
    resource = span.resource.get("attributes")
    return [
        Span(
            hex_id(span.context.trace_id, 32),
            hex_id(span.context.span_id),
            hex_id(span.parent_id) if span.parent_id else None,
            span.name,
            datetime_ns(span.start_time),
            datetime_ns(span.end_time),
            span.attributes or {},
            [Event(e.name, datetime_ns(e.timestamp), e.attributes or {}) for e in span.events],
            resource if isinstance(resource, dict) else span.resource,
            span.status.get("status_code") == "ERROR",
            str(span.status.get("description") or ""),
        )
    ]


SOURCE = JsonFormat("console exporter output", is_console, console_spans, in_logs=True)
