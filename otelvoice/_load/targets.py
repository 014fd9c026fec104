"""What a load test calls: each runs one turn, and traces it."""

import asyncio
import inspect
import os
import runpy
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from itertools import cycle
from typing import Any

from otelvoice import Turn
from otelvoice._clients.openai_api import RemoteModel
from otelvoice._support.errors import UserError
from otelvoice._tracing.items.containers import audio_start

QUESTIONS = (
    "What time do you open on Saturday?",
    "Can I return something that I bought last week, and get my money back?",
    "How much does home delivery cost, and how long does it take?",
    "I would like to change the address on my account.",
)
_SYSTEM = "You answer a shop's telephone. Reply in one or two short sentences."


@dataclass(frozen=True)
class Target:
    name: str
    output: str  # what the wait ends with
    run: Callable[[Turn], object]


def chat(server: RemoteModel, texts: Sequence[str], max_tokens: int) -> Target:
    questions = cycle(texts)

    def run(turn: Turn) -> None:
        roles = {"system": _SYSTEM, "user": next(questions)}
        messages = [{"role": role, "content": text} for role, text in roles.items()]
        with turn.stream("llm", server.stream(messages, max_tokens), model=server.name) as tokens:
            for _ in tokens:
                turn.mark("text_shown")

    return Target("chat", "first token", run)


def speech(server: RemoteModel, texts: Sequence[str], voice: str, rate: int) -> Target:
    sentences = cycle(texts)

    def run(turn: Turn) -> None:
        with turn.stage("tts", model=server.name) as stage:
            audio = b"".join(stage.stream(server.speak(next(sentences), voice)))
            with suppress(ValueError):  # a malformed header
                stage.set(audio_ms=_milliseconds_of(audio, rate))

    return Target("speech", "first audio", run)


def _milliseconds_of(audio: bytes, rate: int) -> float | None:
    """A server may ignore the request for PCM. The length of a compressed reply is unknown."""
    if audio.startswith(b"RIFF") and (bytes_a_second := int.from_bytes(audio[28:32], "little")):
        return 1000 * (len(audio) - (audio_start(audio) or 0)) / bytes_a_second
    is_raw = not audio_start(audio) and not audio.startswith((b"\xff\xfb", b"\xff\xf3"))  # MP3
    return 1000 * len(audio) / (2 * rate) if is_raw else None


def function(address: str) -> Target:
    place, _, name = address.rpartition(":")
    if not place:
        raise UserError(f"--function takes FILE.py:NAME or MODULE:NAME, not {address!r}")
    is_file = place.endswith(".py")
    sys.path.insert(0, os.path.dirname(os.path.abspath(place)) if is_file else os.getcwd())
    try:
        found = (runpy.run_path(place) if is_file else vars(import_module(place))).get(name)
    except Exception as error:
        raise UserError(f"cannot load {place}: {type(error).__name__}: {error}") from None
    if not callable(found):
        raise UserError(f"{place} has no function named {name}")

    def run(turn: Turn) -> None:
        result: Any = found(turn)
        if inspect.iscoroutine(result):
            asyncio.run_coroutine_threadsafe(result, _event_loop()).result()

    _event_loop()
    return Target("function", "first audio", run)


@cache
def _event_loop() -> asyncio.AbstractEventLoop:
    """All turns share one event loop, as in an asyncio app."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="otelvoice-load", daemon=True).start()
    return loop
