"""Hooks that run when the process forks or exits."""

import atexit
import os
import sys
from collections.abc import Callable


def on_fork(in_child: Callable[[], None]) -> Callable[[], None]:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=in_child)
    return in_child


def on_exit(finish: Callable[[], None], *, priority: int) -> None:
    """Call `finish` at exit, also in `multiprocessing`'s forked workers, which skip `atexit`.

    In those workers the highest `priority` runs first. Elsewhere the latest to register does.
    """

    def arrange_for_workers() -> None:
        if util := sys.modules.get("multiprocessing.util"):
            util.Finalize(None, finish, exitpriority=priority)
            # A new worker clears its finalizers, and then runs these hooks.
            util.register_after_fork(
                finish, lambda _: util.Finalize(None, finish, exitpriority=priority)
            )

    atexit.register(finish)
    on_fork(arrange_for_workers)
    if "multiprocessing" in sys.modules and sys.modules["multiprocessing"].parent_process():
        arrange_for_workers()
