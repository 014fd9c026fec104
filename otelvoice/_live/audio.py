"""A piece of 16-bit audio with its time, and where the agent's sound is in it."""

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

_FAINTEST_SOUND = 130  # of 32,768, which is -48 dBFS; the dither in a TTS's silence is under that
_NEAR = 32  # samples


class Audio(Struct, gc=False):
    time: int  # of its first sample, in Unix nanoseconds
    pcm: bytes
    rate: int
    channels: int

    @property
    def duration(self) -> int:
        return len(self.pcm) // (2 * self.channels) * 10**9 // self.rate

    def samples(self) -> NDArray[np.float32]:
        """Mixed down to one channel."""
        count = len(self.pcm) // (2 * self.channels) * self.channels
        samples = np.frombuffer(self.pcm, "<i2", count).astype(np.float32)
        return samples if self.channels == 1 else samples.reshape(-1, self.channels).mean(axis=1)

    def sound(self) -> tuple[int, int] | None:
        """When the first sample that is not silence starts, and when the last ends."""
        if (edges := self._loud_near_both_ends()) is None:
            (loud,) = (np.abs(self.samples()) > _FAINTEST_SOUND).nonzero()
            if not len(loud):
                return None
            edges = int(loud[0]), int(loud[-1])
        first, last = edges[0], edges[1] + 1
        return self.time + first * 10**9 // self.rate, self.time + last * 10**9 // self.rate

    def _loud_near_both_ends(self) -> tuple[int, int] | None:
        """So it is with most frames of speech, and finding that out is much quicker than numpy."""
        if self.channels != 1 or len(self.pcm) % 2 or len(self.pcm) < 2 * _NEAR:
            return None
        samples = memoryview(self.pcm).cast("h")
        for first in range(_NEAR):
            if abs(samples[first]) > _FAINTEST_SOUND:
                for last in range(len(samples) - 1, len(samples) - _NEAR, -1):
                    if abs(samples[last]) > _FAINTEST_SOUND:
                        return first, last
                break
        return None

    def cut(self, duration: int) -> "Audio":
        """Remove so much from the start, and return it."""
        size = 2 * self.channels * -(-duration * self.rate // 10**9)
        head = Audio(self.time, self.pcm[:size], self.rate, self.channels)
        self.time, self.pcm = self.time + head.duration, self.pcm[size:]
        return head
