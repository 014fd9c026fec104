"""Finds the JSON values in a file: one a line, or printed over many, among any other text."""

import json
import re
from collections.abc import Iterator
from typing import Any

import msgspec

from otelvoice._support.text import decode_text
from otelvoice.analysis._sources.input_file import MAX_DOCUMENT_BYTES, InputFile

_OPENS_BLOCK = re.compile(rb"(\{|\[|\[\s*\{|\{.*[\[{,])\s*$")
# A line inside pretty-printed JSON. Logs indent lines too, but not before these characters.
_INSIDE_BLOCK = re.compile(rb'\s*["\]},]|\s+([{\[]|(-?[\d.eE+-]+|true|false|null|NaN),?\s*$)')
_CLOSES_BLOCK = re.compile(rb"[\]}][\]}\s]*$")
_BETWEEN = re.compile(r"[\s,]+")
_decoder = json.JSONDecoder()


def json_texts(file: InputFile) -> Iterator[tuple[int, bytes]]:
    """Each piece of text that may be one JSON value, with the number of its first line."""
    block, first = bytearray(), 0
    for number, line in file.lines():
        line = line.removeprefix(b"\xef\xbb\xbf")  # where files were joined
        if block and (block.startswith(b"[") or _INSIDE_BLOCK.match(line)):
            block += line
            if len(block) > MAX_DOCUMENT_BYTES:
                raise file.too_large(f"the document at line {first}")
            if _CLOSES_BLOCK.match(line) and (line[:1] == b"]") == block.startswith(b"["):
                yield first, bytes(block)
                block.clear()
            continue
        text = (
            line if len(line) > 999 and line[:1] == b"{" else line.strip()
        )  # spare a long line a copy
        if len(text) < 200 and _OPENS_BLOCK.match(text):
            if block:
                yield first, bytes(block)
            block, first = bytearray(text + b"\n"), number
        elif text:
            yield number, text  # within a block, it is a log line from another thread
    if block:
        yield first, bytes(block)


def parse_json(text: bytes) -> list[Any]:
    """The values in `text`: one, or several with nothing but commas between them.

    Raises `ValueError`. Takes NaN, which Python writes, and text that is not UTF-8.
    """
    try:
        try:
            return [msgspec.json.decode(text)]
        except (msgspec.DecodeError, UnicodeDecodeError):
            return list(_values(decode_text(text).strip()))
    except json.JSONDecodeError as error:
        torn = error.pos >= len(error.doc.rstrip()) or error.msg.startswith("Unterminated")
        raise ValueError("it is cut short" if torn else f"not JSON ({error.msg})") from None
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def _values(text: str) -> Iterator[Any]:
    place = 0
    while place < len(text):
        value, end = _decoder.raw_decode(text, place)
        yield value
        between = _BETWEEN.match(text, end)
        place = between.end() if between else end
