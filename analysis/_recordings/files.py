"""Audio files, read a block at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
import soundfile
import soxr

from otelvoice._support.errors import UserError
from otelvoice.analysis._recordings import AUDIO_SUFFIXES, containers
from otelvoice.audio._endpointer import HIGHEST_RATE, LOWEST_RATE
from otelvoice.audio._silero import RATE, Floats

LONGEST_HOURS = 12
_BLOCK_S = 8


@dataclass(frozen=True)
class AudioFile:
    path: Path
    rate: int
    channels: int
    seconds: float
    container: str | None = None  # for a format that only FFmpeg reads

    @classmethod
    def at(cls, path: Path) -> "AudioFile":
        if container := containers.container_of(path):
            found = cls(path, *containers.measure(path, container), container)
        else:
            with _opened(path) as file:
                found = cls(path, file.samplerate, file.channels, file.frames / file.samplerate)
        if not LOWEST_RATE <= found.rate <= HIGHEST_RATE:
            limits = f"{LOWEST_RATE:,} to {HIGHEST_RATE:,}"
            raise UserError(f"{path}: its rate is {found.rate:,} Hz, and must be {limits}")
        if found.seconds > LONGEST_HOURS * 3_600:
            raise UserError(
                f"{path}: its header gives no length, or one over the limit of "
                f"{LONGEST_HOURS} hours: save it again, in parts if need be"
            )
        if not found.seconds:
            raise UserError(f"{path} holds no audio. Was the recorder closed properly?")
        return found

    def blocks(self, delay_s: float = 0) -> Iterator[Floats]:
        """Rows of samples, with a column for each channel. All but the last have one length."""
        size, pending, held = _BLOCK_S * self.rate, list[Floats](), 0
        for piece in chain(self._silence(round(delay_s * self.rate)), self._pieces()):
            pending.append(piece)
            held += len(piece)
            while held >= size:
                joined = np.concatenate(pending)
                yield _finite(joined[:size])
                pending, held = [joined[size:]], held - size
        if held:
            yield _finite(np.concatenate(pending))

    def _silence(self, length: int) -> Iterator[Floats]:
        for start in range(0, length, self.rate):
            yield np.zeros((min(self.rate, length - start), self.channels), np.float32)

    def _pieces(self) -> Iterator[Floats]:
        if self.container:
            yield from containers.samples(self.path, self.container, 0, self.seconds + 1)
            return
        with _opened(self.path) as file:
            while len(block := file.read(_BLOCK_S * self.rate, "float32", always_2d=True)):
                yield block

    def excerpt(self, start_s: float, end_s: float) -> Floats:
        """At 16 kHz. What lies before the file's start or past its end is silence."""
        samples = np.zeros((round((end_s - start_s) * self.rate), self.channels), np.float32)
        wanted, start_s = samples[max(round(-start_s * self.rate), 0) :], max(start_s, 0)
        if self.container:
            pieces = containers.samples(self.path, self.container, start_s, end_s)
            found = np.concatenate([wanted[:0], *pieces])
        else:
            with _opened(self.path) as file:
                file.seek(min(round(start_s * self.rate), file.frames - 1))
                found = file.read(len(wanted), "float32", always_2d=True)
        wanted[: len(found)] = _finite(found[: len(wanted)])
        return samples if self.rate == RATE else soxr.resample(samples, self.rate, RATE)


def _finite(samples: Floats) -> Floats:
    return np.nan_to_num(samples, copy=False, posinf=0, neginf=0)


@contextmanager
def _opened(path: Path) -> Iterator[soundfile.SoundFile]:
    try:
        # By descriptor, so that the content says what the format is, and not the name.
        with path.open("rb") as raw, soundfile.SoundFile(raw.fileno(), closefd=False) as file:
            yield file
    except OSError as error:
        raise UserError(f"cannot read {path}: {error.strerror}") from None
    except soundfile.LibsndfileError as error:
        raise UserError(
            f"{path} is damaged, or is not WAV, FLAC, Ogg, MP3, MP4 or WebM: {error.error_string}"
        ) from None


def audio_files_in(paths: list[Path]) -> list[Path]:
    files = []
    for path in paths:
        inside = (p for p in path.rglob("[!.]*") if p.suffix.lower() in AUDIO_SUFFIXES)
        files += sorted(inside) if path.is_dir() else [path]
    if not files:
        raise UserError(f"no recording is in {', '.join(map(str, paths))}")
    return list({file.resolve(): file for file in files}.values())
