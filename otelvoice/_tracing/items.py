"""Tells the answer's first text or sound from what common clients send before it."""

import json
import re
from collections.abc import Callable, Mapping
from enum import Enum
from typing import Any


class Item(Enum):
    NOTHING = 0  # a header, a role, a keep-alive, a thought
    SILENCE = 1
    OUTPUT = 2
    UNKNOWN = 3


Classifier = Callable[[Any], Item]

_ABSENT = object()
# The events of Anthropic's and OpenAI's APIs that bring text, and the field that holds it.
_TEXT_OF_EVENT = {
    "content_block_delta": "delta",
    "text_delta": "text",
    "text": "text",
    "response.output_text.delta": "delta",
    "response.refusal.delta": "delta",
    "content.delta": "delta",
    "chunk": "chunk",
}
_OTHER_EVENTS = re.compile(
    "message|content|response[.]|ping|error|thinking|reasoning|signature|input_json|citation|tool_"
)
_TEXT_FIELDS = ("choices", "delta", "message", "content", "text", "response")
_AUDIO_FIELDS = ("audio_float_array", "audio", "frame", "data")
_SSE_LINES = ("data:", "event:", "id:", "retry:", ":")
_SILENT_BYTES = (b"\x00", b"\xff\x7f", b"\xd5\x55")  # PCM, μ-law, A-law
_FAINTEST = 0.001  # of full scale: -60 dBFS


def classifier_for(kind: str, own: Callable[[Any], object] | None) -> Classifier:
    if own is not None:
        return lambda item: Item.OUTPUT if own(item) else Item.NOTHING
    if kind == "llm":
        return _AnswerText()
    return _AnswerAudio() if kind == "tts" else lambda _: Item.OUTPUT


def _field(item: Any, name: str) -> Any:
    return item.get(name, _ABSENT) if isinstance(item, Mapping) else getattr(item, name, _ABSENT)


class _AnswerText:
    def __init__(self) -> None:
        self._so_far = ""

    def __call__(self, item: Any) -> Item:
        text = _text_of(item)
        if text is None:  # of a kind that we do not know
            return Item.OUTPUT
        so_far = (self._so_far + text).lstrip()
        if so_far.startswith("<think>"):
            thought, closed, so_far = so_far.partition("</think>")
            if not closed:
                self._so_far = "<think>" + thought[len("<think>") :][-len("</think>") :]
                return Item.NOTHING
        self._so_far = so_far.lstrip()
        return Item.NOTHING if "<think>".startswith(self._so_far) else Item.OUTPUT


def _text_of(item: Any) -> str | None:
    if item is None:
        return ""
    if isinstance(item, bytes | bytearray):
        item = item.decode(errors="replace")
    if isinstance(item, str):
        return _text_of_sse(item) if item.startswith(_SSE_LINES) else item
    if isinstance(item, list):
        return "".join(_text_of(part) or "" for part in item)
    kind = _field(item, "type")
    if isinstance(kind, str) and kind in _TEXT_OF_EVENT:
        return _inner_text(_field(item, _TEXT_OF_EVENT[kind]))
    if isinstance(kind, str) and _OTHER_EVENTS.match(kind):
        return ""
    for name in _TEXT_FIELDS:
        if (inner := _field(item, name)) is not _ABSENT:
            return _inner_text(inner)
    return "" if isinstance(item, Mapping) and (not item or "usage" in item) else None


def _inner_text(value: Any) -> str:
    return value if isinstance(value, str) else _text_of(value) or ""


def _text_of_sse(lines: str) -> str:
    data = [line[len("data:") :] for line in lines.splitlines() if line.startswith("data:")]
    texts = []
    for payload in data:
        try:
            texts.append(_inner_text(json.loads(payload)))
        except ValueError:
            texts.append("" if payload.strip() == "[DONE]" else payload)
    return "".join(texts)


class _AnswerAudio:
    def __init__(self) -> None:
        self._in_header = False
        self._held = b""

    def __call__(self, item: Any) -> Item:
        if item is None:
            return Item.NOTHING
        if isinstance(item, bytes | bytearray | memoryview):
            return self._of_bytes(bytes(item))
        if isinstance(item, str):  # base64
            return Item.OUTPUT if item else Item.NOTHING
        if hasattr(item, "shape"):
            return _of_array(item)
        if isinstance(item, tuple) and (arrays := [p for p in item if hasattr(p, "shape")]):
            return _of_array(arrays[0])  # with its sample rate
        for name in _AUDIO_FIELDS:
            if (inner := _field(item, name)) is not _ABSENT:
                return self(inner)
        return Item.NOTHING if isinstance(item, Mapping | list) and not item else Item.OUTPUT

    def _of_bytes(self, chunk: bytes) -> Item:
        chunk, self._held = self._held + chunk, b""
        if self._in_header or chunk.startswith(b"RIFF"):
            _, found, rest = chunk.partition(b"data")  # then four bytes of length, then samples
            self._in_header = len(rest) < 4
            if self._in_header:
                self._held = found + rest or chunk[-3:]
                return Item.NOTHING
            chunk = rest[4:]
        if not chunk:
            return Item.NOTHING
        return Item.OUTPUT if all(chunk.strip(quiet) for quiet in _SILENT_BYTES) else Item.SILENCE


def _of_array(samples: Any) -> Item:
    if 0 in samples.shape:
        return Item.NOTHING
    full_scale = 32_768 if "int" in str(samples.dtype) else 1
    peak = max(float(samples.max()), -float(samples.min()))
    return Item.OUTPUT if peak > _FAINTEST * full_scale else Item.SILENCE
