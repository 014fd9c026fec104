"""The turns and stages that are still open, so that those the app forgets can be ended."""

from collections.abc import Callable
from functools import cache

from otelvoice._model.turn import Outcome
from otelvoice._support.process import on_exit, on_fork
from otelvoice._tracing.clock import Clock

# Past either limit the oldest open turn or stage is taken to be forgotten, and is ended.
MAX_OPEN = 20_000
MAX_OPEN_NS = 3_600 * 10**9

# Oldest first. Each has its clock, its start, and the function that ends it.
OPEN: dict[object, tuple[Clock, int, Callable[[Outcome], None]]] = {}
on_fork(OPEN.clear)  # the parent process will end them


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
        finish("unfinished")


def end_open_spans() -> None:
    for _, _, finish in reversed(list(OPEN.values())):  # stages before their turns
        finish("unfinished")


@cache
def end_open_spans_at_exit() -> None:
    """Call this once there is a tracer provider, so that it runs before the provider shuts down."""
    on_exit(end_open_spans, priority=1)
