"""Works out when each sample plays in an `AudioOutput`, which takes audio ahead of time."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from otelvoice._live.audio import Audio
from otelvoice._model.turn import NS_PER_MS

_LEFT_OVER = 200 * NS_PER_MS  # an output may say that it has finished this much early


@dataclass
class Segment:
    """What an output plays between `playback_started` and `playback_finished`."""

    start: int
    first_sound: int | None = None
    last_sound: int | None = None


class Playout:
    def __init__(
        self,
        on_audio: Callable[[Audio], None],
        on_segment: Callable[[Segment], None],
        now: Callable[[], int] = time.time_ns,
    ) -> None:
        self._on_audio, self._on_segment, self._now = on_audio, on_segment, now
        self._frames: deque[Audio] = deque()  # each with the time of its arrival
        self._segment: Segment | None = None
        self._played_until = 0
        self._is_paused = False

    def add(self, frame: Audio) -> None:
        self._frames.append(frame)

    def started(self, start: int) -> None:
        if self._segment is None:
            self._segment, self._played_until = Segment(start), start

    def pause(self) -> None:
        self.advance()
        self._is_paused = True

    def resume(self) -> None:
        if self._is_paused:
            self._is_paused, self._played_until = False, max(self._played_until, self._now())

    def clear(self) -> None:
        self.advance()
        self._frames.clear()

    def finished(self, *, interrupted: bool) -> None:
        self.advance(0 if interrupted else _LEFT_OVER)
        segment, self._segment = self._segment, None
        self._frames.clear()
        if segment:
            self._on_segment(segment)

    def advance(self, ahead: int = 0) -> None:
        segment, frames, until = self._segment, self._frames, self._now() + ahead
        if segment is None:  # an output that never says that it has started must not fill memory
            while frames and frames[0].time < until - 300_000 * NS_PER_MS:
                frames.popleft()
            return
        while frames and not self._is_paused:
            frame = frames[0]
            frame.time = max(frame.time, self._played_until)
            if frame.time >= until:
                return
            audio = frame.cut(until - frame.time)
            self._played_until = frame.time
            if not frame.duration:
                frames.popleft()
            self._on_audio(audio)
            if sound := audio.sound():
                segment.first_sound, segment.last_sound = segment.first_sound or sound[0], sound[1]
