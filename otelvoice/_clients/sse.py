"""Server-sent events, parsed as the HTML standard says."""

import codecs
import re
from collections.abc import Iterable, Iterator

MAX_EVENT_CHARS = 2**20
_LINE_END = re.compile(r"\r\n|\r|\n")


def events(chunks: Iterable[bytes]) -> Iterator[tuple[str, str]]:
    """The type and data of each event, as soon as it is complete."""
    data: list[str] = []
    kind, size = "", 0
    for line in _lines(chunks):
        field, _, value = line.partition(":")
        value = value.removeprefix(" ")
        if not line:
            if data:
                yield kind or "message", "\n".join(data)
            kind, data, size = "", [], 0
        elif field == "data":
            data.append(value)
            size = _within_limit(size + len(line))
        elif field == "event":
            kind = value


def _lines(chunks: Iterable[bytes]) -> Iterator[str]:
    unfinished, ended_in_cr = "", False
    for text in codecs.iterdecode(chunks, "utf-8-sig", errors="replace"):
        # A CR ends its line at once; the LF that may follow in the next chunk ends nothing.
        fresh = text.removeprefix("\n") if ended_in_cr else text
        ended_in_cr = text.endswith("\r")
        *lines, unfinished = _LINE_END.split(unfinished + fresh)
        _within_limit(len(unfinished))
        yield from lines


def _within_limit(size: int) -> int:
    if size > MAX_EVENT_CHARS:
        raise ValueError(f"an event is over the limit of {MAX_EVENT_CHARS:,} characters")
    return size
