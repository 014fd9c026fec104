"""Reduces one channel, as it streams past, to the few numbers that say where speech is."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import soxr
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from otelvoice.audio._silero import (
    CONTEXT,
    FRAME,
    RATE,
    SPEECH_BEGINS,
    SPEECH_ENDS,
    Floats,
    Silero,
)

HOP = 64
HOP_S, FRAME_S = HOP / RATE, FRAME / RATE
HOPS_A_FRAME = FRAME // HOP

Mask = NDArray[np.bool_]

_WINDOW = np.hanning(2 * HOP + 1)[:-1].astype(np.float32)
_POWER_OF_A_BIN = 2 / (len(_WINDOW) * float(_WINDOW @ _WINDOW))
# A fading vowel or hiss stands out in its own band long after the noise has covered its total.
_BAND_STARTS = np.array([125, 625, 1_750, 4_000]) * len(_WINDOW) // RATE
_PITCH_LAGS = slice(RATE // 400, RATE // 65)


@dataclass(frozen=True)
class Sound:
    speech: Mask  # for each frame: Silero's verdict
    periodicity: Floats  # for each frame: near 1 in a vowel, near 0 in a hiss
    power: Floats  # for each hop and band: the mean square of the 8 ms around it

    def cut(self, frames: int) -> "Sound":
        power = self.power[: frames * HOPS_A_FRAME]
        return Sound(self.speech[:frames], self.periodicity[:frames], power)

    @staticmethod
    def joined(parts: Sequence["Sound"]) -> "Sound":
        return Sound(
            np.concatenate([part.speech for part in parts]),
            np.concatenate([part.periodicity for part in parts]),
            np.concatenate([part.power for part in parts]),
        )


class Listener:
    def __init__(self, rate: int, *, live: bool = False) -> None:
        self._silero = Silero()
        # The better resampler holds up to 100 ms of audio back, which a live caller would feel.
        quality = "QQ" if live else "HQ"
        self._resampler = soxr.ResampleStream(rate, RATE, 1, quality=quality)
        self._unheard: Floats = np.zeros(CONTEXT, np.float32)
        self._in_speech = False

    def hear(self, samples: Floats, *, last: bool = False) -> Sound | None:
        """The frames that these samples complete, if any."""
        resampled = self._resampler.resample_chunk(np.ascontiguousarray(samples), last)
        audio = np.concatenate([self._unheard, resampled, np.zeros(FRAME * last, np.float32)])
        count = (len(audio) - CONTEXT) // FRAME
        self._unheard = audio[count * FRAME :]
        if not count:
            return None
        frames = np.ascontiguousarray(sliding_window_view(audio, CONTEXT + FRAME)[::FRAME])
        windows = sliding_window_view(audio, len(_WINDOW))[::HOP][: count * HOPS_A_FRAME]
        return Sound(self._speech(frames), _periodicity(frames), _band_power(windows))

    def _speech(self, frames: Floats) -> Mask:
        verdicts = []
        for probability in self._silero.probabilities(frames).tolist():
            self._in_speech = probability >= (SPEECH_ENDS if self._in_speech else SPEECH_BEGINS)
            verdicts.append(self._in_speech)
        return np.array(verdicts)


def _band_power(windows: Floats) -> Floats:
    centred = windows - (windows @ _WINDOW / _WINDOW.sum())[:, None]
    spectrum = np.abs(np.fft.rfft(centred * _WINDOW)) ** 2
    power: Floats = np.add.reduceat(spectrum, _BAND_STARTS, axis=1).astype(np.float32)
    return power * np.float32(_POWER_OF_A_BIN)


def _periodicity(frames: Floats) -> Floats:
    centred = frames - frames.mean(axis=1, keepdims=True)
    likeness = np.fft.irfft(np.abs(np.fft.rfft(centred, 2 * FRAME)) ** 2)
    overlaps = 1 - np.arange(_PITCH_LAGS.start, _PITCH_LAGS.stop) / frames.shape[1]
    best: Floats = (likeness[:, _PITCH_LAGS] / overlaps).max(axis=1) / (likeness[:, 0] + 1e-12)
    return best.astype(np.float32)
