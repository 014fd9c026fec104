"""The API as an app's type checker sees it. scripts/lint checks this with mypy; it is never run.

Each `type: ignore` marks a misuse that must be caught: mypy reports an ignore that is not needed.
"""

from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import Any

from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from typing_extensions import assert_type

import otelvoice
from otelvoice import analysis
from otelvoice.exporters import OTLPJsonLinesExporter


def tokens() -> Iterator[str]:
    yield "Hello"


async def audio() -> AsyncIterator[bytes]:
    yield b""


async def request() -> AsyncIterator[bytes]:
    return audio()


def set_up() -> None:
    otelvoice.configure(Path("run"), service="shop", transcripts=True)
    otelvoice.instrument("run")
    assert_type(otelvoice.dropped(), dict[str, int])
    SimpleSpanProcessor(OTLPJsonLinesExporter("spans.jsonl"))
    assert_type(analysis.report("run", by="language", where={"tier": 1}), dict[str, Any])


def in_a_thread() -> None:
    with otelvoice.turn(7, conversation="call", language="en") as turn:
        assert_type(turn, otelvoice.Turn)
        with turn.stage("retrieve") as search:
            assert_type(search, otelvoice.Stage)
        with turn.stream("llm", tokens, after=search) as stream:
            assert_type(next(stream), str)
            assert_type(stream.stage, otelvoice.Stage)
        for token in turn.start_stage("llm", after=[search, stream]).stream(tokens()):
            assert_type(token, str)
        assert_type(turn.record(), dict[str, Any])


async def in_a_task() -> None:
    async with otelvoice.turn() as turn, turn.stage("tts") as tts:
        async for chunk in tts.stream(audio(), first=bool):
            assert_type(chunk, bytes)
        async with turn.stream("tts", request) as stream:
            assert_type(await anext(stream), bytes)
        assert_type(await anext(turn.stream("tts", request())), bytes)


def misuses(turn: otelvoice.Turn) -> None:
    otelvoice.trun()  # type: ignore[attr-defined]
    otelvoice.configure("run", "shop")  # type: ignore[call-arg]
    turn.endpoint(silence_ms="500")  # type: ignore[arg-type]
    turn.mark("barge_in", ago=5)  # type: ignore[call-arg]
    turn.stage("tts", after="llm")  # type: ignore[arg-type]
    turn.stream("llm", 5)  # type: ignore[call-overload]
    turn.stream("llm", tokens()).aclose()  # type: ignore[attr-defined]
    analysis.report("run", wher={})  # type: ignore[call-arg]
