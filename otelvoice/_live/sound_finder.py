"""Finds the caller's sounds by their level over the line's noise, and tells voice from coughs."""

import math
from collections import deque

import numpy as np
from numpy.typing import NDArray

from otelvoice._assembly.conversation.events import Sound
from otelvoice._live.audio import Audio
from otelvoice._model.turn import NS_PER_MS

_HOP = 10 * NS_PER_MS
_CLOSURE = 150 * NS_PER_MS  # the longest silence inside a word, as before the t of "eight"
_LONGEST_SOUND = 120_000 * NS_PER_MS
_NOISE_MEMORY = 15_000 * NS_PER_MS
_NOISE_HOPS = 20  # the noise is measured over so many at a time

# Powers, of samples up to 32,768.
_FAINTEST = 10.0**2
_OVER_NOISE = 4.0
# Shares of a sound's loudest hop.
_AUDIBLE = 10**-4.0
_CLEAR = 10**-3.9  # noise above this can hide the end of a word, such as a final "s"
_BODY = 10**-2.2
_ONSET = 10**-1.2
# A quiet stretch that is longer than these is not part of a word, but echo or noise beside it.
_LONGEST_HEAD, _LONGEST_TAIL = 200 * NS_PER_MS, 350 * NS_PER_MS

_PITCH_HOPS = 4
_LOWEST_HZ, _HIGHEST_HZ = 70, 400
_PERIODIC, _VOICED_WINDOWS = 0.5, 2


class SoundFinder:
    def __init__(self) -> None:
        self._found: list[Sound] = []
        self._rest: Audio | None = None  # less than a hop, left from the last audio
        self._quietest: deque[tuple[int, float]] = deque()  # rising, so the first is the noise
        self._hops: list[tuple[int, float]] = []  # the time and power of each in the open sound
        self._loudest = 0.0
        self._voiced_windows = 0
        self._heard_until = 0

    def add(self, audio: Audio) -> None:
        rest, hop = self._rest, max(audio.rate // 100, 1)
        if rest and rest.rate == audio.rate and abs(rest.time + rest.duration - audio.time) < _HOP:
            audio = Audio(rest.time, rest.pcm + audio.pcm, audio.rate, audio.channels)
        samples = audio.samples()
        count, step = len(samples) // hop, hop * 10**9 // audio.rate
        used = count * hop * 2 * audio.channels
        self._rest = Audio(audio.time + count * step, audio.pcm[used:], audio.rate, audio.channels)
        if not count:
            return
        hops = samples[: count * hop].reshape(count, hop)
        powers: list[float] = hops.var(axis=1).tolist()
        for first in range(0, max(count - _NOISE_HOPS // 2, 1), _NOISE_HOPS):
            self._note_noise(audio.time + first * step, powers[first : first + _NOISE_HOPS])
        threshold, in_a_row = self._threshold(), 0
        for index, power in enumerate(powers if self._hops or max(powers) > threshold else ()):
            time = audio.time + index * step
            if self._hops and self._is_over(time):
                self._close(time)
            if power <= threshold or power <= self._loudest * _AUDIBLE:
                in_a_row = 0
                continue
            self._hops.append((time, power))
            self._loudest, in_a_row = max(self._loudest, power), in_a_row + 1
            if in_a_row % _PITCH_HOPS == 0 and self._voiced_windows < _VOICED_WINDOWS:
                window = hops[index + 1 - _PITCH_HOPS : index + 1].ravel()
                self._voiced_windows += _is_periodic(window, audio.rate)
        self._heard_until = audio.time + count * step

    def take(self, now: int) -> list[Sound]:
        """Those that had ended by `now`, if only because no more audio came."""
        if self._hops and self._is_over(now):
            self._close(self._heard_until)
        found, self._found = self._found, []
        return found

    def _is_over(self, time: int) -> bool:
        return time - self._hops[-1][0] > _CLOSURE or time - self._hops[0][0] > _LONGEST_SOUND

    def _note_noise(self, time: int, powers: list[float]) -> None:
        quietest, level = self._quietest, sorted(powers)[len(powers) // 4]
        while quietest and quietest[-1][1] >= level:
            quietest.pop()
        quietest.append((time, level))
        while quietest[0][0] < time - _NOISE_MEMORY:
            quietest.popleft()

    def _threshold(self) -> float:
        return max(self._quietest[0][1] * _OVER_NOISE, _FAINTEST)

    def _close(self, heard_until: int) -> None:
        hops, loudest, voiced = self._hops, self._loudest, self._voiced_windows >= _VOICED_WINDOWS
        self._hops, self._loudest, self._voiced_windows = [], 0.0, 0

        def louder_than(share: float) -> list[int]:
            return [time for time, power in hops if power > loudest * share]

        audible, body, onset = louder_than(_AUDIBLE), louder_than(_BODY), louder_than(_ONSET)[0]
        if len(audible) < _PITCH_HOPS:
            return  # a click
        is_clear = self._threshold() < loudest * _CLEAR
        has_head, has_tail = (
            onset - audible[0] > _LONGEST_HEAD,
            audible[-1] - body[-1] > _LONGEST_TAIL,
        )
        start = onset if has_head else audible[0]
        end = (body[-1] if has_tail else audible[-1]) + _HOP
        fell_silent = heard_until - end >= 3 * _HOP
        level_db = round(10 * math.log10(loudest / 32_768**2), 1)
        # No word ends at full voice, so nothing faint can follow a sound that does.
        was_cut_off = hops[-2][1] > loudest * _ONSET and self._threshold() < loudest * _BODY
        clear_end = (is_clear or was_cut_off) and fell_silent and not has_tail
        self._found.append(
            Sound(
                start, end, f"sound {start}", level_db, voiced, is_clear and not has_head, clear_end
            )
        )


def _is_periodic(window: NDArray[np.float32], rate: int) -> bool:
    """Whether it repeats at the pitch of a human voice."""
    spectrum = np.fft.rfft(window - window.mean(), 2 * len(window))
    likeness = np.fft.irfft(np.abs(spectrum) ** 2)
    lags = np.arange(rate // _HIGHEST_HZ, rate // _LOWEST_HZ + 1)
    overlap = 1 - lags / len(window)
    # A rumble is like itself at every short lag, where a voice is unlike itself in between.
    has_a_trough = likeness[1 : lags[-1]].min() < 0
    return bool(has_a_trough and (likeness[lags] / overlap).max() > _PERIODIC * likeness[0])
