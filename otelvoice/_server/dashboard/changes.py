"""`explain` for a page that is made again every few seconds."""

import threading
import time
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from contextvars import copy_context
from functools import partial

from otelvoice._server.dashboard.source import Reading, Source
from otelvoice.analysis._results.explain import Explanation, explain
from otelvoice.analysis._results.overview import CLOCK_AHEAD_MS
from otelvoice.analysis._turns.selection import Selection
from otelvoice.analysis._turns.traffic import Traffic
from otelvoice.analysis._views.explain import with_text

_KEPT_FROM_TURNS, _KEPT_FOR_S, _MOST_KEPT = 20_000, 10, 32


def explained(traffic: Traffic) -> Explanation:
    """A few turns from a clock that is ahead would pass for the end of any change."""
    is_ahead = traffic.turns["time"] > time.time() * 1000 + CLOCK_AHEAD_MS
    are_few = 0 < is_ahead.sum() < len(is_ahead) / 2
    return with_text(explain(traffic.take(~is_ahead) if are_few else traffic))


class Explainer:
    """Searches while the page's other figures are worked out, and not again for every refresh."""

    def __init__(self, source: Source) -> None:
        self._source, self._threads = source, ThreadPoolExecutor(2)
        self._kept: dict[Hashable, tuple[float, Explanation]] = {}
        self._lock = threading.Lock()

    def begin(
        self, key: Hashable, selection: Selection, reading: Reading
    ) -> Callable[[], Explanation]:
        """Call what it returns for the answer, while the reading is open."""
        if reading.keeps_selections:
            return partial(self._search, key, selection, reading)
        return self._threads.submit(copy_context().run, self._search, key, selection, None).result

    def _search(self, key: Hashable, selection: Selection, shared: Reading | None) -> Explanation:
        made_at, kept = self._kept.get(key, (0, None))
        if kept and time.monotonic() - made_at < _KEPT_FOR_S:
            return kept
        with nullcontext(shared) if shared else self._source.reading() as reading:
            found = explained(reading.traffic(selection))
        if found.turns["total"] >= _KEPT_FROM_TURNS:
            with self._lock:
                self._kept = dict([*self._kept.items()][1 - _MOST_KEPT :])
                self._kept[key] = time.monotonic(), found
        return found
