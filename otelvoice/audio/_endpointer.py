"""Decides that the caller has finished, from the audio so far and nothing later."""

from collections import deque
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from otelvoice._tracing.turn import Turn
from otelvoice.audio._listener import FRAME_S, Listener, Sound
from otelvoice.audio._segments import find_segments
from otelvoice.audio._silero import Floats

LOWEST_RATE, HIGHEST_RATE = 8_000, 192_000
SHORTEST_GAP_MS, LONGEST_GAP_MS = 50, 10_000

_FRAMES_OF_AN_UTTERANCE = 3  # fewer are a click
_SPEECH_KEPT_S = 4.0  # to find its end in, and the noise around it


class GapRule:
    """The decision alone, which `otelvoice endpoint --sweep` replays. Times are audio seconds."""

    def __init__(self, gap_s: float) -> None:
        self._gap_s = gap_s
        self._frames = self._spoken = 0
        self.last_speech_s = 0.0

    @property
    def in_utterance(self) -> bool:
        return self._spoken >= _FRAMES_OF_AN_UTTERANCE

    @property
    def heard_s(self) -> float:
        return self._frames * FRAME_S

    def step(self, is_speech: bool) -> float | None:
        """Take the next frame. Returns the time of an endpoint that fell before its end."""
        self._frames += 1
        endpoint = self.due(self.heard_s)
        if is_speech:
            self._spoken += 1
            self.last_speech_s = self.heard_s
        return endpoint

    def due(self, now_s: float) -> float | None:
        endpoint = self.last_speech_s + self._gap_s
        if now_s < endpoint:
            return None
        was_utterance, self._spoken = self.in_utterance, 0
        return endpoint if was_utterance else None


class Endpointer:
    """Ends the caller's turn after `gap_ms` of silence. Use one for each call."""

    def __init__(self, rate: int, *, gap_ms: float = 500) -> None:
        if not LOWEST_RATE <= rate <= HIGHEST_RATE:
            raise ValueError(f"rate must be from {LOWEST_RATE} to {HIGHEST_RATE} Hz, not {rate}")
        if not SHORTEST_GAP_MS <= gap_ms <= LONGEST_GAP_MS:
            limits = f"{SHORTEST_GAP_MS} to {LONGEST_GAP_MS}"
            raise ValueError(f"gap_ms must be from {limits} milliseconds, not {gap_ms}")
        self._rate = rate
        self._listener = Listener(rate, live=True)
        self._rule = GapRule(gap_ms / 1000)
        self._kept_s = _SPEECH_KEPT_S + gap_ms / 1000
        self._samples = 0
        self._recent: deque[tuple[float, Sound]] = deque()  # each with the time of its start
        self._lags: deque[tuple[float, float]] = deque()  # audio time, and the clock's lead on it

    @property
    def silence_ms(self) -> float | None:
        """0 while the caller speaks, and then rising to the gap. None between utterances."""
        rule = self._rule
        return (rule.heard_s - rule.last_speech_s) * 1000 if rule.in_utterance else None

    def feed(self, audio: bytes | NDArray[Any], turn: Turn | None = None) -> bool:
        """Take the next mono audio: 16-bit PCM, or floats from -1 to 1.

        At an endpoint it calls `turn.endpoint`, and returns True.
        """
        samples, arrived = _as_floats(audio), perf_counter()
        self._samples += len(samples)
        now_s = self._samples / self._rate
        endpoints = []
        if sound := self._listener.hear(samples):
            self._recent.append((self._rule.heard_s, sound))
            endpoints = [self._rule.step(is_speech) for is_speech in sound.speech.tolist()]
        endpoint = max(filter(None, [*endpoints, self._rule.due(now_s)]), default=None)
        if endpoint is None and not self._rule.in_utterance:
            self._lags.clear()  # the stream may have been paused
        self._lags.append((now_s, arrived - now_s))
        if endpoint is not None and turn is not None:
            silence_s = now_s - self._speech_end(before_s=endpoint)
            # The frame that came soonest shows the clock's true lead; this one is late by the rest.
            late_s = perf_counter() - now_s - min(lag for _, lag in self._lags)
            turn.endpoint(silence_ms=silence_s * 1000, ago_ms=late_s * 1000)
        for kept in (self._recent, self._lags):
            while len(kept) > 1 and kept[1][0] < now_s - self._kept_s:
                kept.popleft()
        return endpoint is not None

    def _speech_end(self, before_s: float) -> float:
        origin = self._recent[0][0]
        segments = find_segments(Sound.joined([sound for _, sound in self._recent]))
        ends = (origin + segment.end for segment in segments)
        return max((end for end in ends if end <= before_s), default=self._rule.last_speech_s)


def _as_floats(audio: bytes | NDArray[Any]) -> Floats:
    is_bytes = isinstance(audio, bytes | bytearray | memoryview)
    samples = np.frombuffer(audio, "<i2") if is_bytes else np.asarray(audio)
    if samples.size != max(samples.shape, default=0) and samples.size:
        raise ValueError(f"the audio must be one channel, not of shape {samples.shape}")
    if samples.dtype == np.int16:
        return samples.ravel().astype(np.float32) / np.float32(2**15)
    if samples.dtype.kind != "f":
        raise ValueError(f"the audio must be 16-bit PCM or floats, not {samples.dtype}")
    return np.nan_to_num(samples.ravel().astype(np.float32), posinf=0, neginf=0)
