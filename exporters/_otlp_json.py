"""Spans as OTLP JSON, one export request a line, as the Collector's file exporter writes them."""

import base64
import math
from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.trace import Link, SpanContext, StatusCode

from otelvoice._model.span import Span
from otelvoice._support.encoding import encode_json
from otelvoice._support.pacing import paced
from otelvoice.exporters._base import LinesExporter, Urgency
from otelvoice.exporters._sdk import plain

_SPANS_A_LINE = 128  # a line that a crash cuts short loses no more than this
_KNOWS_IF_REMOTE, _IS_REMOTE = 0x100, 0x200

Json = dict[str, Any]


class OTLPJsonLinesExporter(LinesExporter):
    """Appends every span to `path`, which is renamed and begun anew at `rotate_bytes`."""

    file_name = "spans.jsonl"

    def _reset(self) -> None:
        pass

    def _write(self, spans: list[ReadableSpan], urgency: Urgency) -> bool:
        starts = range(0, len(spans), _SPANS_A_LINE)
        written = [self._write_line(spans[start : start + _SPANS_A_LINE]) for start in starts]
        return all(written)

    def _write_line(self, spans: list[ReadableSpan]) -> bool:
        return self._append(encode_json(_request(spans)) + b"\n", "spans", len(spans))


def request_of(spans: Sequence[Span]) -> Json:
    """Of spans that were read from a file, and so have no scope, kind or links."""
    groups = []
    for resource, members in groupby(spans, lambda span: span.resource):
        scope = {"spans": list(map(_read_span, members))}
        groups.append({"resource": {"attributes": _attributes(resource)}, "scopeSpans": [scope]})
    return {"resourceSpans": groups}


def _read_span(span: Span) -> Json:
    events = [
        {"timeUnixNano": str(e.time), "name": e.name, "attributes": _attributes(e.attributes)}
        for e in span.events
    ]
    return {"traceId": span.trace_id, "spanId": span.span_id} | _without_empties(
        parentSpanId=span.parent_id,
        name=span.name,
        startTimeUnixNano=str(span.start),
        endTimeUnixNano=str(span.end),
        attributes=_attributes(span.attributes),
        events=events,
        status=span.failed and {"code": StatusCode.ERROR.value, "message": span.status_message},
    )


def _request(spans: Sequence[ReadableSpan]) -> Json:
    resources: dict[int, Json] = {}
    scopes: dict[tuple[int, int], list[Json]] = {}
    for span in paced(spans):
        resource, scope = span.resource, span.instrumentation_scope
        if id(resource) not in resources:
            resources[id(resource)] = _without_empties(
                resource={"attributes": _attributes(resource.attributes)},
                schemaUrl=resource.schema_url,
            ) | {"scopeSpans": []}
        key = id(resource), id(scope)
        if key not in scopes:
            scopes[key] = []
            resources[id(resource)]["scopeSpans"].append(_scope(span) | {"spans": scopes[key]})
        scopes[key].append(_span(span))
    return {"resourceSpans": list(resources.values())}


def _scope(span: ReadableSpan) -> Json:
    scope = span.instrumentation_scope
    if scope is None:
        return {}
    described = _without_empties(
        name=scope.name, version=scope.version, attributes=_attributes(scope.attributes)
    )
    return _without_empties(scope=described, schemaUrl=scope.schema_url)


def _span(span: ReadableSpan) -> Json:
    context, parent = span.context, span.parent
    encoded = _ids(context)
    if parent:
        encoded["parentSpanId"] = f"{parent.span_id:016x}"
    encoded["flags"] = _flags(context, parent)
    encoded["name"] = span.name
    encoded["kind"] = span.kind.value + 1  # OTLP keeps 0 for "unspecified"
    encoded["startTimeUnixNano"] = str(span.start_time or 0)
    encoded["endTimeUnixNano"] = str(span.end_time or 0)
    if attributes := _attributes(span.attributes):
        encoded["attributes"] = attributes
    if dropped := span.dropped_attributes:
        encoded["droppedAttributesCount"] = dropped
    if events := span.events:
        encoded["events"] = list(map(_event, events))
    if dropped := span.dropped_events:
        encoded["droppedEventsCount"] = dropped
    if links := span.links:
        encoded["links"] = list(map(_link, links))
    if dropped := span.dropped_links:
        encoded["droppedLinksCount"] = dropped
    if (status := span.status).status_code is not StatusCode.UNSET:
        encoded["status"] = _without_empties(
            code=status.status_code.value, message=status.description
        )
    return encoded


def _event(event: Event) -> Json:
    attributes = _attributes(event.attributes)
    return _without_empties(
        timeUnixNano=str(event.timestamp), name=event.name, attributes=attributes
    )


def _link(link: Link) -> Json:
    flags, attributes = _flags(link.context, link.context), _attributes(link.attributes)
    return _without_empties(**_ids(link.context), flags=flags, attributes=attributes)


def _ids(context: SpanContext) -> Json:
    ids = {"traceId": f"{context.trace_id:032x}", "spanId": f"{context.span_id:016x}"}
    if context.trace_state:
        ids["traceState"] = context.trace_state.to_header()
    return ids


def _flags(own: SpanContext, other: SpanContext | None) -> int:
    return (
        int(own.trace_flags) | _KNOWS_IF_REMOTE | (_IS_REMOTE if other and other.is_remote else 0)
    )


def _attributes(attributes: Mapping[str, Any] | None) -> list[Json]:
    return [
        {"key": key, "value": {"stringValue": value} if type(value) is str else _value(value)}
        for key, value in plain(attributes).items()
    ]


def _value(value: Any) -> Json:
    if isinstance(value, float):
        if math.isfinite(value):
            return {"doubleValue": float(value)}
        return {"doubleValue": "NaN" if math.isnan(value) else "-Infinity"[value > 0 :]}
    if isinstance(value, bool):
        return {"boolValue": value}
    if isinstance(value, int) and -(2**63) <= value < 2**63:
        return {"intValue": str(int(value))}
    if isinstance(value, str):
        return {"stringValue": str.__str__(value)}
    if isinstance(value, bytes):
        return {"bytesValue": base64.b64encode(value).decode()}
    if isinstance(value, Mapping):
        return {"kvlistValue": {"values": _attributes(value)}}
    if isinstance(value, Sequence):
        return {"arrayValue": {"values": [_value(item) for item in value]}}
    return {} if value is None else {"stringValue": str(value)}


def _without_empties(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value}
