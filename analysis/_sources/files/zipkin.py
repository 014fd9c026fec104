"""Zipkin's v2 JSON."""

import json
from typing import Any

from msgspec import Struct, convert

from otelvoice._model import names
from otelvoice._model.span import Event, Span
from otelvoice.analysis._sources.files.otlp_json import checked_time
from otelvoice.analysis._sources.files.tags import hex_id, own_attributes, status_of
from otelvoice.analysis._sources.source import JsonFormat
from otelvoice.analysis._sources.vocabulary import WAITS, meaning_of


class _Annotation(Struct):
    timestamp: int
    value: str


class _Endpoint(Struct, rename="camel"):
    service_name: str | None = None


class _Span(Struct, rename="camel"):
    trace_id: str
    id: str
    parent_id: str | None = None
    name: str | None = None
    timestamp: int | None = None
    duration: int | None = None
    local_endpoint: _Endpoint | None = None
    tags: dict[str, Any] | None = None
    annotations: list[_Annotation] | None = None


def is_zipkin(value: dict[str, Any]) -> bool:
    if "traceId" not in value or "id" not in value:
        return False
    return not any(meaning_of(key).role in WAITS for key in value)  # else it is a row of turns


def zipkin_spans(value: dict[str, Any]) -> list[Span]:
    span = convert(value, _Span, strict=False)
    if span.timestamp is None:  # only tags that were reported later
        return []
    return [
        Span(
            hex_id(span.trace_id, 32),
            hex_id(span.id),
            hex_id(span.parent_id) if span.parent_id else None,
            span.name or "",
            checked_time(span.timestamp * 1000),
            checked_time((span.timestamp + (span.duration or 0)) * 1000),
            own_attributes(span.tags or {}),
            [annotation_event(note.value, note.timestamp) for note in span.annotations or ()],
            {names.SERVICE: span.local_endpoint.service_name} if span.local_endpoint else {},
            *status_of(span.tags or {}),
        )
    ]


def annotation_event(text: str, unix_us: int) -> Event:
    """Exporters write an event as `{"name": {…}}`, `"name":{…}`, `name|{…}|0` or `name`."""
    time = checked_time(unix_us * 1000)
    name, bar, rest = text.partition("|{")
    as_json = f"{{{json.dumps(name)}: {{{rest.rpartition('|')[0]}}}" if bar else text
    try:
        ((name, attributes),) = json.loads(f"{{{text}}}" if text[:1] == '"' else as_json).items()
        return Event(name, time, dict(attributes or {}))
    except (ValueError, TypeError, AttributeError, RecursionError):
        return Event(text, time, {})


SOURCE = JsonFormat("Zipkin JSON", is_zipkin, zipkin_spans)
