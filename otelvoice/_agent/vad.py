import warnings

import torch
from silero_vad import get_speech_timestamps, load_silero_vad

from otelvoice._agent.parts import RATE, Audio


class SileroDetector:
    def __init__(self) -> None:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # torch deprecates the format that Silero ships in
            self._model = load_silero_vad()

    def speech_end(self, audio: Audio) -> int | None:
        segments = get_speech_timestamps(
            torch.from_numpy(audio),
            self._model,
            sampling_rate=RATE,
            threshold=0.5,
            min_silence_duration_ms=100,
            min_speech_duration_ms=100,
        )
        return int(segments[-1]["end"]) if segments else None
