"""Calls the eager agent: speaks at the pace of speech, listens to the reply, and records both."""

import time
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any, Literal

import numpy as np
import soundfile
import soxr

import otelvoice
from otelvoice._agent.eager import Exchange
from otelvoice._agent.interfaces import RATE, Audio
from otelvoice._agent.levers import AgentResources, Levers
from otelvoice._demo.queries import Query, read_audio

_FRAME = RATE // 50
_INTERRUPTS_AFTER_S = 0.6
_LONGEST_WAIT_S = 5  # for an endpoint, after the speech


@dataclass(frozen=True)
class CallerOptions:
    # The caller hangs up once the reply has played, is fully synthesised, or has begun to play.
    stays_until: Literal["played", "synthesised", "begun"] = "played"
    interruption: Audio | None = None
    recording: Path | None = None


class Caller:
    """Unlike the agent, the caller knows exactly where its speech ends."""

    def __init__(self, query: Query, options: CallerOptions) -> None:
        self._query, self._options = query, options
        self._voice = read_audio(query.wav)
        self._heard: list[tuple[Audio, float]] = []
        self._began = 0.0
        self._has_interrupted = False

    def call(self, resources: AgentResources, levers: Levers, **labels: object) -> dict[str, Any]:
        with otelvoice.turn(self._query.name, language=resources.language, **labels) as turn:
            agent = Exchange(turn, resources, levers, lambda *played: self._heard.append(played))
            with ThreadPoolExecutor(1) as speaking:
                try:
                    said = self._talk(turn, agent, speaking)
                finally:
                    agent.stop()
        if self._options.recording:
            self._save(self._options.recording, said, resources.voices[0].rate)
        return turn.record()

    def _talk(self, turn: otelvoice.Turn, agent: Exchange, speaking: ThreadPoolExecutor) -> int:
        """Returns how many samples the exchange lasted."""
        reply: Future[None] | None = None
        self._began, speech_end = time.perf_counter(), self._query.speech_end
        for end in count(_FRAME, _FRAME):
            due = self._began + end / RATE
            time.sleep(max(due - time.perf_counter(), 0))
            frame = self._voice[end - _FRAME : end]
            if agent.hear(np.pad(frame, (0, _FRAME - len(frame)))):
                late_ms = 1000 * (time.perf_counter() - due)
                turn.endpoint(silence_ms=max(end - speech_end, 0) * 1000 / RATE, ago_ms=late_ms)
                turn.set(cut_off=end < speech_end)
                if end < speech_end:
                    turn.mark("gave_up")
                agent.start_answer()
                reply = speaking.submit(agent.speak)
            if reply is None and end > speech_end + _LONGEST_WAIT_S * RATE:
                turn.mark("speech_end", ago_ms=_LONGEST_WAIT_S * 1000)  # no endpoint came
                break
            if reply and reply.done():
                reply.result()
                break
            if agent.is_playing.is_set():
                self._react(turn, agent, end)
        return end

    def _react(self, turn: otelvoice.Turn, agent: Exchange, position: int) -> None:
        options = self._options
        if options.stays_until == "begun" or (
            options.stays_until == "synthesised" and agent.is_fully_synthesised()
        ):
            agent.stop()
        if options.interruption is not None and not self._has_interrupted:
            self._has_interrupted = True
            start = position + round(_INTERRUPTS_AFTER_S * RATE)
            before = self._voice[:start]
            self._voice = np.append(np.pad(before, (0, start - len(before))), options.interruption)
            turn.mark("barge_in", ago_ms=1000 * (time.perf_counter() - self._began - start / RATE))

    def _save(self, path: Path, samples: int, agent_rate: int) -> None:
        samples += RATE // 2
        played = np.zeros(round(samples * agent_rate / RATE), np.float32)
        for frame, at in self._heard:
            start = round((at - self._began) * agent_rate)
            played[start : start + len(frame)] = frame[: max(len(played) - start, 0)]
        sides = (self._voice, soxr.resample(played, agent_rate, RATE))
        both = np.stack([np.pad(side, (0, samples))[:samples] for side in sides], axis=1)
        path.parent.mkdir(exist_ok=True)
        soundfile.write(path, np.clip(both, -1, 1), RATE, "PCM_16")
