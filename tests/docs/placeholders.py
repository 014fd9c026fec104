"""What the docs' Python blocks take for granted: the reader's own models, call and audio."""

import runpy
from types import SimpleNamespace

import otelvoice

app = runpy.run_path("examples/small_app.py")


async def _microphone():
    import soundfile

    for frame in soundfile.blocks("call.wav", 160, frames=80_000, dtype="int16"):
        yield frame[:, 0]


NAMES = app | {
    "otelvoice": otelvoice,
    "call_id": "call-1",
    "number": 1,
    "silence_ms": 500,
    "text": "We open at nine.",
    "asr": SimpleNamespace(finish=app["finish_transcript"]),
    "kb": SimpleNamespace(search=app["search"]),
    "llm": SimpleNamespace(stream=app["generate"]),
    "tts": SimpleNamespace(stream=app["synthesise"]),
    "speaker": SimpleNamespace(enqueue=app["enqueue"]),
    "microphone": _microphone(),
    "answer": otelvoice.Turn.end,
    "send": lambda text, headers: None,
}
