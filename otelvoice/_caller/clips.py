"""What the caller says: speech cut to its first and last sound, so that its end is known."""

import os
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

from otelvoice._caller.sounds import (
    FULL_SCALE,
    HOPS_A_SECOND,
    Levels,
    Samples,
    Sound,
    amplitude,
    background,
    find_sounds,
    levels_of,
    to_samples,
)
from otelvoice._support.errors import UserError

Floats = NDArray[np.float32]

BUILT_IN = {
    path.stem: path for path in sorted(Path(__file__).with_name("utterances").glob("*.flac"))
}
LONGEST_CLIP_S = 300

_SILENCE = amplitude(-66)
_LOUDEST_NOISE = 0.2  # of the loudest hop; a clip that is never quieter than this has no silence
_NOISE_HOPS = 20
_SHORTEST_PAUSE_S = 0.15
_COUGH_S, _COUGH_RATE = 0.3, 16_000


@dataclass(frozen=True, eq=False)
class Clip:
    name: str
    samples: Floats  # from -1 to 1
    rate: int

    def in_two(self) -> list["Clip"]:
        """Cut at the quietest moment near the middle."""
        hop = self.rate // HOPS_A_SECOND
        levels = levels_of(_whole_numbers(self.samples), hop)
        third = len(levels) // 3
        cut = (third + int(levels[third : 2 * third + 1].argmin())) * hop
        return [Clip(self.name, half, self.rate) for half in np.split(self.samples, [cut])]


@dataclass(frozen=True)
class Utterance:
    """It ends on a frame's last sample, so that the agent has its end the moment that it comes."""

    pcm: bytes
    speech: list[Sound]  # in samples, with a pause between each and the next


def load_clip(given: str, folder: Path = Path()) -> Clip:
    """A file or, if there is none of that name, a built-in utterance."""
    path = folder / os.path.expanduser(given)
    if not path.is_file() and given in BUILT_IN:
        path = BUILT_IN[given]
    try:
        with path.open("rb") as raw, soundfile.SoundFile(raw.fileno(), closefd=False) as file:
            samples = file.read(LONGEST_CLIP_S * file.samplerate + 1, "float32", always_2d=True)
    except OSError as error:
        others = f". The built-in ones are {', '.join(BUILT_IN)}" * (not path.suffix)
        raise UserError(f"cannot read the clip {path}: {error.strerror}{others}") from None
    except soundfile.LibsndfileError:
        raise UserError(f"the clip {path} is damaged, or is not WAV, FLAC, Ogg or MP3") from None
    if len(samples) > LONGEST_CLIP_S * file.samplerate:
        raise UserError(f"the clip {path} is over the limit of {LONGEST_CLIP_S} s")
    clip = Clip(path.stem, np.nan_to_num(samples.mean(axis=1)), file.samplerate)
    _sounds_in(clip)  # refuse a silent one before any call is placed
    return clip


def cough() -> Clip:
    """A burst of noise, with no voice in it."""
    time = np.arange(round(_COUGH_S * _COUGH_RATE)) / _COUGH_RATE
    noise = np.convolve(np.random.default_rng(0).normal(size=len(time)), np.hanning(7), "same")
    burst = noise * np.minimum(time / 0.01, 1) * np.exp(-time / 0.15)
    return Clip("cough", (0.7 * burst / np.abs(burst).max()).astype(np.float32), _COUGH_RATE)


def utterance(parts: list[Clip], pause_ms: float, rate: int, frame: int) -> Utterance:
    pieces, speech, position = [], list[Sound](), 0
    pause = np.zeros(round(pause_ms * rate / 1000), np.int16)
    for part in parts:
        samples, sounds = _trimmed(part, rate)
        speech += [Sound(position + start, position + end) for start, end in sounds]
        pieces += [samples, pause]
        position += len(samples) + len(pause)
    lead = -speech[-1].end % frame
    pcm = np.concatenate([np.zeros(lead, np.int16), *pieces[:-1]]).astype("<i2").tobytes()
    return Utterance(pcm, [Sound(start + lead, end + lead) for start, end in speech])


def _trimmed(clip: Clip, rate: int) -> tuple[Samples, list[Sound]]:
    """The speech alone, and its stretches between pauses."""
    sounds = _sounds_in(clip)  # before resampling, which blurs their edges
    first, last = sounds[0].start, sounds[-1].end
    samples = _whole_numbers(soxr.resample(clip.samples[first:last], clip.rate, rate))
    edges = [0]
    for before, after in pairwise(sounds):
        if after.start - before.end >= _SHORTEST_PAUSE_S * clip.rate:
            edges += [(edge - first) * rate // clip.rate for edge in (before.end, after.start)]
    edges.append(len(samples))
    return samples, list(map(Sound, edges[::2], edges[1::2]))


def _sounds_in(clip: Clip) -> list[Sound]:
    samples, hop = _whole_numbers(clip.samples), max(clip.rate // HOPS_A_SECOND, 1)
    levels = levels_of(samples, hop)
    silence = max(_SILENCE, _noise_level(levels))
    if not (sounds := find_sounds(levels, silence)):
        raise UserError(f"the clip {clip.name!r} has no sound in it")
    return [to_samples(sound, samples, levels, hop, silence) for sound in sounds]


def _noise_level(levels: Levels) -> float:
    """0 unless the clip ends in noise. One that ends in a word has quieter moments before it."""
    quietest, at_the_end = background(levels, 0), background(levels[-_NOISE_HOPS:], 0.5)
    is_noise = at_the_end <= 2 * quietest and quietest < _LOUDEST_NOISE * levels.max(initial=0)
    return background(levels, 0.05) if is_noise else 0


def _whole_numbers(samples: Floats) -> Samples:
    whole: Samples = np.clip(np.rint(samples * FULL_SCALE), -FULL_SCALE, FULL_SCALE - 1)
    return whole.astype(np.int16)
