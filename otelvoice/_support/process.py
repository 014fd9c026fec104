"""Hooks that run when the process forks or exits."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Collection


def on_fork(in_child: Callable[[], None]) -> Callable[[], None]:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=in_child)
    return in_child


def block_during_fork(signals: Collection[int]) -> None:
    """They are delivered after the child has run every hook that was registered before this."""
    if not hasattr(os, "register_at_fork"):
        return
    forking = threading.local()

    def block() -> None:
        forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, signals)

    def unblock() -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, forking.mask)

    os.register_at_fork(before=block, after_in_parent=unblock, after_in_child=unblock)


def on_worker_start(start: Callable[[], None]) -> None:
    """Call `start` in each of `multiprocessing`'s workers, and now if this process is one."""

    def arrange() -> None:
        if util := sys.modules.get("multiprocessing.util"):
            util.register_after_fork(start, lambda _: start())

    on_fork(arrange)
    module = sys.modules.get("multiprocessing")
    # A new interpreter imports the app before it knows its parent.
    if (module and module.parent_process()) or "from multiprocessing." in " ".join(sys.orig_argv):
        arrange()
        start()


def on_worker_exit(finish: Callable[[], None]) -> None:
    """Call `finish` at the end of each of `multiprocessing`'s workers, which may skip `atexit`."""

    def arrange() -> None:
        if util := sys.modules.get("multiprocessing.util"):
            util.Finalize(None, finish, exitpriority=0)

    on_worker_start(arrange)


def use_one_thread_for_arithmetic() -> None:
    """Call this before numpy loads. Its threads only slow small sums down on a busy machine."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
