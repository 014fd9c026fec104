"""What the SDK's `ConsoleSpanExporter` prints."""

from datetime import datetime, timedelta, timezone
from typing import Any

from msgspec import Struct, convert

from otelvoice._model.span import Event, Span
from otelvoice.analysis._sources.files.tags import hex_id
from otelvoice.analysis._sources.source import JsonFormat

_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)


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
    return "context" in value and "start_time" in value


def console_spans(value: dict[str, Any]) -> list[Span]:
    span = convert(value, _Span)
    resource = span.resource.get("attributes")
    return [
        Span(
            hex_id(span.context.trace_id, 32),
            hex_id(span.context.span_id),
            hex_id(span.parent_id) if span.parent_id else None,
            span.name,
            _unix_ns(span.start_time),
            _unix_ns(span.end_time),
            span.attributes or {},
            [Event(e.name, _unix_ns(e.timestamp), e.attributes or {}) for e in span.events],
            resource if isinstance(resource, dict) else span.resource,
            span.status.get("status_code") == "ERROR",
        )
    ]


def _unix_ns(time: datetime) -> int:
    aware = time if time.tzinfo else time.replace(tzinfo=timezone.utc)
    return (aware - _EPOCH) // timedelta(microseconds=1) * 1000


SOURCE = JsonFormat("console exporter output", is_console, console_spans, in_logs=True)
