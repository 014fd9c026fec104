"""Notices stalls of an event loop, from how late a timer is. All the calls on a loop share one."""

import asyncio
from collections.abc import Callable
from time import perf_counter_ns

from otelvoice._model.turn import NS_PER_MS

PERIOD = 21 * NS_PER_MS  # just over a frame of audio, so that the next frame comes first
_SHORTEST_STALL = 10 * NS_PER_MS

OnStall = Callable[[int], None]  # takes the length of a stall that has just ended, in ns

_pulses: dict[asyncio.AbstractEventLoop, "Pulse"] = {}


class Pulse:
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._followers: list[OnStall] = []
        self._schedule(perf_counter_ns())

    def beat(self) -> None:
        """The loop is running now. Putting the timer off costs far less than waking for it."""
        now = perf_counter_ns()
        if self._due - now < PERIOD // 2:
            late = now - self._due
            self._timer.cancel()
            self._schedule(now)
            for follower in self._followers if late >= _SHORTEST_STALL else ():
                follower(late)

    def follow(self, follower: OnStall) -> None:
        self._followers.append(follower)

    def unfollow(self, follower: OnStall) -> None:
        self._followers = [each for each in self._followers if each != follower]
        if not self._followers:
            self._timer.cancel()
            _pulses.pop(self._loop, None)

    def _schedule(self, now: int) -> None:
        self._due = now + PERIOD
        self._timer = self._loop.call_later(PERIOD / 1e9, self._wake)

    def _wake(self) -> None:
        self._due = min(self._due, perf_counter_ns())  # a coarse clock may fire it early
        self.beat()


def running_loops_pulse() -> Pulse:
    loop = asyncio.get_running_loop()
    if loop not in _pulses:
        _pulses[loop] = Pulse(loop)
    return _pulses[loop]
