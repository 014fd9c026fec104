"""Copies of spans that have ended, which the SDK does not let anyone change."""

from collections.abc import Mapping, Sequence
from typing import Any

from opentelemetry.sdk.trace import Event, ReadableSpan

from otelvoice._support.faults import report_fault
from otelvoice._tracing.totals import LateTotals


def changed_span(
    span: ReadableSpan, attributes: Mapping[str, Any], events: Sequence[Event]
) -> ReadableSpan:
    return ReadableSpan(
        span.name,
        span.context,
        span.parent,
        span.resource,
        attributes,
        events,
        span.links,
        span.kind,
        status=span.status,
        start_time=span.start_time,
        end_time=span.end_time,
        instrumentation_scope=span.instrumentation_scope,
    )


def with_totals(span: ReadableSpan, late: LateTotals) -> ReadableSpan:
    try:
        return changed_span(span, {**(span.attributes or {}), **late.attributes}, span.events)
    except Exception as error:
        report_fault("a turn's totals", error)
        return span
