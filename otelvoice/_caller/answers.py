"""Tells an answer from the rest of what the agent was already saying."""

from collections.abc import Sequence
from dataclasses import dataclass

from otelvoice._caller.script import Step
from otelvoice._caller.sounds import Sound
from otelvoice._model.turn import NS_PER_MS

_LONGEST_BREATH = 700 * NS_PER_MS  # a shorter silence is between sentences, and not a stop
_RUNS_ON_AFTER_CLEAR = 300 * NS_PER_MS  # audio that was already on its way
_HOP = 10 * NS_PER_MS


@dataclass
class Act:
    """A step of the script, as it happened. Times are Unix nanoseconds."""

    step: Step
    speech: list[Sound]  # between pauses; of a silence, the silence
    interrupts: bool = False  # the agent was speaking as it began
    # Until when the agent's audio would play, as the act began and as it ended, if it did.
    queued_at_start: int = 0
    queued_at_end: int | None = None
    gave_up: int | None = None

    @property
    def start(self) -> int:
        return self.speech[0].start

    @property
    def end(self) -> int:
        return self.speech[-1].end


def had_stopped(last: Sound, following: Sound, clears: Sequence[int]) -> bool:
    return following.start - last.end >= _LONGEST_BREATH or any(
        last.end - _RUNS_ON_AFTER_CLEAR <= clear <= following.start for clear in clears
    )


def came_before(act: Act, sound: Sound) -> bool:
    """Whether the sound was queued to its end before the act began."""
    return act.start < sound.end <= act.queued_at_start + _HOP


def find_answer(act: Act, sounds: Sequence[Sound], clears: Sequence[int]) -> int | None:
    """The place in `sounds` at which the answer to what the caller said begins."""
    for place, sound in enumerate(sounds):
        if sound.start <= act.end:
            continue
        last = sounds[place - 1] if place else None
        if last is None or last.end <= act.start:
            return place
        is_queued = sound.start < (act.queued_at_end or 0)
        if is_queued and not any(act.end <= clear <= sound.start for clear in clears):
            continue  # it had come before the caller finished
        if had_stopped(last, sound, clears) or came_before(act, last):
            return place
    return None
