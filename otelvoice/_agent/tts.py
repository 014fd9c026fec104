"""Speech synthesis with Piper."""

import json

import numpy as np
from piper import PiperConfig, PiperVoice, SynthesisConfig

from otelvoice._agent.downloads import fetch
from otelvoice._agent.interfaces import Audio
from otelvoice._agent.onnx import open_session

_VOICES = "rhasspy/piper-voices"
_QUIETEST_SOUND = 0.02  # of the peak


class PiperSynthesiser:
    def __init__(self, speaker: str) -> None:
        self.name = f"en_US-{speaker}-medium"
        model = f"en/en_US/{speaker}/medium/{self.name}.onnx"
        config = PiperConfig.from_dict(json.loads(fetch(_VOICES, f"{model}.json").read_bytes()))
        self._voice = PiperVoice(session=open_session(fetch(_VOICES, model)), config=config)
        self.rate: int = config.sample_rate

    def synthesise(self, text: str) -> Audio:
        repeatable = SynthesisConfig(noise_scale=0, noise_w_scale=0)
        sentences = [part.audio_float_array for part in self._voice.synthesize(text, repeatable)]
        return trim_silence(np.concatenate([np.zeros(0, np.float32), *sentences]))


def trim_silence(audio: Audio) -> Audio:
    """Leading silence is not first audio: the caller would still be waiting through it."""
    level = np.abs(audio)
    sound = np.flatnonzero(level > _QUIETEST_SOUND * level.max(initial=0))
    return audio[sound[0] : sound[-1] + 1] if len(sound) else audio[:0]
