"""Plays the agent's audio on a real-time clock, as a phone does. Times are Unix nanoseconds."""

import numpy as np
import soxr

from otelvoice._caller.errors import CallFailed
from otelvoice._caller.sounds import (
    HOPS_A_SECOND,
    Samples,
    Sound,
    amplitude,
    background,
    find_sounds,
    levels_of,
    to_samples,
)
from otelvoice._live.audio import Audio
from otelvoice._model.turn import NS_PER_MS

SECOND = 1_000 * NS_PER_MS
LOWEST_RATE, HIGHEST_RATE = 8_000, 48_000

_SILENCE = amplitude(-48)
_LOUDEST_BACKGROUND = amplitude(-27)  # a steady sound over this is a reply, however long it lasts
_QUIET_SHARE = 0.1
_RECENT_HOPS = 30 * HOPS_A_SECOND
_IDLE = 100 * NS_PER_MS
_ENOUGH = 200 * NS_PER_MS  # audio, to tell a sound from the line's noise
_MOST_AHEAD_MINUTES = 10


class Earpiece:
    """Keeps what was played and what is yet to play, from the agent's first sample on."""

    def __init__(self, silence_db: float | None = None) -> None:
        self.ends_at = 0  # when all that has come will have played
        self.lag = 0  # how long after its arrival audio is given to `play`
        self.clears: list[int] = []
        self.resumed: list[int] = []  # when audio began again after a time with none
        self._silence = None if silence_db is None else amplitude(silence_db)
        self._origin = self._rate = self._taken = 0
        self._pcm = bytearray()
        self._levels = np.zeros(0, np.float32)
        self._is_idle = False
        self._measured = 0  # `_levels` is right for so many bytes
        self._recent: list[Sound] | None = []

    @property
    def has_audio(self) -> bool:
        return bool(self._rate)

    def play(self, pcm: bytes, rate: int, arrived: int, earliest: int | None = None) -> None:
        """The audio may have come as early as `earliest`, if the caller was too busy to see it."""
        if not pcm:
            return
        if not self._rate:
            self._origin, self._rate = arrived, rate
        if rate != self._rate:
            pcm = soxr.resample(np.frombuffer(pcm, "<i2"), rate, self._rate).tobytes()
        # Silence that only seems late must not hold back all that follows it.
        if earliest is not None and arrived > self.ends_at and self._is_silent(pcm):
            arrived = earliest
        if arrived > self.ends_at:
            if arrived - self.ends_at > _IDLE:
                self.resumed.append(arrived)
            self._pcm += bytes(max(self._offset(arrived) - len(self._pcm), 0))
        self._pcm += pcm
        self.ends_at, self._recent = self._time(len(self._pcm) // 2), None
        if self.ends_at - arrived > _MOST_AHEAD_MINUTES * 60 * SECOND:
            raise CallFailed(f"the agent sent over {_MOST_AHEAD_MINUTES} minutes of audio at once")

    def clear(self, now: int) -> None:
        self.clears.append(now)
        self.stop(now)

    def stop(self, now: int) -> None:
        """Drop what has not played."""
        self._note_idle(now)
        if now < self.ends_at:
            del self._pcm[self._offset(now) :]
            self._measured = min(self._measured, len(self._pcm))
            self.ends_at, self._recent = now, None

    def recent_sounds(self, now: int) -> list[Sound]:
        """To the nearest 10 ms, with those that are yet to play."""
        self._note_idle(now)
        if not self._pcm or (self.ends_at - self._origin < _ENOUGH and not self._is_idle):
            return []
        if self._recent is None:
            self._measure()
            unplayed = (len(self._pcm) - self._taken) // (2 * self._hop)
            first = max(len(self._levels) - unplayed - _RECENT_HOPS, 0)
            found = find_sounds(self._levels[first:], self._silence_from(first))
            self._recent = [
                Sound(
                    self._time((first + start) * self._hop), self._time((first + end) * self._hop)
                )
                for start, end in found
            ]
        return self._recent

    def sounds(self) -> list[Sound]:
        """Those of the whole call, to the sample."""
        if not self._pcm:
            return []
        self._measure()
        samples, silence = self._samples(0), self._silence_from(0)
        return [
            Sound(*map(self._time, to_samples(sound, samples, self._levels, self._hop, silence)))
            for sound in find_sounds(self._levels, silence)
        ]

    def take_played(self, now: int) -> Audio | None:
        """What has played since this was last called."""
        start, end = self._taken, min(self._offset(now), len(self._pcm))
        if end <= start:
            return None
        self._taken = end
        return Audio(self._time(start // 2), bytes(self._pcm[start:end]), self._rate, 1)

    @property
    def _hop(self) -> int:
        return self._rate // HOPS_A_SECOND

    def _offset(self, time: int) -> int:
        return 2 * (max(time - self._origin, 0) * self._rate // SECOND)

    def _time(self, sample: int) -> int:
        return self._origin + sample * SECOND // self._rate

    def _samples(self, first: int) -> Samples:
        return np.frombuffer(self._pcm[2 * first :], "<i2")  # a view would stop the bytes growing

    def _measure(self) -> None:
        hops = self._measured // (2 * self._hop)
        new = levels_of(self._samples(hops * self._hop), self._hop)
        self._levels, self._measured = np.concatenate([self._levels[:hops], new]), len(self._pcm)

    def _note_idle(self, now: int) -> None:
        """Background noise goes on. Audio that has long since stopped was not that."""
        is_idle = now - self.ends_at > max(SECOND, _QUIET_SHARE * (now - self._origin))
        if is_idle != self._is_idle:
            self._is_idle, self._recent = is_idle, None

    def _silence_from(self, hop: int) -> float:
        if self._silence is not None or self._is_idle:
            return self._silence or _SILENCE
        noise = background(self._levels[hop:], _QUIET_SHARE)
        return noise if _SILENCE < noise < _LOUDEST_BACKGROUND else _SILENCE

    def _is_silent(self, pcm: bytes) -> bool:
        samples = np.frombuffer(pcm, "<i2")
        return bool(levels_of(samples, len(samples))[0] < self._silence_from(0))
