"""Why the wait is what it is: the slow tail, and patterns over a call."""

import math
from collections import Counter
from dataclasses import dataclass

import numpy as np

from otelvoice._model.record import Record
from otelvoice.analysis._turns.table import Floats, Indices, TurnTable

_WORST_LISTED = 5
_NOTICEABLE = 0.05  # of the median wait
_CALLS_FOR_A_TEST = 7
_MOST_KEYS, _MOST_VALUES = 12, 50  # a label with more values than that names callers, not groups


@dataclass(frozen=True)
class WorstTurn:
    id: str | None
    conversation_id: str | None
    wait_ms: float
    mostly: str | None


@dataclass(frozen=True)
class Tail:
    """The slowest 5% against the middle tenth, in means, so that the parts add up to the whole."""

    n: int
    extra_ms: float
    extra_by_kind_ms: dict[str, float]  # largest first
    worst: list[WorstTurn]


@dataclass(frozen=True)
class Pattern:
    name: str  # slow_first_turn or growing_wait
    ms: float  # the first turn's extra wait, or the growth with each turn
    conversations: int
    mostly: str | None


@dataclass(frozen=True)
class LabelWait:
    key: str
    value: str
    turns: int
    estimated: int
    p50_ms: float | None
    p95_ms: float | None
    largest_stage: str | None


def slowest_labels(table: TurnTable) -> list[LabelWait]:
    """The values of labels whose turns wait longest at p95."""
    turns, found = table.timed, []
    for key in sorted(turns.label_keys())[:_MOST_KEYS]:
        codes, values = turns.labels(key)
        for code, value in enumerate(values if 1 < len(values) <= _MOST_VALUES else ()):
            if value is not None:
                members = turns.take(codes == code)
                waits, stages = members.sample("wait_ms"), members.mean_stages()
                p50, p95 = waits.percentiles((50, 95))
                largest = max(stages, key=stages.__getitem__, default=None)
                found.append(LabelWait(key, value, len(waits), waits.estimated, p50, p95, largest))
    return sorted(found, key=lambda group: -(group.p95_ms or 0))[:_WORST_LISTED]


def find_tail(table: TurnTable) -> Tail | None:
    count = len(table.timed)
    if count < 3:
        return None
    ordered = table.timed.take(np.argsort(table.timed["wait_ms"], kind="stable"))
    slowest = ordered.take(slice(-math.ceil(count / 20), None))
    centre, reach = math.ceil(count / 2) - 1, count // 20
    extra = _difference(slowest, ordered.take(slice(centre - reach, centre + reach + 1)))
    worst = ordered.take(slice(None, -_WORST_LISTED - 1, -1))
    listed = [
        WorstTurn(r.id, r.conversation_id, r.wait_ms or 0.0, largest_part(r, worst.has_paths()))
        for r in worst.records()
    ]
    return Tail(len(slowest), round(sum(extra.values()), 3), extra, listed)


def largest_part(record: Record, by_path: bool = True) -> str | None:
    parts = (by_path and record.path) or {name: ms for name, ms in record.stages.items() if ms}
    return max(parts, key=parts.__getitem__, default=None)


def _difference(these: TurnTable, those: TurnTable) -> dict[str, float]:
    """The difference in the mean wait: by kind of work if all turns have a path, else by stage."""
    means = (
        TurnTable.mean_path if these.has_paths() and those.has_paths() else TurnTable.mean_stages
    )
    extra = Counter(means(these))
    extra.subtract(means(those))
    return {kind: round(ms, 3) for kind, ms in extra.most_common()}


@dataclass(frozen=True)
class _Calls:
    """Turns, ordered so that those of each call are together."""

    turns: TurnTable
    call: Indices  # from 0, for each turn
    number: Indices  # each turn's place in its call
    sizes: Indices

    @classmethod
    def of(cls, turns: TurnTable) -> "_Calls":
        begins = np.diff(turns["call"], prepend=-1) != 0
        call = np.cumsum(begins) - 1
        number = np.arange(len(turns)) - np.flatnonzero(begins)[call]
        return cls(turns, call, number, np.bincount(call))

    def longer_than(self, size: int, *, skip: int = 0) -> "_Calls":
        return _Calls.of(self.turns.take((self.sizes[self.call] > size) & (self.number >= skip)))

    def sums(self, values: Floats) -> Floats:
        return np.bincount(self.call, values).astype(np.float64)


def find_patterns(table: TurnTable) -> list[Pattern]:
    turns = table.timed
    if not turns:
        return []
    noticeable = _NOTICEABLE * _median(turns["wait_ms"])
    named = turns.take(turns["call"] > 0)
    calls = _Calls.of(named.take(np.argsort(named["call"], kind="stable")) or turns)
    first = _slow_first_turn(calls.longer_than(1), noticeable)
    # The first turn is left out, or a cold start would hide the growth.
    growth = _growing_wait(calls.longer_than(2, skip=1), noticeable) if named else None
    return [pattern for pattern in (first, growth) if pattern]


def _slow_first_turn(calls: _Calls, noticeable: float) -> Pattern | None:
    count, is_first = len(calls.sizes), calls.number == 0
    if not count:
        return None
    waits, sizes = calls.turns["wait_ms"], calls.sizes - 1
    firsts, later = waits[is_first], waits[~is_first]
    order = np.argsort(later)
    later = later[order[np.argsort(calls.call[~is_first][order], kind="stable")]]
    starts = np.cumsum(sizes) - sizes
    extras = firsts - (later[starts + (sizes - 1) // 2] + later[starts + sizes // 2]) / 2
    if (typical := _median(extras)) < noticeable:
        return None
    if count >= _CALLS_FOR_A_TEST:  # a sign test, at about 1 in 100
        is_real = 2 * (extras > 0).sum() - count > 2.6 * math.sqrt(count)
    else:
        is_real = (firsts > 1.3 * later[starts + sizes - 1]).all() and sizes.sum() >= 5
    if not is_real:
        return None
    extra = _difference(calls.turns.take(is_first), calls.turns.take(~is_first))
    return Pattern("slow_first_turn", round(typical, 3), count, next(iter(extra), None))


def _growing_wait(calls: _Calls, noticeable: float) -> Pattern | None:
    """The slope of the wait on the turn's number, within calls."""
    count, sizes = len(calls.sizes), calls.sizes[calls.call]
    freedom = len(calls.turns) - count - 1
    if freedom < 5:
        return None
    waits = calls.turns["wait_ms"]
    x, y = calls.number - (sizes - 1) / 2, waits - calls.sums(waits)[calls.call] / sizes
    spread = float((x * x).sum())
    slope = float((x * y).sum()) / spread
    error = math.sqrt(float(((y - slope * x) ** 2).sum()) / freedom / spread)
    if count >= _CALLS_FOR_A_TEST:  # turns of a call are alike, so use the error between calls
        error = max(error, math.sqrt((calls.sums(x * (y - slope * x)) ** 2).sum()) / spread)
    if slope <= 3.5 * error or slope * calls.sizes.mean() < noticeable:
        return None
    is_late = calls.number >= sizes // 2
    extra = _difference(calls.turns.take(is_late), calls.turns.take(~is_late))
    return Pattern("growing_wait", round(slope, 3), count, next(iter(extra), None))


def _median(values: Floats) -> float:
    """`np.median` imports `numpy.ma`, which takes longer than a whole small report."""
    ordered = np.sort(values)
    return float(ordered[(len(values) - 1) // 2] + ordered[len(values) // 2]) / 2
