"""Finds a call's recording, to play it: `ID.wav`, and the `ID.json` that says when it began."""

import os
import threading
import time
import wave
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np

from otelvoice._live.stereo_file import file_stem

STORED_RECORDINGS = ".recordings"  # in the server's folder
MEDIA_TYPES = {
    ".wav": "audio/wav",
    ".flac": "audio/flac",
    ".mp3": "audio/mpeg",
    ".ogg": "audio/ogg",
    ".opus": "audio/ogg",
    ".m4a": "audio/mp4",
    ".webm": "audio/webm",
}
_LARGEST_SIDECAR = 65_536
_PEAKS_A_SECOND, _MOST_PEAKS = 100, 60_000
_RESCAN_AFTER_S = 2.0


class _Sidecar(msgspec.Struct):
    conversation_id: str | int | None = None
    start_unix_ms: float | None = None


@dataclass(frozen=True)
class CallRecording:
    path: Path
    call_id: str
    start_unix_ms: float | None

    @classmethod
    def at(cls, path: Path) -> "CallRecording":
        try:
            with path.with_suffix(".json").open("rb") as file:
                text = file.read(_LARGEST_SIDECAR).removeprefix(b"\xef\xbb\xbf")
            about = msgspec.json.decode(text, type=_Sidecar, strict=False)
        except (OSError, ValueError):
            about = _Sidecar()
        return cls(path, str(about.conversation_id or path.stem), about.start_unix_ms)

    @property
    def media_type(self) -> str:
        return MEDIA_TYPES[self.path.suffix.lower()]

    def outline(self) -> tuple[list[list[float]], float] | None:
        """Each channel's peaks, and the seconds. None unless it is 16-bit WAV, as ours are."""
        try:
            with wave.open(str(self.path)) as file:
                channels, width, rate, frames = file.getparams()[:4]
                if width != 2 or not rate:
                    return None
                frames = min(frames, self.path.stat().st_size // (2 * channels))
                step = max(rate // _PEAKS_A_SECOND, frames // _MOST_PEAKS, 1)
                peaks = []
                while len(block := file.readframes(step * 1_000)) >= 2 * step * channels:
                    samples = np.frombuffer(
                        block, "<i2", len(block) // (2 * step * channels) * step * channels
                    )
                    sides = [
                        samples[side::channels].reshape(-1, step)
                        for side in range(min(channels, 2))
                    ]
                    peaks.append([np.maximum(s.max(axis=1), ~s.min(axis=1)) for s in sides])
        except (OSError, EOFError, wave.Error, RuntimeError):
            return None
        if not peaks:
            return None
        heights = np.concatenate(peaks, axis=1) / 32_768
        heights /= max(heights.max(), 0.05)
        return np.sqrt(heights).round(2).tolist(), heights.shape[1] * step / rate


class Recordings:
    """Those in some files and folders. Any may come later, as when a call ends."""

    def __init__(self, places: Sequence[Path]) -> None:
        self._places = places
        self._known: dict[Path, CallRecording] = {}
        self._by_id: dict[str, list[CallRecording]] = {}
        self._next_scan = 0.0
        self._lock = threading.Lock()

    def of_call(self, call_id: str, near_unix_ms: float | None = None) -> CallRecording | None:
        """An id may have been used for several calls, and then the nearest in time is taken."""
        usual = (folder / f"{file_stem(call_id)}.wav" for folder in self._places)
        found = [CallRecording.at(path) for path in usual if os.path.isfile(path)]
        found = [one for one in found if one.call_id == call_id]
        if not found or abs((found[0].start_unix_ms or 0) - (near_unix_ms or 0)) > 60_000:
            found += [one for one in self._scanned().get(call_id, ()) if one.path.is_file()]
        return min(
            found, key=lambda one: abs((one.start_unix_ms or 0) - (near_unix_ms or 0)), default=None
        )

    def every(self) -> list[CallRecording]:
        return [recording for same_id in self._scanned().values() for recording in same_id]

    def _scanned(self) -> dict[str, list[CallRecording]]:
        with self._lock:
            if (began := time.monotonic()) >= self._next_scan:
                known = self._known
                self._known = {
                    path: known[path]
                    if path in known and known[path].start_unix_ms
                    else CallRecording.at(path)
                    for path in self._files()
                }
                self._by_id = {}
                for recording in self._known.values():
                    self._by_id.setdefault(recording.call_id, []).append(recording)
                # A huge folder must not be read again for every page.
                self._next_scan = began + max(_RESCAN_AFTER_S, 20 * (time.monotonic() - began))
            return self._by_id

    def _files(self) -> Iterator[Path]:
        for place in self._places:
            under = (Path(parent, name) for parent, _, names in os.walk(place) for name in names)
            for path in [place] if place.is_file() else under:
                if path.suffix.lower() in MEDIA_TYPES:
                    yield path


def recordings_beside(traces: Sequence[str]) -> list[Path]:
    """Where the recordings of `TRACES` may be: among them, or in a run's `recordings` folder."""
    paths = [Path(name) for name in traces if os.path.exists(name)]
    folders = [path if path.is_dir() else path.parent for path in paths]
    beside = [folder / name for folder in folders for name in ("recordings", STORED_RECORDINGS)]
    return list(dict.fromkeys([*filter(Path.is_dir, beside), *paths]))
