"""Between 16-bit samples and what goes on the wire."""

import io
from binascii import a2b_base64, b2a_base64
from contextlib import suppress
from functools import cache, lru_cache

import numpy as np
import soundfile
from numpy.typing import NDArray

from otelvoice._tracing.items.containers import audio_start

_G711 = {"mulaw": "ULAW", "alaw": "ALAW"}


@lru_cache(1_024)  # most frames are silence, and every call says the same
def to_base64(pcm: bytes, codec: str) -> str:
    if codec in _G711:
        pcm = _tables(codec)[0][np.frombuffer(pcm, "<u2")].tobytes()
    return b2a_base64(pcm, newline=False).decode()


class Decoder:
    """For one stream, in which a message may end in the middle of a sample."""

    def __init__(self) -> None:
        self._rest = b""

    def from_base64(self, text: str, codec: str) -> bytes:
        data = a2b_base64(text)
        if codec not in _G711:
            return self.from_bytes(data)
        return _tables(codec)[1][np.frombuffer(data, np.uint8)].tobytes()

    def from_bytes(self, data: bytes, channels: int = 1) -> bytes:
        if data.startswith(b"RIFF"):  # Pipecat can put a WAV header on each chunk
            with suppress(ValueError):
                data = data[audio_start(data) or 0 :]
        data = self._rest + data
        whole = len(data) - len(data) % (2 * channels)
        data, self._rest = data[:whole], data[whole:]
        if channels == 1:
            return data
        mixed = np.frombuffer(data, "<i2").reshape(-1, channels).mean(axis=1)
        return bytes(mixed.astype("<i2"))


@cache
def _tables(codec: str) -> tuple[NDArray[np.uint8], NDArray[np.int16]]:
    """The code of each sample, and the sample of each code. A lookup is far quicker than a call."""
    raw = {"samplerate": 8_000, "format": "RAW", "subtype": _G711[codec]}
    codes, samples = io.BytesIO(), np.arange(2**16, dtype=np.uint16).view(np.int16)
    soundfile.write(codes, np.maximum(samples, -32_767), **raw)  # libsndfile negates each sample
    decoded, _ = soundfile.read(io.BytesIO(bytes(range(256))), dtype="int16", channels=1, **raw)
    return np.frombuffer(codes.getvalue(), np.uint8), decoded.astype("<i2")
