"""Finds one side's voice in the other's channel, by the shape of its loudness.

Cancelling the waveform would need an echo that is linear, and after a phone's codec it is not.
"""

from dataclasses import dataclass

import numpy as np

from otelvoice.audio._listener import HOP_S, HOPS_A_FRAME, Sound
from otelvoice.audio._segments import hops, smooth
from otelvoice.audio._silero import Floats

_LONGEST_DELAY = hops(1.0)
_MOST_COMPARED = hops(120)
_LEAST_COMPARED = hops(0.5)
_SYLLABLE = 25  # hops
_LEAST_CORRELATION = 0.25  # at the best delay
_PROMINENCE = 4.5  # that correlation over the typical one at other delays
_MARGIN = 5  # 7 dB, as an echo's strength varies within a band
_RINGING, _DECAY = hops(0.3), 0.85  # a room's reverberation fades by 0.7 dB a hop
_JITTER = 2  # hops
_AROUND_SPEECH = 17  # frames; only the echo of speech, and of what is near it, matters


@dataclass(frozen=True)
class Echo:
    delay: int  # hops
    gains: Floats  # by band

    @property
    def delay_ms(self) -> float:
        return round(self.delay * HOP_S * 1000)

    def most_power(self, source: Sound) -> Floats:
        power = np.zeros_like(source.power)
        shift = max(self.delay - _JITTER, 0)
        power[shift:] = source.power[: len(power) - shift]
        near_speech = smooth(source.speech.astype(np.float32), _AROUND_SPEECH) > 0
        power[shift:] *= np.repeat(near_speech, HOPS_A_FRAME)[: len(power) - shift, None]
        for _ in range(2 * _JITTER):
            power[1:] = np.maximum(power[1:], power[:-1])
        step = 1
        while step < _RINGING:
            power[step:] = np.maximum(power[step:], power[:-step] * np.float32(_DECAY**step))
            step *= 2
        power *= self.gains * _MARGIN
        # Distortion spills into the other bands.
        power += power.sum(axis=1, keepdims=True) * np.float32(0.003)
        return power


def find_echo(source: Sound, target: Sound) -> Echo | None:
    speaking = np.flatnonzero(np.repeat(source.speech, HOPS_A_FRAME)[:-_LONGEST_DELAY])
    if len(speaking) < _LEAST_COMPARED:
        return None
    speaking = speaking[:: len(speaking) // _MOST_COMPARED + 1]
    loudness = source.power[speaking].sum(axis=1)
    speaking = speaking[loudness > np.percentile(loudness, 90) / 300]  # not itself an echo
    said, heard = _fluctuation(source)[speaking], _fluctuation(target)
    similarity = np.array([_cosine(said, heard[speaking + lag]) for lag in range(_LONGEST_DELAY)])
    delay = int(similarity.argmax())
    chance = 1.48 * np.median(np.abs(similarity))
    if similarity[delay] < max(_LEAST_CORRELATION, _PROMINENCE * chance):
        return None
    sent, returned = smooth(source.power[speaking]), smooth(target.power[speaking + delay])
    loud = sent >= np.percentile(sent, 70, axis=0)
    ratios = np.where(loud, returned / (sent + 1e-12), np.nan)
    gains = np.nanmedian(ratios, axis=0).astype(np.float32)
    overall = float(np.median(returned.sum(axis=1) / sent.sum(axis=1)))
    # In a band that the source leaves empty, the ratio is only noise over noise.
    return Echo(delay, np.minimum(gains, 10 * overall)) if overall < 1 or delay > _JITTER else None


def _fluctuation(sound: Sound) -> Floats:
    """Loudness less its mean over a syllable, so that taking turns does not look like an echo."""
    total = sound.power.sum(axis=1)
    level: Floats = np.log(total + total.mean() * 1e-4 + 1e-12)
    return level - smooth(level, _SYLLABLE)


def _cosine(a: Floats, b: Floats) -> float:
    return float(a @ b / np.sqrt((a @ a) * (b @ b) + 1e-12))
