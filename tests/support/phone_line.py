"""A call on a simulated clock, against an agent that does as a test says. Times are ms."""

import heapq
from itertools import count

import numpy as np

from otelvoice._caller.clips import Clip
from otelvoice._caller.dialogue import Dialogue, Patience
from otelvoice._caller.earpiece import Earpiece
from otelvoice._caller.script import Script, Step
from otelvoice._caller.turns import Heard, records_of

RATE = 8_000
START = 1_700_000_000 * 10**9


def ns(ms):
    return START + round(ms * 1e6)


def tone(ms, peak=8_000, rate=RATE):
    return peak * np.cos(np.arange(round(ms * rate / 1000)) * 2 * np.pi * 440 / rate)


def quiet(ms, rms=0, rate=RATE):
    return np.random.default_rng(round(ms)).normal(0, rms, round(ms * rate / 1000))


def pcm(*pieces):
    return np.concatenate(pieces).astype("<i2").tobytes()


def clip(name="q", ms=1_000):
    return Clip(name, (tone(ms) / 32_768).astype(np.float32), RATE)


def say(name="q", ms=1_000, **more):
    return Step("say", name, [clip(name, ms)], **more)


class Agent:
    """Sends `replies` in turn. Each is (ms after the caller's last sound, audio), or a list.

    With `noise`, it streams in real time, and sends that noise whenever it has nothing to say.
    """

    def __init__(self, *replies, greeting=None, gap=300, stops_after=None, noise=None, clears=True):
        self.replies, self.gap, self.stops_after = list(replies), gap, stops_after
        self.noise, self.clears = noise, clears
        self.earpiece = Earpiece()
        self._due, self._order = [], count()
        self._speech = None  # its start and its end so far
        self._stream, self._rng = np.zeros(0), np.random.default_rng(1)
        if greeting:
            self._plan(0, [greeting])

    def _plan(self, since, reply):
        for when, audio in reply:
            heapq.heappush(self._due, (since + when, next(self._order), audio))

    def hear(self, frame, now):
        while self._due and self._due[0][0] <= now:
            when, _, audio = heapq.heappop(self._due)
            self._send(when, audio, now)
        if self.noise is not None:
            chunk = self._rng.normal(0, self.noise, RATE // 50)
            head, self._stream = self._stream[: len(chunk)], self._stream[len(chunk) :]
            chunk[: len(head)] += head
            self.earpiece.play(pcm(chunk), RATE, ns(now))
        if np.abs(np.frombuffer(frame, "<i2")).max() > 2_000:
            if not self._speech and self.stops_after is not None:
                self._due = []
                self._plan(now - 20, [(self.stops_after, None)])
            self._speech = (self._speech or (now - 20,))[0], now
        elif self._speech and now - self._speech[1] >= self.gap:
            (start, end), self._speech = self._speech, None
            if end - start > 400 and self.replies and (reply := self.replies.pop(0)):
                self._plan(end, reply if isinstance(reply, list) else [reply])

    def _send(self, when, audio, now):
        if audio is None:
            self._stream = np.zeros(0)
            if self.clears:
                self.earpiece.clear(ns(when))
        elif self.noise is None:
            self.earpiece.play(pcm(audio), RATE, ns(when))
        else:
            self._stream = np.concatenate([self._stream, audio])


def call(agent, *steps, patience=None, **script):
    """The call's records."""
    earpiece = agent.earpiece
    dialogue = Dialogue(Script(steps, **script), patience or Patience(), earpiece, RATE, START)
    for frame in dialogue.frames():
        agent.hear(frame, (dialogue.time - START) // 10**6)
    earpiece.stop(dialogue.time)
    heard = (dialogue.acts, earpiece.sounds(), earpiece.clears, earpiece.resumed)
    return records_of(Heard("call", START, dialogue.time, *heard), {})
