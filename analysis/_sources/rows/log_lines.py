"""The fields in a line of a log: JSON or a Python dict after some text, or `key=value` pairs."""

import json
import re
from typing import Any

from otelvoice._support.text import decode_text
from otelvoice.analysis._sources.table import Row, structure_in
from otelvoice.analysis._sources.vocabulary import Role, meaning_of

_LONGEST_LINE = 2**20
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_OBJECT = re.compile(r"""\{\s*["']""")
_PAIR = re.compile(r"""\b(\w{1,60})=('[^']{0,200}'|"[^"]{0,200}"|[^\s,;|)]+)""")
_PIPECAT_TTFB = re.compile(r"\b(\w{1,80}#\d+) TTFB: ([\d.e-]+)")
_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d([.,]\d+)?(Z|[-+]\d\d:?\d\d)?")
_LOGGED = re.compile(rb"\d\d:\d\d:\d\d|\b(TRACE|DEBUG|INFO|WARN|WARNING|ERROR|CRITICAL)\b")
# The logger's own part of a line: everything up to its level, its name or its last separator.
_BEFORE_MESSAGE = re.compile(r".*(?: - |\| |\] |\b(?:DEBUG|INFO|WARNING):?\s+(?:\S*[.:]\S*\s+)?)")
_VAGUE = (None, Role.UNKNOWN, Role.OTHER, Role.RESPONSE, Role.TOTAL)
_decoder = json.JSONDecoder()


def is_logged(line: bytes) -> bool:
    """Whether it begins as a logger's lines do."""
    return bool(_LOGGED.search(line[:100]))


def fields_in(line: bytes) -> Row | None:
    """With the line's `message` and `timestamp`, unless it has its own."""
    if len(line) > _LONGEST_LINE or not (b"{" in line or b"=" in line or b" TTFB: " in line):
        return None
    text = _COLOUR.sub("", line.decode() if line.isascii() else decode_text(line))
    found = _object(text) or _ttfb(text) or _pairs(text)
    if found is None:
        return None
    fields, before = found[0], text[: found[1]][:500]
    if time := _TIME.search(before):
        fields.setdefault("timestamp", time[0])
    message = _BEFORE_MESSAGE.sub("", _TIME.sub("", before), count=1).strip(" :([|-")
    fields.setdefault("message", message or None)
    return fields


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


def _pairs(text: str) -> tuple[Row, int] | None:
    """Only where a key is plainly a voice agent's, since any program may log `latency=3`."""
    pairs = list(_PAIR.finditer(text))
    if all(meaning_of(pair[1]).role in _VAGUE for pair in pairs):
        return None
    return {pair[1]: _value(pair[2]) for pair in reversed(pairs)}, pairs[0].start()


def _value(text: str) -> Any:
    return None if text == "None" else text.strip("'\"")
