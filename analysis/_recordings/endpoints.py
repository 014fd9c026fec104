"""`endpoint.json`: Silero's last segment in each file, plus a gap, against the true speech end."""

import warnings
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from silero_vad import get_speech_timestamps, load_silero_vad

from otelvoice._support.errors import UserError
from otelvoice.analysis._recordings.recording import Channel
from otelvoice.audio._silero import RATE

_LONGEST_S = 600  # the file is held in memory


@dataclass(frozen=True)
class Endpoint:
    """Positions in the audio, never times on a clock."""

    id: str
    vad_end_s: float
    endpoint_s: float
    delay_ms: float


@dataclass(frozen=True)
class Endpoints:
    gap_s: float
    rows: list[Endpoint]


@cache
def _model() -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # torch deprecates the format that Silero ships in
        return load_silero_vad()


def find_endpoint(channel: Channel, true_end_s: float, gap_s: float) -> Endpoint:
    file = channel.file
    if file.seconds > _LONGEST_S:
        raise UserError(f"{file.path} is over {_LONGEST_S} s: each file must hold one utterance")
    segments = get_speech_timestamps(
        torch.tensor(file.excerpt(0, file.seconds)[:, channel.index]),
        _model(),
        sampling_rate=RATE,
        threshold=0.5,
        min_silence_duration_ms=100,
        min_speech_duration_ms=100,
    )
    if not segments:
        raise UserError(f"no speech was found in {channel}")
    vad_end = int(segments[-1]["end"])
    endpoint = vad_end + round(gap_s * RATE)
    delay_ms = round(endpoint * 1000 / RATE - true_end_s * 1000, 3)
    return Endpoint(file.path.stem, vad_end / RATE, endpoint / RATE, delay_ms)
