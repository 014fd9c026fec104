"""A bar on standard error, for a job that turns out to be long, and only on a terminal."""

import sys
import time

from otelvoice._support.encoding import printable

_FIRST_AFTER_S, _THEN_EVERY_S = 0.5, 0.1
_WIDTH, _LONGEST_TITLE = 24, 36


class Progress:
    def __init__(self, title: str, total: float) -> None:
        self._title = printable(title)[-_LONGEST_TITLE:]
        self.total, self.done = total, 0.0
        self._next_at = time.monotonic() + _FIRST_AFTER_S
        self._is_wanted = total > 0 and sys.stderr is not None and sys.stderr.isatty()
        self._shown = ""

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        if self._shown:
            print("\r" + " " * len(self._shown), end="\r", file=sys.stderr, flush=True)

    def reach(self, done: float) -> None:
        self.done = done
        if self._is_wanted and (now := time.monotonic()) >= self._next_at:
            self._next_at = now + _THEN_EVERY_S
            share = min(self.done / self.total, 1)
            self._shown = f"{self._title} [{'#' * round(share * _WIDTH):{_WIDTH}}] {share:4.0%}"
            print("\r" + self._shown, end="", file=sys.stderr, flush=True)
