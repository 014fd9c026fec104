"""Follows a script, one frame of the caller's audio at a time. It has no clock and does no I/O."""

import random
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np

from otelvoice._caller.answers import Act, find_answer
from otelvoice._caller.earpiece import SECOND, Earpiece
from otelvoice._caller.script import FRAMES_A_SECOND, Script, Step
from otelvoice._caller.sounds import FULL_SCALE, Samples, Sound, amplitude
from otelvoice._model.turn import NS_PER_MS

FRAME = SECOND // FRAMES_A_SECOND
LONGEST_REPLY_S = 180

_LISTEN_EVERY = 5 * FRAME
# A reply this short may be a filler, such as "one moment", so the caller waits longer after it.
_FILLER, _AFTER_FILLER = 1_500 * NS_PER_MS, 1.5
_MOST_HESITATION = 300 * NS_PER_MS
_NOISE_S = 7

Frames = Iterator[bytes]


@dataclass(frozen=True)
class Patience:
    greeting_s: float = 5.0  # for a greeting to start
    answer_s: float = 10.0  # for an answer to start
    pause_s: float = 2.0  # of silence, before a reply counts as over


class Dialogue:
    def __init__(
        self, script: Script, patience: Patience, earpiece: Earpiece, rate: int, start: int
    ) -> None:
        self.start = self.time = start  # `time` is that of the next frame's first sample
        self.acts: list[Act] = []
        self.never_fell_silent = False
        self._script, self._patience, self._earpiece, self._rate = script, patience, earpiece, rate
        self._silence = bytes(2 * rate // FRAMES_A_SECOND)

    def frames(self) -> Frames:
        noise_db = self._script.noise_db
        noise = None if noise_db is None else _noise(noise_db, self._rate)
        for number, frame in enumerate(self._follow_script()):
            self.time += FRAME
            if noise is not None:
                mixed = np.frombuffer(frame, "<i2") + noise[number % len(noise)].astype(np.int32)
                frame = mixed.clip(-FULL_SCALE, FULL_SCALE - 1).astype("<i2").tobytes()
            yield frame

    def is_done(self, sounds: list[Sound]) -> bool:
        """Whether all that was left was to hear out the last answer."""
        if len(self.acts) < len(self._script.steps) or self.acts[-1].queued_at_end is None:
            return False
        last = self.acts[-1]
        return (
            last.step.kind != "say" or find_answer(last, sounds, self._earpiece.clears) is not None
        )

    def _follow_script(self) -> Frames:
        yield from self._await_reply(None, self._patience.greeting_s)
        prompt: Act | None = None  # what the agent is replying to
        for step in self._script.steps:
            interrupts = False
            if step.into_reply_ms is not None:
                yield from self._await_moment(prompt, round(step.into_reply_ms * NS_PER_MS))
                interrupts = self._is_speaking()
            if not interrupts:
                yield from self._hear_out(prompt)
            if self.never_fell_silent:
                return
            act = self._act(step, interrupts)
            self.acts.append(act)
            yield from self._perform(act)
            if step.kind == "say":
                prompt = act
                yield from self._await_reply(act, self._patience.answer_s)
        yield from self._hear_out(prompt)

    def _act(self, step: Step, interrupts: bool) -> Act:
        if step.kind == "silence":  # it counts from when the line fell silent
            last = max([self.start, *(sound.end for sound in self._sounds())])
            since = max(last, self.acts[-1].end) if self.acts else last
            end = max(since + round(step.pause_ms * NS_PER_MS), self.time)
            return Act(step, [Sound(min(since, self.time), end)])
        speech = [
            Sound(*(self.time + sample * SECOND // self._rate for sample in stretch))
            for stretch in step.at_rate(self._rate).speech
        ]
        return Act(step, speech, interrupts, self._earpiece.ends_at)

    def _perform(self, act: Act) -> Frames:
        if act.step.kind == "silence":
            yield from self._stay_silent(act.end - self.time)
        else:
            pcm, size = act.step.at_rate(self._rate).pcm, len(self._silence)
            yield from (pcm[start : start + size] for start in range(0, len(pcm), size))
        act.queued_at_end = self._earpiece.ends_at

    def _sounds(self) -> list[Sound]:
        return self._earpiece.recent_sounds(self.time)

    def _reply_to(self, prompt: Act | None) -> list[Sound]:
        sounds = self._sounds()
        place = find_answer(prompt, sounds, self._earpiece.clears) if prompt else 0
        return [] if place is None else sounds[place:]

    def _await_reply(self, prompt: Act | None, seconds: float) -> Frames:
        deadline = self.time + round(seconds * SECOND)
        while self.time < deadline and not self._reply_to(prompt):
            yield from self._stay_silent(_LISTEN_EVERY)
        if prompt and not self._reply_to(prompt):
            prompt.gave_up = self.time

    def _await_moment(self, prompt: Act | None, into_reply: int) -> Frames:
        """Until so far into the reply and, if that is in a pause, until it goes on or is over."""
        if reply := self._reply_to(prompt):
            yield from self._stay_silent(reply[0].start + into_reply - self.time)
            while not self._is_speaking() and not self._is_over(prompt):
                yield from self._stay_silent(FRAME)

    def _hear_out(self, prompt: Act | None) -> Frames:
        deadline = self.time + LONGEST_REPLY_S * SECOND
        # A fixed pause would keep the caller in step with the agent's timers, and with other calls.
        hesitation = random.randrange(_MOST_HESITATION)
        while not self._is_over(prompt, hesitation):
            if self.time > deadline:
                self.never_fell_silent = True
                return
            yield from self._stay_silent(max(_LISTEN_EVERY, self._sure_to_speak()))

    def _sure_to_speak(self) -> int:
        """How long there is no need to listen, as the agent has only just been heard."""
        sounds = self._sounds()
        has_just_spoken = sounds and sounds[-1].end > self.time - _LISTEN_EVERY
        return round(self._patience.pause_s * SECOND / 2) if has_just_spoken else 0

    def _is_over(self, prompt: Act | None, hesitation: int = 0) -> bool:
        if not (sounds := self._sounds()):
            return True
        reply, pause = self._reply_to(prompt), self._patience.pause_s * SECOND
        if prompt and reply and reply[-1].end - reply[0].start < _FILLER:
            pause *= _AFTER_FILLER
        last = max(sounds[-1].end, self.acts[-1].end if self._has_coughed else 0)
        return self.time >= last + pause + hesitation

    @property
    def _has_coughed(self) -> bool:
        return bool(self.acts) and self.acts[-1].step.kind == "cough"

    def _is_speaking(self) -> bool:
        known = self.time - self._earpiece.lag
        return any(start <= known < end for start, end in self._sounds())

    def _stay_silent(self, duration: int) -> Frames:
        for _ in range(-(-duration // FRAME)):
            yield self._silence


@cache
def _noise(decibels: float, rate: int) -> Samples:
    """A row for each frame."""
    shape = _NOISE_S * FRAMES_A_SECOND, rate // FRAMES_A_SECOND
    noise = np.random.default_rng(0).normal(0, amplitude(decibels), shape)
    return noise.clip(-FULL_SCALE, FULL_SCALE - 1).astype(np.int16)
