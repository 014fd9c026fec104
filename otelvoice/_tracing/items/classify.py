"""Says of each item whether it holds some of the answer."""

import base64
import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from enum import IntEnum
from typing import Any

from otelvoice._tracing.items.containers import audio_start
from otelvoice._tracing.items.framing import KEEP_ALIVE, Framing
from otelvoice._tracing.items.shapes import AUDIO, BYTES, TEXT, UNKNOWN, Shapes


class Item(IntEnum):
    """An item with several parts counts as the highest of them."""

    NOTHING = 0  # a header, a role, a keep-alive, reasoning, a tool call
    SILENCE = 1
    UNKNOWN = 2
    OUTPUT = 3


Classifier = Callable[[Any], Item]

_THINK, _END_THINK = "<think>", "</think>"
_BASE64 = re.compile(r"[\w+/-]+={0,2}", re.ASCII)
_SILENT_BYTES = (b"\x00", b"\x80", b"\xff\x7f", b"\xd5\x55")  # PCM, 8-bit PCM, μ-law, A-law
_FAINTEST = 0.001  # of full scale, which is -60 dBFS


def classifier_for(kind: str, is_output: Callable[[Any], object] | None) -> Classifier:
    if is_output is not None:
        return lambda item: Item.OUTPUT if is_output(item) else Item.NOTHING
    if kind == "llm":
        return _Text(TEXT, Framing(longest_held=200))
    return _Audio() if kind == "tts" else lambda _: Item.OUTPUT


class _Classifier(ABC):
    def __init__(self, shapes: Shapes, framing: Framing) -> None:
        self._shapes, self._framing = shapes, framing

    def __call__(self, item: Any) -> Item:
        found = Item.NOTHING
        for message in self._framing.messages(item):
            for payload in self._shapes.payloads(message):
                found = max(found, Item.UNKNOWN if payload is UNKNOWN else self._judge(payload))
                if found is Item.OUTPUT:
                    return found
        return found

    @abstractmethod
    def _judge(self, payload: Any) -> Item: ...


class _Text(_Classifier):
    _so_far = ""  # enough of the text to recognise a tag that is split over items

    def _judge(self, payload: Any) -> Item:
        if isinstance(payload, BYTES):
            payload = bytes(payload).decode(errors="replace")
        if not isinstance(payload, str) or "\0" in payload:  # token ids, or a binary protocol
            return Item.UNKNOWN
        text = (self._so_far + payload).lstrip()
        if text.startswith(_THINK):
            thought, is_closed, text = text.removeprefix(_THINK).partition(_END_THINK)
            if not is_closed:
                self._so_far = _THINK + thought[-len(_END_THINK) :]
                return Item.NOTHING
        self._so_far = text.lstrip()
        return Item.NOTHING if _THINK.startswith(self._so_far) else Item.OUTPUT


class _Audio(_Classifier):
    def __init__(self) -> None:
        super().__init__(AUDIO, Framing(longest_held=3))  # audio may be any bytes at all
        self._header = bytearray()  # the bytes so far, while they may all be a file's header

    def _judge(self, payload: Any) -> Item:
        if isinstance(payload, BYTES):
            return self._judge_bytes(payload)
        if not isinstance(payload, str):
            return _judge_array(payload)
        if not (text := payload.strip()) or KEEP_ALIVE.fullmatch(text):
            return Item.NOTHING
        if not _BASE64.fullmatch(text):
            return Item.UNKNOWN
        text = text.rstrip("=")
        padding = "==" if len(text) % 4 != 1 else "A=="
        return self._judge_bytes(base64.urlsafe_b64decode(text + padding))

    def _judge_bytes(self, chunk: Any) -> Item:
        so_far = self._header
        so_far += chunk
        try:
            start = audio_start(so_far)
        except ValueError:
            self._header = bytearray()
            return Item.UNKNOWN
        if start is None:  # too few bytes to tell a header from audio
            return Item.SILENCE if _is_silent(so_far) else Item.NOTHING
        if start < len(so_far):
            self._header = bytearray()
            return Item.SILENCE if _is_silent(so_far[start:]) else Item.OUTPUT
        return Item.NOTHING


def _is_silent(audio: bytearray) -> bool:
    return bool(audio) and not all(audio.strip(silence) for silence in _SILENT_BYTES)


def _judge_array(samples: Any) -> Item:
    if 0 in samples.shape:
        return Item.NOTHING
    full_scale = 32_768 if "int" in str(samples.dtype) else 1
    peak = max(float(samples.max()), -float(samples.min()))
    return Item.OUTPUT if peak > _FAINTEST * full_scale else Item.SILENCE
