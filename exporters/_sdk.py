"""From the SDK's spans to the model's."""

from collections.abc import Mapping
from typing import Any

from opentelemetry.sdk.trace import ReadableSpan

from otelvoice._model.span import Event, Span


def from_sdk(span: ReadableSpan) -> Span:
    return Span(
        f"{span.context.trace_id:032x}",
        f"{span.context.span_id:016x}",
        f"{span.parent.span_id:016x}" if span.parent else None,
        span.name,
        span.start_time or 0,
        span.end_time or 0,
        plain(span.attributes),
        [Event(event.name, event.timestamp, plain(event.attributes)) for event in span.events],
        span.resource.attributes,
        not span.status.is_ok,
        span.status.description or "",
    )


def plain(attributes: Mapping[str, Any] | None) -> Mapping[str, Any]:
    """A plain dict, which is much faster to iterate over than the SDK's mapping."""
    copy = getattr(attributes, "copy", None)
    return copy() if copy else dict(attributes or {})
