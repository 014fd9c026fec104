"""One object or row for each span, as home-made exporters, Phoenix and Langfuse write them."""

import json
import re
from functools import lru_cache
from typing import Any

from otelvoice._assembly.values import as_number
from otelvoice._model import names
from otelvoice._model.span import Event, Span
from otelvoice.analysis._sources.cells import as_label, is_unknown
from otelvoice.analysis._sources.files.otlp_json import attributes_in, checked_time, hex_of
from otelvoice.analysis._sources.files.tags import hex_id
from otelvoice.analysis._sources.source import JsonFormat
from otelvoice.analysis._sources.table import Row, field_of, objects_in, structure_in
from otelvoice.analysis._sources.units import MS_PER, UNIT_WORDS, unix_ns, unix_unit
from otelvoice.analysis._sources.vocabulary import meaning_of, words_of

# Each field's names, without the words for units and clocks. Of several, the first here is used.
_NAMES = {
    "trace": ("trace id", "context trace id", "span context trace id", "trace trace id", "trace"),
    "span": ("context span id", "span context span id", "trace span id", "span id", "id", "span"),
    "parent": (
        "parent span id",
        "parent id",
        "trace parent id",
        "parent observation id",
        "parent span context span id",
        "parent span context",
        "parent",
    ),
    "name": ("name", "span name", "operation name", "operation"),
    "start": ("start", "started", "begin", "t0", ""),  # the last is a bare `timestamp`
    "end": ("end", "ended", "stop", "stopped", "finish", "finished", "t1"),
    "duration": ("duration", "dur", "elapsed", "latency"),
    "attributes": ("attributes", "span attributes", "attrs", "tags", "properties"),
    "resource": ("resource", "resource attributes"),
    "service": ("service name", "service"),
    "events": ("events",),
    "status": ("status code", "status status code", "status", "level"),
    "metadata": ("metadata",),
}
_CLOCK_WORDS = frozenset(
    (*UNIT_WORDS, "time", "timestamp", "ts", "t", "at", "unix", "epoch", "utc", "iso")
)
_CONTEXTS = ("context", "spanContext", "span_context", "parentSpanContext", "status")
_FAILED = ("2", "error", "status_code_error", "statuscode.error")
_DEEPEST = 8


@lru_cache(256)
def _keys_of(keys: tuple[str, ...]) -> dict[str, str]:
    plain = {
        " ".join(w for w in words_of(key).split() if w not in _CLOCK_WORDS): key
        for key in reversed(keys)
    }
    found = {field: [plain[n] for n in known if n in plain] for field, known in _NAMES.items()}
    return {field: keys[0] for field, keys in found.items() if keys}


def _fields(value: Row) -> tuple[Row, dict[str, str]]:
    for key in _CONTEXTS:
        if isinstance(inner := value.get(key), dict):
            value = value | {f"{key}.{name}": each for name, each in inner.items()}
    return value, _keys_of(tuple(value))


def is_flat_span(value: Row) -> bool:
    keys = _fields(value)[1]
    if not {"span", "name", "start"} <= keys.keys():
        return False
    if "trace" not in keys:  # it cannot be read, but must not pass for a turn
        return "parent" in keys and bool(
            re.search("span|observation", f"{keys['span']}{keys['parent']}".lower())
        )
    if "end" in keys or "duration" not in keys:
        return "end" in keys
    # Zipkin has a `timestamp` and a `duration` too, but keeps its attributes in `tags`.
    has_unit = meaning_of(keys["duration"]).unit is not None
    return keys.get("attributes", "tags") != "tags" or (has_unit and "parent" in keys)


def flat_spans(value: Row) -> list[Span]:
    value, keys = _fields(value)
    found = {field: value[key] for field, key in keys.items() if not is_unknown(value[key])}
    if "trace" not in found or "span" not in found:
        raise ValueError("it has no trace id or no span id")
    start = _time(found.get("start"), keys["start"])
    if "end" in found:
        end = _time(found["end"], keys["end"])
    elif "duration" in found:
        end = checked_time(start + _length(found, keys))
    else:
        raise ValueError("the span has not ended")
    attributes, resource = _attributes(value, found)
    parent = found.get("parent")
    parent = parent.get("span_id", parent.get("spanId")) if isinstance(parent, dict) else parent
    parent_id = _id(parent) if parent else ""
    span = Span(
        _id(found["trace"], 32),
        _id(found["span"]),
        parent_id if parent_id.strip("0") else None,
        str(found.get("name", "")),
        start,
        end,
        attributes,
        list(map(_event, objects_in(found.get("events")))),
        resource,
        str(found.get("status")).lower() in _FAILED,
    )
    return [span]


def _id(value: Any, digits: int = 16) -> str:
    """The SDK holds an id as a number, and some exporters leave it so."""
    return f"{value:0{digits}x}" if isinstance(value, int) else hex_id(hex_of(str(value)), digits)


def _time(value: Any, key: str) -> int:
    if isinstance(value, list) and len(value) == 2:  # JavaScript's seconds and nanoseconds
        value = round(as_number(value[0]) or 0) * 10**9 + round(as_number(value[1]) or 0)
    if (time := unix_ns(value)) is None:
        raise ValueError(f"{key} is {value!r:.50}, not a date or a Unix time")
    return time


def _length(found: Row, keys: dict[str, str]) -> int:
    """A duration that names no unit has that of the start."""
    length, key = found["duration"], keys["duration"]
    if isinstance(length, list) and len(length) == 2:
        return round((as_number(length[0]) or 0) * 1e9 + (as_number(length[1]) or 0))
    unit = meaning_of(key).unit or unix_unit(as_number(found["start"]) or 0)
    unit = unit or ("ns" if keys.get("attributes") == "SpanAttributes" else None)  # ClickHouse
    if unit is None or (number := as_number(length)) is None:
        raise ValueError(f"the unit of {key} is unknown: name it duration_ms, or add an end_time")
    return round(number * MS_PER[unit] * 1e6)


def _attributes(value: Row, found: Row) -> tuple[Row, Row]:
    """The span's, and its resource's."""
    attributes = _pairs(found.get("attributes"))
    resource = _pairs(field_of(found, "resource", "attributes") or found.get("resource"))
    dotted = {
        key: each for key, each in value.items() if key.startswith(("attributes.", "metadata."))
    }
    for key, each in _pairs(dotted | {"metadata": structure_in(found.get("metadata"))}).items():
        # Phoenix has a column for each first word, and Langfuse keeps both in `metadata`.
        group, _, name = key.removeprefix("metadata.").partition(".")
        if name and group in ("attributes", "resourceAttributes"):
            (attributes if group == "attributes" else resource)[name] = each
    if not attributes and found.keys().isdisjoint(("attributes", "metadata")):
        # Honeycomb, and some exporters, put each attribute beside the span's own fields.
        own = {*_keys_of(tuple(value)).values(), *_CONTEXTS}
        attributes = _pairs({k: v for k, v in value.items() if k not in own and not dotted})
    if "metadata" in found:  # Langfuse moves these two out of the attributes
        attributes = _pairs({key: value.get(key) for key in ("input", "output")}, 0) | attributes
    if isinstance(found.get("service"), str):
        resource.setdefault(names.SERVICE, found["service"])
    return attributes, resource


def _pairs(value: Any, depth: int = _DEEPEST, prefix: str = "") -> Row:
    """Attributes with dotted names again, and with JSON as text again."""
    value = structure_in(value)
    if isinstance(value, list) and all("key" in each for each in objects_in(value)):
        return attributes_in(value)
    pairs: Row = {}
    for key, each in value.items() if isinstance(value, dict) else ():
        name = f"{prefix}{key}"
        if name in ("metadata.attributes", "metadata.resourceAttributes"):
            each = structure_in(each)
        is_json = name.startswith(("lk.", "attributes.lk.")) or ".lk." in name
        if isinstance(each, dict) and depth and not (is_json and name.endswith("_metrics")):
            pairs |= _pairs(each, depth - 1, f"{name}.")
        elif isinstance(each, dict) or objects_in(each):
            pairs[name] = json.dumps(as_label(each))
        elif (label := as_label(each)) is not None:
            pairs[name] = label
    return pairs


def _event(event: Row) -> Event:
    key = next((key for key in event if words_of(key).startswith("time")), "time")
    return Event(
        str(event.get("name")), _time(event.get(key), key), _pairs(event.get("attributes"))
    )


SOURCE = JsonFormat("one span a line or row", is_flat_span, flat_spans)
