"""When the caller's frames were spoken, from when they arrived and how much audio they hold.

A frame can be held up by the network or by a blocked event loop, but it cannot arrive before it
was spoken. So the least delayed of the frames that follow it gives its time.
"""

from itertools import accumulate

from otelvoice._live.audio import Audio
from otelvoice._model.turn import NS_PER_MS

LOOKAHEAD = 400 * NS_PER_MS
_JITTER = 15 * NS_PER_MS  # a frame that seems later than this follows a gap in the audio
_AHEAD = 100 * NS_PER_MS


class FrameClock:
    def __init__(self) -> None:
        self.doubtful_until = 0  # audio came faster than real time, so times up to here are guesses
        self._waiting: list[Audio] = []  # each with the time of its arrival
        self._next_start: int | None = None

    def add(self, frame: Audio) -> None:
        self._waiting.append(frame)

    def take(self, arrived_by: int) -> list[Audio]:
        """Those frames, with their true times, and joined where they run on."""
        frames = self._waiting
        count = sum(frame.time <= arrived_by for frame in frames)
        durations = [frame.duration for frame in frames]
        ends = list(accumulate(durations))
        lags = [frame.time - end for frame, end in zip(frames, ends, strict=True)]
        least_lags = list(accumulate(reversed(lags), min))[::-1]
        runs: list[tuple[Audio, list[bytes]]] = []
        for frame, duration, end, lag in zip(
            frames[:count], durations, ends, least_lags, strict=False
        ):
            start, expected = lag + end - duration, self._next_start
            runs_on = expected is not None and -_JITTER / 3 < start - expected < _JITTER
            if expected is not None and runs_on:
                start = expected
            elif expected is not None and start < expected - _AHEAD:
                self.doubtful_until = frames[-1].time
            last = runs[-1][0] if runs else None
            if not (
                runs_on and last and (last.rate, last.channels) == (frame.rate, frame.channels)
            ):
                runs.append((Audio(start, b"", frame.rate, frame.channels), []))
            runs[-1][1].append(frame.pcm)
            self._next_start = start + duration
        del frames[:count]
        for run, pieces in runs:
            run.pcm = b"".join(pieces)
        return [run for run, _ in runs]
