"""Calls `finish` on each way out of a process that runs any Python: exit, a signal, `os._exit`.

A signal that the app handles is the app's business, as it may go on serving calls. Ours only
stands in for the default action, which would end the process at once.
"""

import atexit
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, wraps
from types import FrameType
from typing import Any, NoReturn

from otelvoice._support.process import block_during_fork, on_worker_start

_FATAL = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
# Code that may hold a span's lock, or be half way through writing a turn.
_TRACING_CODE = (
    "opentelemetry.sdk.",
    "otelvoice._frameworks.",
    "otelvoice._live.",
    "otelvoice._tracing.scope",
    "otelvoice._tracing.stage",
    "otelvoice._tracing.turn",
)
_LONGEST_DELAY_S = 0.1

_set_handler = signal.signal


class ExitHooks:
    """`finish` is told whether the end is abrupt. `hurry` starts a flush and returns promptly."""

    def __init__(self, finish: Callable[[bool], None], hurry: Callable[[], None]) -> None:
        self._finish, self._hurry = finish, hurry
        self._has_handlers = False
        self._signalled_at: float | None = None
        self._wakeup_fd, self._watched_pid = -1, 0
        atexit.register(self.at_exit)
        self._wrap_os_exit()

    def handle_signals(self) -> None:
        """Python lets only the main thread do this."""
        if self._has_handlers or not _on_main_thread():
            return
        self._has_handlers = True
        for number in _FATAL:
            previous = signal.getsignal(number)
            if previous is signal.SIG_DFL:
                _set_handler(number, self._by_default)
            elif callable(previous):
                _set_handler(number, partial(self._before_the_apps, previous))
        # A new child forgets the signals that came before it ran, and a pool would wait for ever.
        block_during_fork(_FATAL)
        self._wrap_signal()
        if hasattr(signal, "pthread_kill"):
            on_worker_start(self._watch_for_signals)

    def at_exit(self) -> None:
        # An app's handler may raise, and would cut the writing short.
        with _signals_noted() as noted:
            self._finish(False)
        for number in noted - {signal.SIGINT}:  # the app is already doing what Ctrl-C asks
            signal.raise_signal(number)

    def _before_the_apps(self, handler: Any, number: int, frame: FrameType | None) -> None:
        self._hurry()
        handler(number, frame)

    def _by_default(self, number: int, frame: FrameType | None) -> None:
        # The app's later handler may have called this one. And a container's first process
        # does not die of a signal that it has no handler for.
        if signal.getsignal(number) != self._by_default or os.getpid() == 1:
            self._hurry()
        elif not self._put_off(number, frame):
            with _signals_noted():
                try:
                    self._finish(True)
                finally:
                    _set_handler(number, signal.SIG_DFL)
                    os.kill(os.getpid(), number)

    def _put_off(self, number: int, frame: FrameType | None) -> bool:
        """If the signal has interrupted tracing itself, send it again in a moment."""
        while frame and not str(frame.f_globals.get("__name__")).startswith(_TRACING_CODE):
            frame = frame.f_back
        if not (frame and hasattr(signal, "pthread_kill")):
            return False
        if self._signalled_at is None:
            self._signalled_at = time.monotonic()
            try:
                threading.Thread(target=self._repeat, args=[number], daemon=True).start()
            except RuntimeError:  # from Python 3.12, no thread can start during exit
                return False
        return time.monotonic() - self._signalled_at < _LONGEST_DELAY_S

    def _repeat(self, number: int) -> None:
        """Until our handler has acted on it, and so has put another in its place."""
        while True:
            time.sleep(0.002)
            if signal.getsignal(number) != self._by_default:
                return
            signal.pthread_kill(threading.main_thread().ident or 0, number)

    def _watch_for_signals(self) -> None:
        """Python runs no handler for a signal that comes just as the main thread blocks.

        A pool terminates its workers at that very moment, and would wait for them for ever.
        """
        if self._watched_pid == os.getpid() or not _on_main_thread():
            return
        self._watched_pid = os.getpid()
        numbers, wakeup_fd = os.pipe()
        os.set_blocking(wakeup_fd, False)
        if (previous := signal.set_wakeup_fd(wakeup_fd)) not in (-1, self._wakeup_fd):
            signal.set_wakeup_fd(previous)  # an event loop's, which such a signal wakes
        self._wakeup_fd = wakeup_fd

        def watch() -> None:
            for (number,) in iter(partial(os.read, numbers, 1), b""):
                self._repeat(number)

        threading.Thread(target=watch, name="otelvoice-signals", daemon=True).start()

    def _wrap_signal(self) -> None:
        """asyncio and uvicorn put the default action back as they end, and so do many apps."""
        plain = signal.signal

        @wraps(plain)
        def set_handler(signalnum: int, handler: Any) -> Any:
            is_default = signalnum in _FATAL and handler == signal.SIG_DFL
            return plain(signalnum, self._by_default if is_default else handler)

        signal.signal = set_handler

    def _wrap_os_exit(self) -> None:
        """Forked workers end with `os._exit`, which skips `atexit`."""
        exit_now = os._exit

        def _exit(status: int) -> NoReturn:
            with _signals_noted():
                try:
                    self._finish(True)
                finally:
                    exit_now(status)

        _exit.__module__, _exit.__qualname__ = "os", "_exit"  # so that it can still be pickled
        os._exit = _exit


def _on_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


@contextmanager
def _signals_noted() -> Iterator[set[int]]:
    """Meanwhile, the signals that ask a process to end do nothing but join the set."""
    noted: set[int] = set()
    numbers = [signal.SIGINT, *_FATAL] if _on_main_thread() else []
    before = {
        number: _set_handler(number, lambda number, _: noted.add(number))
        for number in numbers
        if signal.getsignal(number) not in (None, signal.SIG_IGN)  # None is a handler in C
    }
    try:
        yield noted
    finally:
        for number, handler in before.items():
            _set_handler(number, handler)
