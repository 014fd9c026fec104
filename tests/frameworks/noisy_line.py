"""What a real line adds to the caller's audio: hiss, and an echo of the agent."""

import numpy as np

ECHO_DELAY_S = 0.12


class NoisyLine:
    def __init__(self, rate, hiss, echo):
        self._rate, self._hiss, self._echo = rate, hiss, echo
        self._random = np.random.default_rng(0)
        self._returning = []  # when each piece of echo starts, and its samples

    def played(self, samples, rate, start):
        if self._echo:
            picked = np.arange(len(samples) * self._rate // rate) * rate // self._rate
            self._returning.append((start + ECHO_DELAY_S, samples[picked] * self._echo))

    def carry(self, frame, end):
        """The frame that ends at the time `end`, as it arrives."""
        if not (self._hiss or self._echo):
            return frame
        mixed = frame + self._random.normal(0, self._hiss, len(frame))
        for start, samples in self._returning:
            offset = round((start - end) * self._rate) + len(frame)
            part = samples[max(-offset, 0) : max(len(frame) - offset, 0)]
            mixed[max(offset, 0) : max(offset, 0) + len(part)] += part
        self._returning = [piece for piece in self._returning if piece[0] > end - 1]
        return mixed.astype("<i2")
