"""Plays queries to the agent at the pace of speech."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import soundfile

import otelvoice
from otelvoice._agent.interfaces import RATE, Audio
from otelvoice._agent.pipeline import Agent, Mode
from otelvoice._demo.quality import comparable
from otelvoice._demo.queries import Query, read_audio
from otelvoice.analysis._recordings.endpoints import find_endpoint
from otelvoice.analysis._recordings.files import AudioFile
from otelvoice.analysis._recordings.recording import Channel

GAP_S = 0.5
_FRAME = RATE // 10
_BETWEEN_CHUNKS_S = 0.15  # a pause for the saved reply, since each chunk is trimmed


def play(
    audio: Audio,
    hear: Callable[[Audio], None],
    at_end: Callable[[float], None],
    clock: Callable[[], float] = time.perf_counter,
    sleep: Callable[[float], None] = time.sleep,
) -> None:
    """Hand over each frame once it has been spoken.

    `at_end` is called before the last frame, with the seconds that a slow `hear` has delayed it.
    """
    began = clock()
    for start in range(0, len(audio), _FRAME):
        end = min(start + _FRAME, len(audio))
        due = began + end / RATE
        sleep(max(due - clock(), 0))
        if end == len(audio):
            at_end(max(clock() - due, 0))
        hear(audio[start:end])


class Harness:
    def __init__(self, agent: Agent, queries: list[Query], replies: Path) -> None:
        self._agent = agent
        self._queries = {query.wav: query for query in queries}
        self._replies = replies
        self.endpoints = {
            q.name: find_endpoint(Channel(AudioFile.at(q.wav), 0), q.speech_end / RATE, GAP_S)
            for q in queries
        }
        self.retrieved_right: dict[str, bool] = {}
        agent.hear(read_audio(queries[-1].wav))
        agent.asr.finish()
        agent.warm_up()

    def run(self, wav: Path, mode: Mode, call: str | None = None) -> dict[str, Any]:
        query = self._queries[wav]
        endpoint = self.endpoints[query.name]
        audio = read_audio(wav)[: round(endpoint.endpoint_s * RATE)]
        with otelvoice.turn(query.name, conversation=call, mode=mode, language="en") as turn:

            def decide(late_s: float) -> None:
                turn.endpoint(silence_ms=endpoint.delay_ms, ago_ms=late_s * 1000)

            play(audio, self._agent.hear, at_end=decide)
            reply = self._agent.answer(turn, mode)
        if query.answer_key:
            self.retrieved_right[query.name] = comparable(query.answer_key) in comparable(
                reply.notes[0]
            )
        self._save(f"{query.name}-{mode}.wav", reply.audio)
        return turn.record()

    def _save(self, name: str, chunks: list[Audio]) -> None:
        rate = self._agent.tts.rate
        pause = np.zeros(round(_BETWEEN_CHUNKS_S * rate), np.float32)
        if chunks:
            self._replies.mkdir(exist_ok=True)
            audio = np.concatenate([piece for chunk in chunks for piece in (chunk, pause)])
            soundfile.write(self._replies / name, audio, rate, "PCM_16")
