"""How a time changes over a call: a slow first turn, and growth with each turn."""

import math
from dataclasses import dataclass, replace

import numpy as np

from otelvoice.analysis._results.insights import difference
from otelvoice.analysis._turns.statistics import median
from otelvoice.analysis._turns.table import Floats, Indices, TurnTable

_NOTICEABLE = 0.05  # of the median wait
_CALLS_FOR_A_TEST = 7


@dataclass(frozen=True)
class Pattern:
    name: str  # slow_first_turn or growing_wait
    ms: float  # the first turn's extra wait, or the growth with each turn
    conversations: int
    mostly: str | None = None


@dataclass(frozen=True)
class _Calls:
    """Places in a table, ordered so that those of each call are together."""

    places: Indices
    call: Indices  # from 0, for each place
    number: Indices  # of each turn in its call
    sizes: Indices

    @classmethod
    def of(cls, turns: TurnTable) -> "_Calls":
        """Turns that name no call are left out, unless none does. Then they are taken as one."""
        ids = turns["call"]
        places = np.flatnonzero(ids) if ids.any() else np.arange(len(ids))
        places = places[np.argsort(ids[places], kind="stable")]
        return cls._grouped(places, ids[places])

    @classmethod
    def _grouped(cls, places: Indices, ids: Floats | Indices) -> "_Calls":
        begins = np.diff(ids, prepend=-1) != 0
        call = np.cumsum(begins) - 1
        number = np.arange(len(places)) - np.flatnonzero(begins)[call]
        return cls(places, call, number, np.bincount(call))

    def longer_than(self, size: int, *, skip: int = 0) -> "_Calls":
        kept = (self.sizes[self.call] > size) & (self.number >= skip)
        return self._grouped(self.places[kept], self.call[kept])

    def sums(self, values: Floats) -> Floats:
        return np.bincount(self.call, values).astype(np.float64)


def find_patterns(table: TurnTable) -> list[Pattern]:
    if not (turns := table.timed):
        return []
    waits, calls, found = turns["wait_ms"], _Calls.of(turns), []
    noticeable = _NOTICEABLE * median(waits)
    if first := first_turn_extra(turns, waits, noticeable):
        some = calls.longer_than(1)
        found.append(_with_cause(first, turns.take(some.places), some.number == 0))
    if slope := growth(turns, waits, noticeable):
        some = calls.longer_than(2, skip=1)
        is_late = some.number >= some.sizes[some.call] // 2
        found.append(_with_cause(slope, turns.take(some.places), is_late))
    return found


def _with_cause(pattern: Pattern, turns: TurnTable, is_slow: np.ndarray) -> Pattern:
    extra = difference(turns.take(is_slow), turns.take(~is_slow))
    return replace(pattern, mostly=next(iter(extra), None))


def turn_numbers(turns: TurnTable) -> Floats:
    """From 0 in each call. A turn of no call counts as a second one, which is nothing special."""
    calls, numbers = _Calls.of(turns), np.ones(len(turns))
    numbers[calls.places] = calls.number
    return numbers


def first_turn_extra(turns: TurnTable, times: Floats, at_least: float) -> Pattern | None:
    """How much larger `times` is in a call's first turn, if chance would not explain that."""
    calls = _Calls.of(turns).longer_than(1)
    count, is_first = len(calls.sizes), calls.number == 0
    if not count:
        return None
    times, sizes = times[calls.places], calls.sizes - 1
    firsts, later = times[is_first], times[~is_first]
    order = np.argsort(later)
    later = later[order[np.argsort(calls.call[~is_first][order], kind="stable")]]
    starts = np.cumsum(sizes) - sizes
    extras = firsts - (later[starts + (sizes - 1) // 2] + later[starts + sizes // 2]) / 2
    if (typical := median(extras)) < at_least:
        return None
    if count >= _CALLS_FOR_A_TEST:  # a sign test, at about 1 in 100
        is_real = 2 * (extras > 0).sum() - count > 2.6 * math.sqrt(count)
    else:  # the fewer the later turns, the further the first must stand out
        margin = 1.3 if sizes.sum() >= 5 else 1.8
        is_real = (firsts > margin * later[starts + sizes - 1]).all() and sizes.sum() >= 3
    return Pattern("slow_first_turn", round(typical, 3), count) if is_real else None


def growth(turns: TurnTable, times: Floats, at_least: float) -> Pattern | None:
    """The slope of `times` on the turn's number, within calls, if it adds up to `at_least`."""
    # The first turn is left out, or a cold start would hide the growth.
    calls = _Calls.of(turns).longer_than(2, skip=1)
    count, sizes = len(calls.sizes), calls.sizes[calls.call]
    freedom = len(calls.places) - count - 1
    if freedom < 3 or not turns["call"].any():
        return None
    times = times[calls.places]
    x, y = calls.number - (sizes - 1) / 2, times - calls.sums(times)[calls.call] / sizes
    spread = float((x * x).sum())
    slope = float((x * y).sum()) / spread
    error = math.sqrt(float(((y - slope * x) ** 2).sum()) / freedom / spread)
    if count >= _CALLS_FOR_A_TEST:  # turns of a call are alike, so use the error between calls
        error = max(error, math.sqrt((calls.sums(x * (y - slope * x)) ** 2).sum()) / spread)
    if slope <= (3.5 if freedom >= 5 else 6) * error or slope * calls.sizes.mean() < at_least:
        return None
    return Pattern("growing_wait", round(slope, 3), count)
