"""Puts messages together from raw JSON or server-sent events, however the chunks cut them.

An SSE library will not do: the app pulls the items, and they are often lines without their ends.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

from otelvoice._tracing.items.shapes import UNKNOWN

KEEP_ALIVE = re.compile(r"ping|pong|keep.?alive|heartbeat", re.IGNORECASE)

_MAX_CHARS_READ = 2**24  # for one message, over all the tries to parse it
_SSE_FIELDS = ("data:", "event:", "id:", "retry:", ":")
_JSON_START = re.compile(r'\[?\s*\{\s*(".|\})')
_CUT_JSON_START = re.compile(r'\[?\s*(\{\s*"?)?')
_MESSAGE_OR_LINE = re.compile(r"[\s,\[\]]*(?:(?:data: ?)?(\{)|([^\r\n]*)([\r\n]?))")
_NEXT_MESSAGE = re.compile(r"\n(?=data:|\{)")
_BINARY = re.compile("[\x00-\x08\x0e-\x1f\x7f]|\ufffd...")  # a cut character may end a chunk
_decode = json.JSONDecoder().raw_decode


class Framing:
    def __init__(self, longest_held: int) -> None:
        """A first chunk of up to `longest_held` bytes may be held back, if it could be framing."""
        self._longest_held = longest_held
        self._is_framed = False
        self._unframed: set[type] = set()  # a websocket may send JSON as str, and audio as bytes
        self._held = b""  # the first bytes, while they are too few to tell
        self._pieces: list[str] = []  # of a message that is not yet complete
        self._chars_read = 0

    def messages(self, item: Any) -> Iterator[Any]:
        """The messages that `item` completes. An item that is not framed is its own message."""
        if not isinstance(item, str | bytes | bytearray) or type(item) in self._unframed:
            yield item
        elif isinstance(item, str):
            yield from self._add(item) if self._is_framed else self._first_of_text(item)
        elif self._is_framed and b"\0" not in item:
            yield from self._add(item.decode(errors="replace"))
        else:
            yield from self._first_of_bytes(item)

    def _first_of_text(self, text: str) -> Iterator[Any]:
        """These may be tokens of the answer, so what only looks like framing is not held back."""
        start = text.strip()
        if _JSON_START.match(start):
            yield from list(self._add(text)) or [UNKNOWN]
            self._is_framed = bool(self._pieces)
        elif start.startswith(_SSE_FIELDS):
            if not start.startswith(":") or "\n" in text:  # a lone comment proves nothing
                self._is_framed = True
                yield from self._add(text)
        else:
            if start and not KEEP_ALIVE.fullmatch(start):
                self._unframed.add(type(text))
            yield text

    def _first_of_bytes(self, item: bytes | bytearray) -> Iterator[Any]:
        data, self._held = self._held + item, b""
        start = data[:200].decode(errors="replace").lstrip()
        is_framed = start.startswith(_SSE_FIELDS) or _JSON_START.match(start)
        is_cut = _CUT_JSON_START.fullmatch(start) or any(f.startswith(start) for f in _SSE_FIELDS)
        if is_framed and not _BINARY.search(start):
            self._is_framed = True
            yield from self._add(data.decode(errors="replace"))
        elif is_cut and len(item) <= self._longest_held and len(data) < 200:
            self._held = data
        else:
            self._unframed.add(type(item))
            yield data

    def _add(self, text: str) -> Iterator[Any]:
        if self._pieces and text.startswith("data:"):  # the items are lines without their ends
            text = "\n" + text
        self._pieces.append(text)
        self._chars_read += len(text)
        if self._chars_read > _MAX_CHARS_READ:
            self._pieces, self._chars_read = [], 0
            yield UNKNOWN
        elif "}" in text or "\n" in text or len(self._pieces) == 1:
            text, position = "".join(self._pieces), 0
            while found := _next_message(text, position):
                message, position = found
                yield message
            self._pieces = [text[position:]] if text[position:].strip() else []
            self._chars_read = (0 if position else self._chars_read) + len(text) - position


def _next_message(text: str, position: int) -> tuple[Any, int] | None:
    """A message and where it ends, or None if the rest of it has not come."""
    match = _MESSAGE_OR_LINE.match(text, position)
    assert match, "every part of the pattern is optional"
    brace, line, line_end = match.groups()
    if brace:
        try:
            return _decode(text, match.start(1))
        except (ValueError, RecursionError):
            following = _NEXT_MESSAGE.search(text, match.end())
            return (UNKNOWN, following.end()) if following else None
    field, _, value = line.partition(":")
    if field == "data" and not "[DONE]".startswith(value := value.strip()):
        return None if KEEP_ALIVE.fullmatch(value) else UNKNOWN, match.end()
    if not line_end:
        return None
    return None if line.startswith(_SSE_FIELDS) else UNKNOWN, match.end()
