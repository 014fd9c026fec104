"""Attribute values as they come back from other systems, some of which store only strings."""

import math
import re
from typing import Any

from otelvoice._model import names
from otelvoice._model.many import Many
from otelvoice._model.record import LONGEST_WAIT_MS
from otelvoice._model.span import Span
from otelvoice._model.turn import NS_PER_MS, failure_text


def as_number(value: Any) -> float | None:
    if type(value) is float and -1e18 < value < 1e18:
        return value
    if value is None or isinstance(value, bool):
        return None
    if isinstance(value, Many):
        return value.as_number()
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if math.isfinite(number) and abs(number) < 2**63 else None


def as_count(value: Any) -> int | None:
    if type(value) is int and 0 <= value < 2**53:
        return value
    number = as_number(value)
    return None if number is None or number < 0 else math.trunc(number)


def as_counts(value: Any) -> tuple[int, ...]:
    if value is None:
        return ()
    items = value if isinstance(value, list | tuple) else re.findall(r"\d+", str(value))
    return tuple(count for item in items if (count := as_count(item)) is not None)


def as_flag(value: Any) -> bool:
    return value is True or (isinstance(value, str) and value.lower() == "true")


def as_string(value: Any) -> str | None:
    if value is None or type(value) is str:
        return value
    return value.as_string() if isinstance(value, Many) else str(value)


def failure_of(span: Span) -> str | None:
    """A failed span's message: from its exception, or else its status."""
    raised = next((e.attributes for e in reversed(span.events) if e.name == "exception"), {})
    kind = raised.get("exception.type") or span.attributes.get(names.ERROR_TYPE) or ""
    return failure_text(str(kind), str(raised.get("exception.message") or span.status_message))


def ms_after(start: int, milliseconds: Any) -> int | None:
    number = as_number(milliseconds)
    return None if number is None else start + round(number * NS_PER_MS)


def as_duration(value: Any, unit_ns: int = 10**9) -> int | None:
    """In nanoseconds. Unknown arrives as 0, as -1, or as the Unix time."""
    number = as_number(value)
    if number is None or not 0 < number * unit_ns <= LONGEST_WAIT_MS * NS_PER_MS:
        return None
    return round(number * unit_ns)
