"""The fields in a line of a log: JSON or a Python dict, `key=value`, or `Label: 1.2s`."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from otelvoice._support.text import decode_text
from otelvoice.analysis._sources.column_options import ColumnOptions
from otelvoice.analysis._sources.table import Row, structure_in
from otelvoice.analysis._sources.vocabulary import Role, meaning_of, words_of

_LONGEST_LINE = 2**20
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_OBJECT = re.compile(r"""\{\s*["']""")
_PAIR = re.compile(r"""\b(\w{1,60})=('[^']{0,200}'|"[^"]{0,200}"|[^\s,;|)]+)""")
_LABELLED = re.compile(
    r"\b([A-Za-z]\w{0,30}(?:[ -]\w{1,30}){0,9}): (\d+(?:\.\d+)? ?(?:ms|s|secs?|seconds))\b"
)
_HAS_LABELLED = re.compile(rb": [\d.]+ ?m?s")
_PRINTED_FIELD = re.compile(rb"(\w{1,60}): (.{1,200})")
# Where Docker, CloudWatch, Loki, Google Cloud and webhook gateways keep what the app wrote.
_SHIPPED = ("message", "@message", "msg", "log", "line", "textPayload", "body", "payload")
# A service's own line, or MetricsLogObserver's, which has brackets and the model's name.
_PIPECAT_TTFB = re.compile(r"\b(\w{1,80}#\d+)\]? TTFB(?: \(.{1,100}?\))?: ([\d.e-]+)")
_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d([.,]\d+)?(Z|[-+]\d\d:?\d\d)?")
_LOGGED = re.compile(rb"\d\d:\d\d:\d\d|\b(TRACE|DEBUG|INFO|WARN|WARNING|ERROR|CRITICAL)\b")
# The logger's own part of a line: everything up to its level, its name or its last separator.
_BEFORE_MESSAGE = re.compile(r".*(?: - |\| |\] |\b(?:DEBUG|INFO|WARNING):?\s+(?:\S*[.:]\S*\s+)?)")
_VAGUE = (None, Role.UNKNOWN, Role.OTHER, Role.RESPONSE, Role.TOTAL)
_decoder = json.JSONDecoder()


class Labelled(dict[str, Any]):
    """Fields from text meant for people. They are used only if the log has no better waits."""


def is_logged(line: bytes) -> bool:
    """Whether it begins as a logger's lines do."""
    return bool(_LOGGED.search(line[:100]))


def fields_in(line: bytes, columns: ColumnOptions) -> Row | None:
    """With the line's `message` and `timestamp`, unless it has its own."""
    may_have_fields = b"{" in line or b"=" in line or b" TTFB" in line
    if len(line) > _LONGEST_LINE or not (may_have_fields or _HAS_LABELLED.search(line)):
        return None
    text = _COLOUR.sub("", line.decode() if line.isascii() else decode_text(line))
    found = _object(text)
    if found is None or text[: found[1]].endswith("="):  # then the object is only one value
        found = _ttfb(text) or _pairs(text, columns) or found or _labelled(text, columns)
    if found is None:
        return None
    fields, before = found[0], text[: found[1]][:500]
    if time := _TIME.search(before):
        fields.setdefault("timestamp", time[0])
    message = _BEFORE_MESSAGE.sub("", _TIME.sub("", before), count=1).strip(" :([|-")
    fields.setdefault("message", message or None)
    return fields


def shipped_in(entry: Row, columns: ColumnOptions) -> Row | None:
    """The fields of the line that a log shipper's entry holds as text, over the entry's own."""
    for key in _SHIPPED:
        text = entry.get(key)
        if isinstance(text, str) and (fields := fields_in(text.encode(errors="replace"), columns)):
            around = {
                k: v for k, v in entry.items() if k != key and isinstance(v, str | int | float)
            }
            return type(fields)(around | {k: v for k, v in fields.items() if v is not None})
    return None


def with_printed_fields(texts: Iterable[tuple[int, bytes]]) -> Iterator[tuple[int, bytes]]:
    """Node's pino-pretty prints each field on a line of its own, under `LLM metrics`."""
    first, parts = 0, list[bytes]()
    for number, text in texts:
        if parts and (found := _PRINTED_FIELD.fullmatch(text)):
            parts.append(b"%s=%s" % found.groups())
            continue
        if parts:
            yield first, b" ".join(parts)
        first, parts = number, [text] * text.endswith((b" metrics", b" metrics\x1b[39m"))
        if not parts:
            yield number, text
    if parts:
        yield first, b" ".join(parts)


def _object(text: str) -> tuple[Row, int] | None:
    if not (opening := _OBJECT.search(text)):
        return None
    start = opening.start()
    try:
        value = _decoder.raw_decode(text, start)[0]
    except (ValueError, RecursionError):
        value = structure_in(text[start : text.rfind("}") + 1])
    return (value, start) if isinstance(value, dict) else None


def _ttfb(text: str) -> tuple[Row, int] | None:
    found = _PIPECAT_TTFB.search(text)
    return found and ({"type": "ttfb", "processor": found[1], "value": found[2]}, found.start())


def _pairs(text: str, columns: ColumnOptions) -> tuple[Row, int] | None:
    """Only where a key is chosen or is plainly a voice agent's: any program may log `latency=3`."""
    pairs = list(_PAIR.finditer(text))
    fields = {pair[1]: _value(pair[2]) for pair in reversed(pairs)}
    if all(meaning_of(key).role in _VAGUE for key in fields) and not columns.names_any(fields):
        return None
    return fields, pairs[0].start()


def _labelled(text: str, columns: ColumnOptions) -> tuple[Row, int] | None:
    pairs = list(_LABELLED.finditer(text))
    fields = {re.sub(r".*\b(DEBUG|INFO) ", "", pair[1]): pair[2] for pair in reversed(pairs)}
    is_vague = (meaning_of(k).role in _VAGUE and words_of(k) != "total latency" for k in fields)
    if all(is_vague) and not columns.names_any(fields):
        return None
    return Labelled(fields), pairs[0].start()


def _value(text: str) -> Any:
    return None if text == "None" else text.strip("'\"")
