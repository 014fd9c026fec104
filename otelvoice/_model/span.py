"""One span, whatever file or SDK it came from. Times are Unix nanoseconds; ids are lower hex."""

from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct


class Event(Struct, gc=False):
    name: str
    time: int
    attributes: Mapping[str, Any]


class Span(Struct, gc=False):
    trace_id: str
    span_id: str
    parent_id: str | None
    name: str
    start: int
    end: int
    attributes: Mapping[str, Any]
    events: Sequence[Event]
    resource: Mapping[str, Any]
    failed: bool = False
    status_message: str = ""
