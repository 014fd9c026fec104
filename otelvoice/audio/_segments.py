"""Stretches of speech. Silero says which sounds are speech, and the signal says where they end."""

from dataclasses import dataclass

import numpy as np

from otelvoice.audio._listener import HOP_S, HOPS_A_FRAME, Mask, Sound
from otelvoice.audio._silero import Floats


def hops(seconds: float) -> int:
    return round(seconds / HOP_S)


_SAME_PHRASE = hops(0.2)
_SHORTEST = hops(0.06)
_CLOSURE = hops(0.1)  # the silence inside a word, as before the t of "eight"
_REACH = hops(0.35)  # how far a sound is followed beyond Silero's edge
_CLEAR_OF_SPEECH = hops(0.12)
_NOISE_SAMPLE = hops(1.5)
_SMOOTHING = 5
SILENT = 3e-5  # of the phrase's mean power: 45 dB down
MASKS = 5e-4  # noise from 33 dB down can hide the end of a word

# In the noise's own spread, above its mean.
_PLAIN = 3.0
_FAINT, _LOUDEST_COUNTED, _ENOUGH_IN_ALL = 0.5, 8.0, 7.0

_SHARP = 10  # a sound this far over the noise at its edge did not fade into it
_UNDER_THE_NOISE_S = 0.008  # the least that a fading sound goes on, unseen
_CUT_OFF = 0.03  # of the phrase's mean power, in its last moment
_PERIODIC, _VOICED_FRAMES = 0.5, 2
_HUM = 0.02  # the share of power above the lowest band, with the lips closed


@dataclass(frozen=True)
class Segment:
    start: float  # seconds
    end: float
    faint_start: bool = False  # it rose out of noise or echo, so its edge is an estimate
    faint_end: bool = False
    cut_off: bool = False  # it ended at full voice, as no word does
    wordless: bool = False  # a cough or a hum, if it stands alone


def runs(mask: Mask, bridged: int = 0) -> list[tuple[int, int]]:
    """Where each run of true values starts and stops. Gaps up to `bridged` long are filled."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    starts, stops = edges[::2], edges[1::2]
    apart = starts[1:] - stops[:-1] > bridged
    starts, stops = (
        np.append(starts[:1], starts[1:][apart]),
        np.append(stops[:-1][apart], stops[-1:]),
    )
    return list(zip(starts.tolist(), stops.tolist(), strict=True))


def smooth(values: Floats, width: int = _SMOOTHING) -> Floats:
    padded = np.concatenate([values[:1]] * (width // 2) + [values] + [values[-1:]] * (width // 2))
    total = padded[: len(values)].copy()
    for shift in range(1, width):
        total += padded[shift : shift + len(values)]
    return total / np.float32(width)


def find_segments(sound: Sound, echo: Floats | None = None) -> list[Segment]:
    """`echo` is the most power, by hop and band, that the other side's echo could explain."""
    return _Finder(
        sound, np.broadcast_to(np.float32(0), sound.power.shape) if echo is None else echo
    ).all()


def _faint_reach(excess: Floats) -> int:
    """For how many of these hops a word goes on, though no single one would show it.

    A hiss, or the release of a "t", is found by adding the evidence up: a CUSUM test, by band.
    """
    together = excess[:, :3].sum(axis=1, keepdims=True) / 3**0.5
    evidence = np.clip(np.hstack([excess, together]), -2, _LOUDEST_COUNTED) - _FAINT
    totals = np.vstack([np.zeros(evidence.shape[1]), evidence.cumsum(axis=0)])
    reaches = np.where(totals.max(axis=0) > _ENOUGH_IN_ALL, totals.argmax(axis=0), 0)
    return int(reaches.max())


class _Finder:
    def __init__(self, sound: Sound, echo: Floats) -> None:
        self._sound, self._echo = sound, echo
        self._speech = runs(np.repeat(sound.speech, HOPS_A_FRAME), _SAME_PHRASE)
        quiet = np.ones(len(sound.power), np.bool_)
        for start, stop in self._speech:
            quiet[max(start - _CLEAR_OF_SPEECH, 0) : stop + _CLEAR_OF_SPEECH] = False
        self._quiet = np.flatnonzero(quiet)

    def all(self) -> list[Segment]:
        segments = []
        floor = 0
        for index, (start, stop) in enumerate(self._speech):
            later = self._speech[index + 1 : index + 2]
            ceiling = later[0][0] if later else len(self._sound.power)
            low, high = max(start - _REACH, floor), min(stop + _REACH, ceiling)
            segments += self._refine(start, stop, low, high)
            floor = max(hops(segments[-1].end), stop) if segments else stop
        return segments

    def _refine(self, start: int, stop: int, low: int, high: int) -> list[Segment]:
        """The sounds between `low` and `high` that touch what Silero took for speech."""
        power, echo = self._sound.power[low:high], self._echo[low:high]
        start, stop = max(start - low, 0), stop - low
        level = float(power[start:stop].sum(axis=1).mean()) if start < stop else 0.0
        noise, spread = self._noise(low + (start + stop) // 2)
        unit = np.maximum(spread + echo / 4, SILENT * level + 1e-12)
        excess = ((power - noise - echo) / unit).astype(np.float32)
        plain = np.minimum(smooth(excess), excess).max(axis=1) > _PLAIN
        found: list[tuple[int, int]] = []
        for first, last in runs(plain, _CLOSURE):
            if plain[max(first, start) : min(last, stop)].sum() >= 3:
                joins = found and first - found[-1][1] <= _SAME_PHRASE
                found.append((found.pop()[0] if joins else first, last))
        found = [(first, last) for first, last in found if plain[first:last].sum() >= _SHORTEST]
        segments, floor = [], 0
        for index, (first, last) in enumerate(found):
            ceiling = found[index + 1][0] - _CLOSURE if index + 1 < len(found) else len(power)
            first -= _faint_reach(excess[max(floor, first - _CLOSURE) : first][::-1])
            floor = last = last + _faint_reach(excess[last : min(ceiling, last + _REACH)])
            masking = (noise + 3 * spread + echo)[first:last]
            segments.append(self._describe(low + first, low + last, masking, level))
        return segments

    def _noise(self, near: int) -> tuple[Floats, Floats]:
        """Its mean power and spread by band, in measures that a cough or a door cannot move."""
        middle = int(np.searchsorted(self._quiet, near))
        around = self._quiet[max(middle - _NOISE_SAMPLE, 0) : middle + _NOISE_SAMPLE]
        power = self._sound.power[around]
        if len(power) < 2 * _SMOOTHING:
            power = np.zeros_like(self._sound.power[:1])
        lower, median, upper = np.percentile(power, [16, 50, 84], axis=0)
        spread = np.minimum(upper - median, 2 * (median - lower))
        return np.minimum(power, median + 3 * spread).mean(axis=0), spread

    def _describe(self, first: int, last: int, masking: Floats, level: float) -> Segment:
        power = self._sound.power[first:last]

        is_masked = masking.sum(axis=1) > MASKS * level
        onset = power[:_SMOOTHING].sum() / (masking[:_SMOOTHING].sum() + 1e-20)
        cut_off = bool(power[-2 * _SMOOTHING :].sum(axis=1).mean() > _CUT_OFF * level)
        faint_start = bool(is_masked[0] and onset < _SHARP)
        faint_end = bool(is_masked[-1])  # even a sharp end may have a hidden hiss after it
        periodicity = self._sound.periodicity[first // HOPS_A_FRAME : last // HOPS_A_FRAME + 1]
        by_band = np.maximum(power - masking, 0).sum(axis=0)
        # A sound reaches into the window of the hop before it, and of the one after.
        start, end = (first + 0.25) * HOP_S, (last - 1.25) * HOP_S
        return Segment(
            start=round(max(start - _UNDER_THE_NOISE_S * faint_start, 0), 4),
            end=round(end + _UNDER_THE_NOISE_S * (faint_end and not cut_off), 4),
            faint_start=faint_start,
            faint_end=faint_end,
            cut_off=cut_off,
            wordless=bool(
                (periodicity > _PERIODIC).sum() < _VOICED_FRAMES
                or by_band[1:].sum() < _HUM * by_band.sum()
            ),
        )
