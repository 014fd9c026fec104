"""Tells the agent's words from what else it plays: ambience, typing, a chime or hold music.

Silero seldom takes typing for speech, but the edge of a word cannot be followed back through it.
It sometimes takes music for speech, and always a room of talkers. So a word must also stand out
from the background in some band, for longer than a click lasts.
"""

from bisect import bisect_left
from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from otelvoice.audio._listener import HOP_S, HOPS_A_FRAME, Mask, Sound
from otelvoice.audio._segments import MASKS, SILENT, Segment, find_segments, hops, runs, smooth
from otelvoice.audio._silero import Floats

_SYLLABLE = hops(0.2) | 1
_SUSTAINED = hops(0.05) | 1  # a key's click is over in half of this
_SAME_PHRASE, _SAME_SOUND = hops(0.4), hops(0.03)
_CLEAR_OF_SPEECH = hops(0.15)
_SAMPLED = hops(6)  # of the background, on each side of a phrase
_REACH = hops(0.3)  # how long a word's quiet start may be
_USUAL_LAG, _SILERO_LAG = hops(0.05), hops(0.1)  # how late it is for a word: usually, and at most
_VOWEL, _SHORTEST_WORD = hops(0.04), hops(0.1)
_SHORTEST_SOUND = hops(0.05)
_BLOCK = hops(60)

# Ratios of power.
_ABOVE, _WELL_ABOVE = 2, 4
_UNSTEADY = 1.8  # from the background's median to its peaks
_LOUD, _BRIGHT, _AUDIBLE = 0.03, 0.01, 3e-4  # of the speech's mean


class AgentChannel:
    def __init__(self, sound: Sound, echo: Floats | None, caller: list[Segment]) -> None:
        """`echo` is the most power that the caller's echo could explain."""
        self._power = sound.power if echo is None else np.maximum(sound.power - echo, 0)
        self._total: Floats = self._power.sum(axis=1)
        self._silero = np.repeat(sound.speech, HOPS_A_FRAME)
        # While the caller speaks, the agent's channel nearly always holds only its ambience.
        parts = (slice(hops(said.start), hops(said.end)) for said in caller)
        self._listening = [part for part in parts if len(self._total[part]) > _SYLLABLE]
        self._words = self._loud_voices()
        self._level = float(self._total[self._words].mean()) if self._words.any() else 0.0
        self._background = np.flatnonzero(~_widened(self._words, _CLEAR_OF_SPEECH))
        self._has_voices = self._silero[self._background].sum() > len(self._background) / 100
        if self._is_busy():
            self.speech = self._speech_over_background(sound, echo)
        else:
            self.speech = find_segments(sound, echo)
        quiet = (part for part in self._listening if not self._words[part].any())
        peaks = [smooth(self._power[part], 3).max(axis=0) for part in quiet]
        self._ambience = np.percentile(peaks, 90, axis=0) if peaks else np.float32(0)

    def first_sound(self, since_s: float, until_s: float) -> float | None:
        """When something that is not the ambience starts to play between these times."""
        first, last = hops(since_s), min(hops(until_s), len(self._power)) - _SHORTEST_SOUND
        if last <= first:
            return None
        threshold = np.maximum(_WELL_ABOVE * self._ambience, _AUDIBLE * self._level)
        loud = np.flatnonzero((smooth(self._power[first:last], 3) > threshold).any(axis=1))
        if not len(loud) or loud[-1] - loud[0] < _SHORTEST_SOUND:
            return None
        return round((first + int(loud[0]) + 1) * HOP_S, 4)

    def _loud_voices(self) -> Mask:
        """Silero's speech, without the voices that are no louder than the ambience."""
        if not (self._listening and self._silero.any()):
            return self._silero
        syllables = smooth(self._total, _SYLLABLE)
        ambience = float(np.percentile([syllables[part].max() for part in self._listening], 40))
        voice = float(np.percentile(syllables[self._silero], 85))
        lulls = np.percentile(np.concatenate([syllables[part] for part in self._listening]), 50)
        if lulls < SILENT * voice or ambience > voice / _ABOVE:  # then the two only overlapped
            return self._silero
        between = (ambience * voice) ** 0.5
        words = np.zeros_like(self._silero)
        is_over = smooth(self._total, _SUSTAINED) > min(between, _ABOVE * ambience)
        for start, stop in runs(self._silero & is_over, _SAME_PHRASE):
            words[start:stop] = syllables[start:stop].max() > between
        return words

    def _is_busy(self) -> bool:
        """Through steady noise, such as a phone line's, a word's edge can be followed as usual."""
        background = smooth(self._power, _SUSTAINED)[self._background]
        if len(background) < _SYLLABLE:
            return False
        usual, peak = np.percentile(background, [50, 99], axis=0)
        return bool(np.any((peak > SILENT * self._level) & (peak > _UNSTEADY * usual)))

    def _speech_over_background(self, sound: Sound, echo: Floats | None) -> list[Segment]:
        held, phrases, words = _sustained(self._power), [], np.zeros_like(self._words)
        voice = held[self._words].mean(axis=0)
        # Music may be as loud as the voice, but seldom has as much of its power above 1,750 Hz.
        is_bright = held[:, 2:].sum(axis=1) > voice[2:].sum() * _BRIGHT
        for start, stop in runs(self._words, _SAME_PHRASE // 2):
            middle = int(np.searchsorted(self._background, start))
            around = self._background[max(middle - _SAMPLED, 0) : middle + _SAMPLED]
            ceiling = np.percentile(held[around], 99, axis=0)
            least = np.maximum(
                _ABOVE * ceiling, np.clip(_WELL_ABOVE * ceiling, voice * _LOUD, voice)
            )
            stands_out = (held[start:stop] > least).any(axis=1) & is_bright[start:stop]
            vowels = [(first, last) for first, last in runs(stands_out) if last - first >= _VOWEL]
            if sum(last - first for first, last in vowels) >= _SHORTEST_WORD:
                onset = self._onset(held, ceiling, start + vowels[0][0])
                is_hidden = bool(np.percentile(self._total[around], 99) > MASKS * self._level)
                phrases.append((onset * HOP_S, stop * HOP_S, is_hidden))
                words[onset:stop] = True
        self._words, speech = words, words[::HOPS_A_FRAME]
        return _with_ends(phrases, find_segments(replace(sound, speech=speech), echo))

    def _onset(self, held: Floats, ceiling: Floats, vowel: int) -> int:
        """Where the word begins whose first loud sound is at `vowel`."""
        near = max(vowel - _REACH, 0)
        begins = np.flatnonzero(np.diff(self._silero[near : vowel + _SILERO_LAG].view(np.int8)) > 0)
        heard = near + 1 + int(begins[-1]) if len(begins) else None
        # Silero takes some loud notes for speech. Over such music, a word is first seen high up.
        is_dull = ceiling[2:].sum() < _AUDIBLE * self._level
        if heard and is_dull and ceiling.sum() > _LOUD * self._level:
            heard = max(heard, vowel)
        before = held[near:vowel]
        is_over = (before > np.maximum(_ABOVE * ceiling, SILENT * self._level)).any(axis=1)
        # Silero is late for a long hiss, such as an "s", but for nothing else.
        is_hiss = before[:, 2:].sum(axis=1) > before[:, :2].sum(axis=1)
        is_near = np.arange(near, vowel) >= (heard - _USUAL_LAG if heard else vowel - _SILERO_LAG)
        onset = near + runs(np.append(is_over & (is_near | is_hiss), True), _SAME_SOUND)[-1][0]
        if heard is None or onset <= heard:
            return onset
        # Silero has heard a quiet start that no band shows, or else the background.
        return max(heard, onset - _SAME_SOUND) if self._has_voices or is_dull else heard


def _with_ends(phrases: list[tuple[float, float, bool]], segments: list[Segment]) -> list[Segment]:
    """Each phrase ends as the last segment that began in it does."""
    starts, found = [segment.start for segment in segments], list[Segment]()
    for start, stop, is_hidden in phrases:
        index = bisect_left(starts, stop) - 1
        last = segments[index] if index >= 0 else None
        if last is None or last.end <= start:
            last = Segment(start, stop, faint_end=True)
        if not found or found[-1].end < last.end:
            start = max(start, found[-1].end) if found else start
            found.append(replace(last, start=round(start, 4), faint_start=is_hidden))
    return found


def _sustained(power: Floats) -> Floats:
    """A running median, which removes clicks and keeps the edges of words where they are."""
    padded = np.pad(power, ((_SUSTAINED // 2,) * 2, (0, 0)), "edge")
    windows = sliding_window_view(padded, _SUSTAINED, axis=0)
    blocks = (windows[start : start + _BLOCK] for start in range(0, len(power), _BLOCK))
    return np.concatenate([np.median(block, axis=2) for block in blocks])


def _widened(mask: Mask, by: int) -> Mask:
    wide = np.zeros_like(mask)
    for start, stop in runs(mask):
        wide[max(start - by, 0) : stop + by] = True
    return wide
