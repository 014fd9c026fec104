"""What senders have got wrong lately. Each kind is logged now and then, and shown on the page."""

import logging
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable

from otelvoice._support.encoding import printable

_SHOWN_FOR_MINUTES = 5
_LOGGED_EVERY_S = 600


class Troubles:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock, self._lock = clock, threading.Lock()
        self._by_minute: dict[int, Counter[str]] = defaultdict(Counter)
        self._logged_at: dict[str, float] = {}

    def add(self, what: str, count: int = 1, detail: str = "") -> None:
        """`what` must be one of a few fixed phrases. `detail` is only for the log."""
        now = self._clock()
        with self._lock:
            self._by_minute[int(now // 60)][what] += count
            self._forget_old()
            if is_due := now - self._logged_at.get(what, -_LOGGED_EVERY_S) >= _LOGGED_EVERY_S:
                self._logged_at[what] = now
        if is_due:
            logging.warning("otelvoice: %s%s", what, f": {printable(detail)}" * bool(detail))

    def lately(self) -> list[tuple[str, int]]:
        with self._lock:
            self._forget_old()
            return sum(self._by_minute.values(), Counter[str]()).most_common()

    def _forget_old(self) -> None:
        oldest = self._clock() // 60 - _SHOWN_FOR_MINUTES
        for minute in [minute for minute in self._by_minute if minute < oldest]:
            del self._by_minute[minute]
