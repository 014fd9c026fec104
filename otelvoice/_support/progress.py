"""A bar on standard error, for a job that turns out to be long, and only on a terminal."""

import sys
import time
from collections.abc import Callable
from contextlib import ExitStack

from otelvoice._support.encoding import printable

_SHOWN_AFTER_S = 0.5


class Progress(ExitStack):
    def __init__(self, title: str, total: float) -> None:
        super().__init__()
        self._title, self.total, self.done = title, total, 0.0
        self._is_wanted = total > 0 and sys.stderr is not None and sys.stderr.isatty()
        self._began = time.monotonic()
        self._update: Callable[[float], None] | None = None

    def reach(self, done: float) -> None:
        self.done = done
        if self._is_wanted and time.monotonic() - self._began >= _SHOWN_AFTER_S:
            self._update = self._update or self._show()
            self._update(done)

    def _show(self) -> Callable[[float], None]:
        from rich import console, markup, progress  # a short job need not load these

        bar = progress.Progress(console=console.Console(stderr=True), transient=True)
        task = bar.add_task(markup.escape(printable(self._title)), total=self.total)
        self.enter_context(bar)
        return lambda done: bar.update(task, completed=done)
