"""The JSON that Jaeger's UI and query API give."""

from typing import Any

from msgspec import Struct, convert, field

from otelvoice._model import names
from otelvoice._model.span import Event, Span
from otelvoice.analysis._sources.files.otlp_json import checked_time
from otelvoice.analysis._sources.files.tags import hex_id, own_attributes, status_of
from otelvoice.analysis._sources.files.zipkin import annotation_event
from otelvoice.analysis._sources.source import JsonFormat


class _Tag(Struct):
    key: str
    value: Any = None


class _Log(Struct):
    timestamp: int
    fields: list[_Tag] = []


class _Reference(Struct):
    kind: str = field(name="refType")
    span_id: str = field(name="spanID")


class _Process(Struct, rename="camel"):
    service_name: str | None = None


class _Span(Struct, rename="camel"):
    trace_id: str = field(name="traceID")
    span_id: str = field(name="spanID")
    operation_name: str
    start_time: int
    duration: int
    references: list[_Reference] | None = None
    tags: list[_Tag] | None = None
    logs: list[_Log] | None = None
    process_id: str = field(name="processID", default="")
    process: _Process | None = None


class _Trace(Struct):
    spans: list[_Span]
    processes: dict[str, _Process] = {}


def is_jaeger(value: dict[str, Any]) -> bool:
    traces = value.get("data", [value])
    first = traces[0] if isinstance(traces, list) and traces else None
    return isinstance(first, dict) and "traceID" in first and "spans" in first


def jaeger_spans(value: dict[str, Any]) -> list[Span]:
    traces = convert(value.get("data", [value]), list[_Trace], strict=False)
    return [_span(span, trace) for trace in traces for span in trace.spans]


def _span(span: _Span, trace: _Trace) -> Span:
    tags = {tag.key: tag.value for tag in span.tags or ()}
    parent = next((ref for ref in span.references or () if ref.kind == "CHILD_OF"), None)
    process = span.process or trace.processes.get(span.process_id)
    return Span(
        hex_id(span.trace_id, 32),
        hex_id(span.span_id),
        hex_id(parent.span_id) if parent else None,
        span.operation_name,
        checked_time(span.start_time * 1000),
        checked_time((span.start_time + span.duration) * 1000),
        own_attributes(tags),
        [_event(log) for log in span.logs or ()],
        {names.SERVICE: process.service_name} if process else {},
        *status_of(tags),
    )


def _event(log: _Log) -> Event:
    fields = {tag.key: tag.value for tag in log.fields}
    name = fields.pop("event", None) or fields.pop("message", None)
    if name is None and len(fields) == 1:  # Jaeger has unpacked a Zipkin annotation
        name = next(iter(fields))
    event = annotation_event(str(name), log.timestamp)
    return Event(event.name, event.time, {**event.attributes, **fields})


SOURCE = JsonFormat("Jaeger JSON", is_jaeger, jaeger_spans)
