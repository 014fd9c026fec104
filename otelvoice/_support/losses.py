"""The count of what tracing had to drop, and the rule that each cause is logged once."""

import logging
import threading
from collections import Counter

from otelvoice._support.process import on_fork

logger = logging.getLogger("otelvoice")

_lock = threading.RLock()
_dropped: Counter[str] = Counter()
_warned: set[object] = set()


def warn_once(cause: object, message: str) -> None:
    with _lock:
        if cause in _warned:
            return
        _warned.add(cause)
    logger.warning("otelvoice: %s", message)


def count_dropped(what: str, count: int = 1) -> None:
    with _lock:
        _dropped[what] += count


def dropped() -> dict[str, int]:
    """How many of each thing this process has had to drop. Empty if nothing was lost."""
    with _lock:
        return dict(+_dropped)


@on_fork
def _reset_in_child() -> None:
    global _lock
    _lock = threading.RLock()
    _dropped.clear()
