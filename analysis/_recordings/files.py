"""Audio files, read a block at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile
import soxr

from otelvoice._support.errors import UserError
from otelvoice.analysis._recordings import AUDIO_SUFFIXES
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

    @classmethod
    def at(cls, path: Path) -> "AudioFile":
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

    def blocks(self) -> Iterator[Floats]:
        """Rows of samples, with a column for each channel."""
        with _opened(self.path) as file:
            while len(block := file.read(_BLOCK_S * self.rate, "float32", always_2d=True)):
                yield np.nan_to_num(block, copy=False, posinf=0, neginf=0)

    def excerpt(self, start_s: float, end_s: float) -> Floats:
        """At 16 kHz. What lies past the file's end is silence."""
        with _opened(self.path) as file:
            file.seek(min(round(start_s * self.rate), file.frames - 1))
            length = round((end_s - start_s) * self.rate)
            samples = np.nan_to_num(file.read(length, "float32", always_2d=True, fill_value=0))
        return samples if self.rate == RATE else soxr.resample(samples, self.rate, RATE)  # type: ignore[no-any-return]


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
            f"{path} is damaged, or is not WAV, FLAC, Ogg or MP3: {error.error_string}"
        ) from None


def audio_files_in(paths: list[Path]) -> list[Path]:
    files = []
    for path in paths:
        inside = (p for p in path.rglob("[!.]*") if p.suffix.lower() in AUDIO_SUFFIXES)
        files += sorted(inside) if path.is_dir() else [path]
    if not files:
        raise UserError(f"no WAV, FLAC, Ogg or MP3 file is in {', '.join(map(str, paths))}")
    return list({file.resolve(): file for file in files}.values())
