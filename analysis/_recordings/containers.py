"""MP4, WebM and raw AAC, which libsndfile cannot read. FFmpeg decodes them, through PyAV."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from otelvoice._support.errors import UserError
from otelvoice._support.extras import needs_extra
from otelvoice.audio._silero import Floats

# FFmpeg is told the format, so that it never takes a file for a playlist and opens what that names.
_FORMATS = {"mov": rb"....ftyp", "matroska": rb"\x1a\x45\xdf\xa3", "aac": rb"\xff[\xf1\xf9]"}
_LOST_PACKETS_S = 0.015  # WebM rounds its times to 1 ms


def container_of(path: Path) -> str | None:
    try:
        with path.open("rb") as file:
            head = file.read(8)
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
    return next((name for name, magic in _FORMATS.items() if re.match(magic, head, re.S)), None)


def measure(path: Path, container: str) -> tuple[int, int, float]:
    """The rate, channels and seconds. A browser's recorder writes no length, so this counts."""
    with _opened(path, container) as (file, stream):
        packets = (packet for packet in file.demux(stream) if packet.pts is not None)
        end = max((packet.pts + (packet.duration or 0) for packet in packets), default=0)
        seconds = float((end - (stream.start_time or 0)) * stream.time_base)
        return stream.rate, stream.channels, max(seconds, 0)


def samples(path: Path, container: str, start_s: float, end_s: float) -> Iterator[Floats]:
    """Rows of samples. A stretch for which the recorder wrote nothing is silence."""
    with _opened(path, container) as (file, stream):
        import av

        rate, origin = stream.rate, float((stream.start_time or 0) * stream.time_base)
        channels, to_floats = stream.channels, av.AudioResampler("flt", stream.layout, rate)
        if start_s > 1:  # a little early, as a decoder needs the packets before
            file.seek(int((origin + start_s - 1) / stream.time_base), stream=stream)
        given, end, place = round(start_s * rate), round(end_s * rate), None
        for decoded in file.decode(stream):
            stated = place if decoded.time is None else round((decoded.time - origin) * rate)
            if place is None or (stated or 0) - place > _LOST_PACKETS_S * rate:
                place = stated or 0
            while given < min(place, end):
                length = min(place - given, end - given, rate)
                yield np.zeros((length, channels), np.float32)
                given += length
            for frame in to_floats.resample(decoded):
                block = np.asarray(frame.to_ndarray(), np.float32).reshape(-1, channels)
                wanted = block[max(given - place, 0) : max(end - place, 0)]
                place, given = place + len(block), given + len(wanted)
                yield wanted
            if given >= end:
                return


@contextmanager
def _opened(path: Path, container: str) -> Iterator[tuple[Any, Any]]:
    with needs_extra("audio"):
        import av

    try:
        with path.open("rb") as raw, av.open(raw, "r", container, metadata_errors="ignore") as file:
            if not (file.streams.audio and file.streams.audio[0].codec_context):
                raise UserError(f"{path} holds no audio")
            yield file, file.streams.audio[0]
    except (av.FFmpegError, OSError, ValueError) as error:
        raise UserError(f"{path} is damaged: {getattr(error, 'strerror', error)}") from None
