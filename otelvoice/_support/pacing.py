"""Makes export threads release the GIL often, so that they do not delay the app's audio.

Left alone, Python lets a thread keep the GIL for 5 ms at a time.
"""

import threading
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")

_MAX_HOLD_S = 0.000_15


class _Thread(threading.local):
    gives_way = False
    released_at = 0.0


_thread = _Thread()


def give_way(is_wanted: bool) -> None:
    """Turn pauses on or off for this thread. With a backlog, turn them off to catch up."""
    _thread.gives_way = is_wanted


def paced(items: Iterable[T]) -> Iterable[T]:
    """The same items. If this thread has pauses on, it releases the GIL between them."""
    return _with_pauses(items) if _thread.gives_way else items


def _with_pauses(items: Iterable[T]) -> Iterator[T]:
    for item in items:
        if _thread.gives_way and (began := time.perf_counter()) - _thread.released_at > _MAX_HOLD_S:
            time.sleep(1e-5)
            _thread.released_at = time.perf_counter()
            # A long wait for the GIL means that the app is busy: stop pausing, or we fall behind.
            _thread.gives_way = _thread.released_at - began < 0.004
        yield item
