"""Where the sound is in a stream of samples, told by its level alone.

Tones and noise count as well as words, since a test agent often plays nothing else.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Samples = NDArray[np.int16]
Levels = NDArray[np.float32]  # the RMS of each hop

HOPS_A_SECOND = 100
FULL_SCALE = 32_768

_HOPS_A_BLOCK = 10
_OVER_BACKGROUND = 1.5
# Shares of the loudest hop. A sound must reach `_BODY`, and lasts while it is over `_AUDIBLE`.
_AUDIBLE, _BODY = 10 ** (-40 / 20), 10 ** (-25 / 20)
# In hops. A faint stretch that is longer than the head or the tail is noise, and no part of a word.
_SHORTEST_GAP, _LONGEST_HEAD, _LONGEST_TAIL, _SHORTEST_SOUND = 7, 20, 35, 4
_PEAK_OVER_RMS = 3  # a sample of the background is hardly ever this far over its level


class Sound(NamedTuple):
    start: int
    end: int


def amplitude(decibels: float) -> float:
    return float(FULL_SCALE * 10 ** (decibels / 20))


def levels_of(samples: Samples, hop: int) -> Levels:
    padded = np.zeros(-(-len(samples) // hop) * hop, np.float32)
    padded[: len(samples)] = samples
    hops = padded.reshape(-1, hop)
    levels: Levels = np.sqrt(np.einsum("ij,ij->i", hops, hops) / hop)
    return levels


def background(levels: Levels, share: float) -> float:
    """A level just over that of the quietest `share` of the stream."""
    if not (blocks := len(levels) // _HOPS_A_BLOCK):
        return 0.0
    peaks = levels[: blocks * _HOPS_A_BLOCK].reshape(blocks, -1).max(axis=1)
    return _OVER_BACKGROUND * float(np.sort(peaks)[int(share * blocks)])


def find_sounds(levels: Levels, silence: float) -> list[Sound]:
    """In hops. Nothing under the level `silence` is sound."""
    loudest = float(levels.max(initial=0))
    faintest = max(silence, loudest * _AUDIBLE)
    audible = _runs(levels > faintest)
    sounds: list[Sound] = []
    run = 0
    for body in _runs(levels > max(faintest * _OVER_BACKGROUND, loudest * _BODY)):
        while audible[run].end < body.end:
            run += 1
        head, tail = audible[run]
        start = head if body.start - head <= _LONGEST_HEAD else body.start
        end = tail if tail - body.end <= _LONGEST_TAIL else body.end
        if sounds and start - sounds[-1].end < _SHORTEST_GAP:
            start = sounds.pop().start
        sounds.append(Sound(start, end))
    return [sound for sound in sounds if sound.end - sound.start >= _SHORTEST_SOUND]


def to_samples(sound: Sound, samples: Samples, levels: Levels, hop: int, silence: float) -> Sound:
    """Finds the sample at which a sound starts within its first hop, and ends within its last."""
    edges = []
    for inside, outside, side in (sound.start, sound.start - 1, 0), (sound.end - 1, sound.end, -1):
        beside = float(levels[outside]) if 0 <= outside < len(levels) else 0.0
        edge = samples[inside * hop : (inside + 1) * hop].astype(np.int32)
        (loud,) = (np.abs(edge) > _PEAK_OVER_RMS * max(silence, beside)).nonzero()
        edges.append(inside * hop + (int(loud[side]) - side if len(loud) else -side * len(edge)))
    return Sound(*edges)


def _runs(is_loud: NDArray[np.bool_]) -> list[Sound]:
    (loud,) = is_loud.nonzero()
    if not len(loud):
        return []
    (breaks,) = (np.diff(loud) > _SHORTEST_GAP).nonzero()
    starts, ends = [loud[0], *loud[breaks + 1].tolist()], [*loud[breaks].tolist(), loud[-1]]
    return [Sound(int(start), int(end) + 1) for start, end in zip(starts, ends, strict=True)]
