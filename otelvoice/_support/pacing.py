"""Export shares the GIL with the app, and Python lets a thread keep that for 5 ms at a time."""

import threading
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")

_STRETCH_S = 0.000_15


class _Thread(threading.local):
    gives_way = False
    rested_at = 0.0


_thread = _Thread()


def give_way(is_wanted: bool) -> None:
    """For this thread. One with a backlog must not, as a busy app would then starve it."""
    _thread.gives_way = is_wanted


def paced(items: Iterable[T]) -> Iterable[T]:
    """Between items, a thread that gives way lets any other have the GIL."""
    return _with_rests(items) if _thread.gives_way else items


def _with_rests(items: Iterable[T]) -> Iterator[T]:
    for item in items:
        if _thread.gives_way and (began := time.perf_counter()) - _thread.rested_at > _STRETCH_S:
            time.sleep(1e-5)
            _thread.rested_at = time.perf_counter()
            # A long wait to get it back means that the app is busy, and would starve this thread.
            _thread.gives_way = _thread.rested_at - began < 0.004
        yield item
