"""A call's recording, in the format that `otelvoice run --record` writes."""

from pathlib import Path

import numpy as np
import soxr

from otelvoice._caller.earpiece import SECOND
from otelvoice._live.audio import Audio
from otelvoice._live.recorder import AGENT, CALLER, Recorder
from otelvoice._live.stereo_file import RATE


class Recording:
    """Each side is one unbroken stream. The recorder would resample it at three times the cost."""

    def __init__(self, folder: Path, start: int, call_id: str) -> None:
        self._recorder = Recorder(folder, start, lambda: call_id)
        self._sides: dict[int, _Side] = {}

    def add(self, spoken: Audio, played: Audio | None) -> None:
        for channel, audio in (CALLER, spoken), (AGENT, played):
            if audio and audio.pcm:
                if channel not in self._sides:
                    self._sides[channel] = _Side(audio)
                self._recorder.add(channel, self._sides[channel].resample(audio.pcm))
        self._recorder.flush()

    def close(self) -> None:
        for channel, side in self._sides.items():
            self._recorder.add(channel, side.resample(b"", is_last=True))
        self._recorder.close()


class _Side:
    def __init__(self, first: Audio) -> None:
        self._start, self._samples = first.time, 0
        self._stream = soxr.ResampleStream(first.rate, RATE, 1, "int16")

    def resample(self, pcm: bytes, *, is_last: bool = False) -> Audio:
        samples = self._stream.resample_chunk(np.frombuffer(pcm, "<i2"), is_last)
        time = self._start + self._samples * SECOND // RATE
        self._samples += len(samples)
        return Audio(time, samples.tobytes(), RATE, 1)
