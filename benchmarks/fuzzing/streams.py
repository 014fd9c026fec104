"""What an LLM or a TTS may stream: into a traced stage, or to the client of `otelvoice load`."""

import contextlib
import io

import httpx2
import numpy as np
import soundfile

from otelvoice._clients.openai_api import _answer
from otelvoice._tracing.items.classify import classifier_for

CHUNK = 50


def seeds():
    yield 'data: {"choices":[{"delta":{"content":"<think>a</think>b"},"finish_reason":"stop"}]}\n\n'
    yield '{"type":"chunk","data":"f39/fw=="}\n{"audio":"f39/fw=="}\n'
    for container in ("WAV", "AIFF", "CAF", "FLAC", "OGG", "MP3"):
        soundfile.write(file := io.BytesIO(), np.ones(99) / 2, 16_000, format=container)
        yield file.getvalue()
    yield b"\0\0\0\x08ftyp\0\0\0\x09mdata"
    yield b"\x1aE\xdf\xa3\x80\x18S\x80g\xff\x1fC\xb6u\xff\xa3\x85"


def one_input(data):
    chunks = [data[start : start + CHUNK] for start in range(0, len(data), CHUNK)]
    for kind in ("llm", "tts"):
        for items in ([data], chunks, [chunk.decode(errors="replace") for chunk in chunks]):
            classify = classifier_for(kind, None)
            for item in items:
                classify(item)
    response = httpx2.Response(
        200,
        headers={"Content-Type": "text/event-stream"},
        content=data,
        request=httpx2.Request("POST", "/"),
    )
    with contextlib.suppress(ValueError, httpx2.HTTPError):  # the client explains these
        assert all(isinstance(text, str) for text in _answer(httpx2.EventSource(response), 9))
