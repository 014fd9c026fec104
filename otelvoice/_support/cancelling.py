"""Lets long work stop when whoever asked for it has left."""

from contextvars import ContextVar
from threading import Event

# The server sets this for each request. Anywhere else, work is never abandoned.
abandoned: ContextVar[Event | None] = ContextVar("abandoned", default=None)


class Abandoned(Exception):
    pass


def is_abandoned() -> bool:
    event = abandoned.get()
    return event is not None and event.is_set()


def stop_if_abandoned() -> None:
    """Call this between the steps of any work that grows with the input."""
    if is_abandoned():
        raise Abandoned
