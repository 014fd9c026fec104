"""SIGTERM skips `atexit`, so spans are written out before the signal takes its usual course."""

import os
import signal
import threading
from collections.abc import Callable
from types import FrameType

_installed = False


def handle_sigterm(flush: Callable[[], object], finish: Callable[[], None]) -> None:
    """Call `finish` if the signal will end the process; `flush` if the app handles it."""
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
