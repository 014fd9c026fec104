"""Names the SDK's limit that costs a turn some of its data, since the SDK does not."""

import os
from typing import Any

from otelvoice._support.losses import count_dropped, warn_once

_ATTRIBUTES = ("OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT", "OTEL_ATTRIBUTE_COUNT_LIMIT")
_EVENTS = ("OTEL_SPAN_EVENT_COUNT_LIMIT",)
# For each limit, its variables in order of precedence, and the least that an ordinary turn needs.
_NEEDS = {
    _ATTRIBUTES: 48,
    _EVENTS: 16,
    ("OTEL_EVENT_ATTRIBUTE_COUNT_LIMIT", "OTEL_ATTRIBUTE_COUNT_LIMIT"): 2,
    ("OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT", "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT"): 64,
}


def warn_of_low_limits() -> None:
    for variables, needed in _NEEDS.items():
        name, value = _setting(variables)
        if value.isdecimal() and int(value) < needed:
            warn_once(
                name,
                f"{name}={value} cuts the spans of a voice turn, so their figures may be missing "
                f"or wrong. Raise it to {needed} or more",
            )


def has_attribute_limits() -> bool:
    return any(name in os.environ for names in _NEEDS for name in names if "ATTRIBUTE" in name)


def attributes_lost(span: Any) -> str:
    """Count and log the loss, and return the turn's problem."""
    return _lost("attributes", span.dropped_attributes, _ATTRIBUTES)


def events_lost(span: Any) -> str:
    return _lost("events", span.dropped_events, _EVENTS)


def _lost(what: str, count: int, variables: tuple[str, ...]) -> str:
    name, _ = _setting(variables)
    problem = f"a span had more {what} than {name} allows"
    count_dropped(f"{what} over {name}", count)
    warn_once(name, f"{problem}, so its turn is incomplete. Raise that, or the app's SpanLimits")
    return problem


def _setting(variables: tuple[str, ...]) -> tuple[str, str]:
    name = next((name for name in variables if name in os.environ), variables[0])
    return name, os.environ.get(name, "").strip()
