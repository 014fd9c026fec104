"""The turns and stages that are still open, so that those the app forgets can be ended."""

import atexit
import math
import threading
import time
from collections.abc import Callable
from functools import cache, partial

from otelvoice._model.turn import Outcome
from otelvoice._support.faults import never_raises
from otelvoice._support.process import on_fork, on_worker_exit
from otelvoice._support.settings import settings
from otelvoice._tracing.clock import Clock

# Past either limit the oldest open turn or stage is taken to be forgotten, and is ended.
MAX_OPEN = 20_000
MAX_OPEN_NS = 3_600 * 10**9

# Oldest first. Each has its clock, its start, and the function that ends it.
OPEN: dict[object, tuple[Clock, int, Callable[[Outcome], None]]] = {}
on_fork(OPEN.clear)  # the parent process will end them
# Each waits for something that the end of a call sets going, such as closing its recording.
AFTER_ENDING: list[Callable[[], None]] = []

_HOLD_AFTER_WRITING_S = 1.0


def end_at_exit(owner: object, end: Callable[[], None]) -> None:
    """For a call, which is ended with the open turns but never for its age. Pop it from `OPEN`."""
    OPEN.setdefault(owner, (Clock(), 2**62, lambda _: end()))


def end_forgotten_spans() -> None:
    while True:
        try:
            oldest, (clock, start, finish) = next(iter(OPEN.items()))
        except (StopIteration, RuntimeError):  # none is open, or another thread changed the dict
            return
        if len(OPEN) < MAX_OPEN and clock.now() - start < MAX_OPEN_NS:
            return
        OPEN.pop(oldest, None)
        never_raises(finish)("unfinished")


def end_open_spans() -> None:
    for step in steps_of_ending():
        step()
    for wait in AFTER_ENDING:
        wait()


def steps_of_ending() -> list[Callable[[], None]]:
    """Stages come before their turns."""
    return [
        partial(never_raises(finish), "unfinished") for *_, finish in reversed(list(OPEN.values()))
    ]


@cache
def end_open_spans_at_exit() -> None:
    """Call this once there is a tracer provider, so that it runs before the provider shuts down."""
    atexit.register(end_open_spans)
    on_worker_exit(_end_open_spans_in_worker)


def _end_open_spans_in_worker() -> None:
    if not settings.export_from:  # `configure` does it later, once the worker's threads have ended
        end_open_spans()


class ProcessExit:
    """During exit, other threads wait at the end of a turn, or they would outrun the last write."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.has_begun = False
        self._exiting_threads: set[int] = set()
        self._hold_until = math.inf

    def begin(self) -> None:
        """Call this on each thread that takes part in the exit."""
        self._exiting_threads.add(threading.get_ident())
        self.has_begun, self._hold_until = True, math.inf

    def written(self) -> None:
        """Not for ever, as one of the app's exit handlers may be waiting for a thread."""
        self._hold_until = time.monotonic() + _HOLD_AFTER_WRITING_S

    def hold(self) -> None:
        if threading.get_ident() not in self._exiting_threads:
            while time.monotonic() < self._hold_until:
                time.sleep(0.05)


process_exit = ProcessExit()
on_fork(process_exit.reset)
