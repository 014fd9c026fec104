"""The playback buffer: a few frames between the TTS and the speaker, each with its utterance."""

import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

from otelvoice._agent.interfaces import Audio

FRAME_S = 0.02
_AUDIBLE_GAP_S = 0.005

Speaker = Callable[[Audio, float], None]  # takes a frame, and the time at which it plays

_ids = count(1)


@dataclass
class Utterance:
    on_start: Callable[[], None]
    id: int = field(default_factory=lambda: next(_ids))
    gaps_ms: list[float] = field(default_factory=list)  # silences where the buffer was empty
    plays_until: float | None = None


class _Frame(NamedTuple):
    utterance: Utterance
    audio: Audio
    came_at: float


class PlaybackBuffer:
    def __init__(
        self,
        speaker: Speaker,
        rate: int,
        size_ms: float,
        clock: Callable[[], float] = time.perf_counter,
    ) -> None:
        self._speaker, self._rate, self._clock = speaker, rate, clock
        self._capacity = max(round(size_ms / 1000 / FRAME_S), 1)
        self._frames: deque[_Frame] = deque()
        self._changed = threading.Condition()
        self._oldest_wanted = 0  # utterances with a lower id were interrupted
        self._free_at = 0.0
        self._is_closed = False

    def put(self, utterance: Utterance, audio: Audio) -> None:
        """Waits for room. A chunk of an utterance that was interrupted is dropped."""
        size = round(FRAME_S * self._rate)
        with self._changed:
            for start in range(0, len(audio), size):
                while len(self._frames) >= self._capacity and utterance.id >= self._oldest_wanted:
                    self._changed.wait()
                if utterance.id < self._oldest_wanted:
                    return
                self._frames.append(_Frame(utterance, audio[start : start + size], self._clock()))
                self._changed.notify_all()

    def interrupt(self, *, empty: bool = True) -> None:
        """End every utterance begun so far. Unless it is emptied, the buffer plays out."""
        with self._changed:
            self._oldest_wanted = next(_ids)
            if empty:
                self._frames.clear()
            self._changed.notify_all()

    def close(self) -> None:
        """Nothing more will come."""
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()

    def run(self, sleep: Callable[[float], None] = time.sleep, ahead_s: float = 0) -> None:
        """Play in real time, until the buffer is closed and empty."""
        while self.play_frame():
            sleep(max(self._free_at - ahead_s - self._clock(), 0))

    def play_frame(self) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._frames or self._is_closed)
            if not self._frames:
                return False
            utterance, audio, came_at = self._frames.popleft()
            self._changed.notify_all()
        if utterance.plays_until is None:
            at = max(self._free_at, self._clock())
            utterance.on_start()
        else:  # like a sound card, play on time if the frame had arrived, even if we woke late
            at = max(self._free_at, came_at)
            if at - self._free_at > _AUDIBLE_GAP_S:
                utterance.gaps_ms.append(1000 * (at - self._free_at))
        self._speaker(audio, at)
        self._free_at = utterance.plays_until = at + len(audio) / self._rate
        return True
