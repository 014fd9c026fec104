"""A recording made by `otelvoice run --record` is heard as live listening heard the call."""

from dataclasses import replace

import numpy as np

from otelvoice.audio._listener import HOPS_A_FRAME, Sound
from otelvoice.audio._segments import runs

_PERIODIC, _OVER_THE_NOISE, _FAINTEST = 0.5, 100, 1e-6  # the last two are powers
_SHORTEST_FRAMES, _DIP_FRAMES = 3, 2


def with_every_voice(sound: Sound) -> Sound:
    """Listening runs no speech model, so it counts any loud sound that has a pitch.

    Where Silero knows most of those for speech, the rest are music or a chime, and stay out.
    """
    power = sound.power.sum(axis=1).reshape(-1, HOPS_A_FRAME).mean(axis=1)
    is_loud = power > max(_OVER_THE_NOISE * float(np.percentile(power, 10)), _FAINTEST)
    speech = sound.speech.copy()
    for start, stop in runs(is_loud & (sound.periodicity > _PERIODIC), _DIP_FRAMES):
        speech[start:stop] |= stop - start >= _SHORTEST_FRAMES
    if 2 * sound.speech.sum() > speech.sum():
        return sound
    return replace(sound, speech=speech)
