"""SIGTERM skips `atexit`, so a handler writes spans out before the process ends."""

import os
import signal
import threading
from collections.abc import Callable
from types import FrameType

_installed = False


def handle_sigterm(flush: Callable[[], object], finish: Callable[[], None]) -> None:
    """On SIGTERM, call `finish` if it will end the process, or `flush` if the app handles it."""
    global _installed
    if _installed or threading.current_thread() is not threading.main_thread():
        return
    previous = signal.getsignal(signal.SIGTERM)
    if previous in (signal.SIG_IGN, None):  # None: a handler written in C, which we cannot call
        return

    def on_sigterm(number: int, frame: FrameType | None) -> None:
        if callable(previous):
            flush()
            previous(number, frame)
        elif signal.getsignal(signal.SIGTERM) is not on_sigterm:
            flush()  # the app's later handler has chained to ours, and decides what follows
        else:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            try:
                finish()
            finally:
                os.kill(os.getpid(), signal.SIGTERM)

    signal.signal(signal.SIGTERM, on_sigterm)
    _installed = True
