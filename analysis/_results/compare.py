"""Whether B is faster or slower than A. docs/guides/compare.md gives the method."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from otelvoice._model.record import PATH, STAGES, WAIT_FIELDS
from otelvoice._support.errors import UserError
from otelvoice.analysis._results.change_verdict import (
    ALPHA,
    FEWEST_CALLS,
    Change,
    Outcome,
    call_numbers,
    judge_change,
    tail_looks_worse,
    very_slow,
)
from otelvoice.analysis._results.report import REPORT_FORMAT
from otelvoice.analysis._results.sample_size import growth_for_the_centre, growth_for_the_tail
from otelvoice.analysis._turns.extents import BY_A_CALLER, IN_THE_APP, extents_in
from otelvoice.analysis._turns.labels import label
from otelvoice.analysis._turns.plausibility import doubt_about
from otelvoice.analysis._turns.significance import Floats, Numbers, Paired, Unpaired, linked_groups
from otelvoice.analysis._turns.table import TurnTable
from otelvoice.analysis._turns.tallies import CutOffs

_Pairs = tuple[list[list[int]], list[list[int]]]  # for each side, the places of each pair's turns

_STAGES_ALPHA = 0.05
_SMALLEST_CHANGE_MS = 1.0
_RESAMPLES, _MOST_RESAMPLED = 1_000, 5_000


@dataclass(frozen=True)
class Comparison:
    verdict: Outcome
    reason: str
    changed: list[str]
    total: str
    metrics: dict[str, dict[str, Change]]  # by metric, then `p50` and `p95`
    path: dict[str, dict[str, Change]]
    cut_off: dict[str, CutOffs | None]
    turns: dict[str, dict[str, int]]
    p_values: dict[str, float]
    pairs: int | None
    more_turns: int | None  # on each side, to settle an unclear verdict
    more_calls: int | None  # the same in calls, if the turns name theirs
    estimated: bool
    measures: dict[str, list[str]]  # what the wait is on each side
    doubts: dict[str, str]  # why a side's wait cannot be real
    format: int = REPORT_FORMAT

    @property
    def measures_differ(self) -> bool:
        return self.measures["a"] != self.measures["b"]

    @property
    def largest_rise(self) -> str | None:
        """The stage whose median rose most, among those proved to have changed if any were."""
        stages = self.changed or [name for name in self.metrics if name in STAGES]
        rises = {stage: self.metrics[stage]["p50"].change or 0 for stage in stages}
        risen = (stage for stage, ms in rises.items() if ms >= _SMALLEST_CHANGE_MS)
        return max(risen, key=rises.__getitem__, default=None)


class _Sides:
    """The turns that have the total, as units that the tests can use: turns, or pairs."""

    def __init__(self, a: TurnTable, b: TurnTable, pair_by: Sequence[str]) -> None:
        self.test: Paired | Unpaired
        if pair_by:
            pairs = _pair(a, b, pair_by)
            self.groups = _groups(a, b, pairs)
            if self.groups.max() + 1 < FEWEST_CALLS:
                # Where every call puts the same questions, the pairs would all be one group.
                by_call = _split_by_call(a, b, pairs)
                if by_call[0] and (groups := _groups(a, b, by_call)).max() + 1 >= FEWEST_CALLS:
                    pairs, self.groups = by_call, groups
            self.a, self.b = a.take(np.concatenate(pairs[0])), b.take(np.concatenate(pairs[1]))
            self._units = [np.repeat(np.arange(len(s)), list(map(len, s))) for s in pairs]
            self.test = Paired(self.groups)
        else:
            self.a, self.b = a, b
            self._units = [np.arange(len(a)), np.arange(len(b))]
            self.test = Unpaired(call_numbers(a), call_numbers(b))

    def values(self, metric: str) -> tuple[Floats, Floats]:
        """A stage that a turn lacks took none of its wait."""
        a, b = (
            np.bincount(units, _column(turns, metric)) / np.bincount(units)
            for turns, units in zip((self.a, self.b), self._units, strict=True)
        )
        return a, b

    def can_resample(self) -> bool:
        if not isinstance(self.test, Paired) or self.test.calls < 20:
            return False
        return len(self.groups) == len(self.a) == len(self.b) <= _MOST_RESAMPLED


def _column(turns: TurnTable, metric: str) -> Floats:
    is_kind = metric.startswith(PATH)
    return turns.path_column(metric.removeprefix(PATH)) if is_kind else np.nan_to_num(turns[metric])


def compare(a: TurnTable, b: TurnTable, pair_by: Sequence[str] = ()) -> Comparison:
    for name, side in (("A", a), ("B", b)):
        if not side.answered:
            raise UserError(f"no turn in {name} was answered, so there is nothing to compare")
    measures = {"a": _measures_of(a), "b": _measures_of(b)}
    total = _common_total([a.answered, b.answered], measures["a"] != measures["b"])
    medians = {"a": a.sample("wait_ms").percentile(50), "b": b.sample("wait_ms").percentile(50)}
    sides = _Sides(a.answered.known(total), b.answered.known(total), pair_by)
    values = sides.values(total)
    tests = {"centre": sides.test.centre(*values), "tail": sides.test.tail(*values)}
    totals = _changes(sides, total)
    if tail_looks_worse(totals):  # ranks alone do not see how far out the slowest turns are
        tests["very_slow"] = sides.test.centre(*(very_slow(waits, totals) for waits in values))
    moved = {name: test.is_higher for name, test in tests.items() if test.p_value <= ALPHA[name]}
    verdict, reason = judge_change(moved, totals, a, b, sides.test.calls)
    more = None
    if verdict == "unclear" and (not moved or tail_looks_worse(totals)):
        more = _more_needed(sides, total, totals)
    kinds = dict.fromkeys(sides.a.path_kinds() + sides.b.path_kinds())
    stages = [s for s in STAGES if any(values.any() for values in sides.values(s))]
    return Comparison(
        verdict,
        reason,
        changed=_changed_stages(sides, stages) if moved else [],
        total=total,
        metrics={total: totals} | {name: _changes(sides, name) for name in stages},
        path={kind: _changes(sides, PATH + kind) for kind in kinds},
        cut_off={"a": a.cut_offs(), "b": b.cut_offs()},
        turns={"a": a.counts(), "b": b.counts()},
        p_values={name: round(test.p_value, 5) for name, test in tests.items()},
        pairs=len(values[0]) if pair_by else None,
        more_turns=more and more[0],
        more_calls=more and more[1],
        estimated=any(side.estimates(total).any() for side in (sides.a, sides.b)),
        measures=measures,
        doubts={side: doubt for side, ms in medians.items() if (doubt := doubt_about(ms))},
    )


def _measures_of(turns: TurnTable) -> list[str]:
    notes = turns.answered.remarks()[1]
    extents = extents_in(notes)
    codes, sources = turns.answered.labels("source")
    called = int((codes == sources.index("call")).sum()) if "call" in sources else 0
    described = sum(count for note, count in notes.items() if extents_in([note]))
    has_others = called + described < len(turns.answered)
    titles = [extent.title for extent in extents] + [BY_A_CALLER] * bool(called)
    return sorted({*titles, *[IN_THE_APP] * has_others})


def _common_total(sides: list[TurnTable], measures_differ: bool) -> str:
    """The total that both sides have: playback measured on one alone would look like a slowdown."""

    def coverage(metric: str) -> float:
        return min(len(side.known(metric)) / len(side) for side in sides)

    for totals in (WAIT_FIELDS, ("playback_ms", "first_audio_ms")):
        if coverage(best := max(totals, key=coverage)):
            return best
    if measures_differ and coverage("wait_ms"):  # the result warns of it
        return "wait_ms"
    raise UserError("A and B have no total in common: both need heard_ms, or both e2e_ms")


def _pair(a: TurnTable, b: TurnTable, keys: Sequence[str]) -> _Pairs:
    by_key: list[dict[tuple[str | None, ...], list[int]]] = [defaultdict(list), defaultdict(list)]
    for side, found in zip((a, b), by_key, strict=True):
        for place, record in enumerate(side.records()):
            found[tuple(label(record, key) for key in keys)].append(place)
    shared = sorted(key for key in by_key[0].keys() & by_key[1].keys() if None not in key)
    if not shared:
        raise UserError(f"no answered turns of A and B have the same {', '.join(keys)}")
    return [by_key[0][key] for key in shared], [by_key[1][key] for key in shared]


def _groups(a: TurnTable, b: TurnTable, pairs: _Pairs) -> Numbers:
    calls: list[list[object]] = [[] for _ in pairs[0]]
    for side, turns in enumerate((a, b)):
        call = turns["call"].tolist()
        for found, places in zip(calls, pairs[side], strict=True):
            found += [(side, call[place]) for place in places if call[place]]
    return linked_groups(calls)


def _split_by_call(a: TurnTable, b: TurnTable, pairs: _Pairs) -> _Pairs:
    """Pairs the first call of A only with the first of B, and so on."""
    found: list[dict[tuple[int, int], list[int]]] = [defaultdict(list), defaultdict(list)]
    for side, turns in enumerate((a, b)):
        number = call_numbers(turns).tolist()
        for pair, places in enumerate(pairs[side]):
            for place in places:
                found[side][pair, number[place]].append(place)
    shared = sorted(found[0].keys() & found[1].keys())
    return [found[0][key] for key in shared], [found[1][key] for key in shared]


def _changed_stages(sides: _Sides, stages: list[str]) -> list[str]:
    """Holm's method, so that looking at many stages finds no more false ones."""
    found = {}
    for stage in stages:
        a, b = sides.values(stage)
        p_value = 2 * min(sides.test.centre(a, b).p_value, sides.test.tail(a, b).p_value)
        if (size := abs(float(b.mean() - a.mean()))) >= _SMALLEST_CHANGE_MS:
            found[stage] = p_value, size
    changed = []
    for place, stage in enumerate(sorted(found, key=found.__getitem__)):
        if found[stage][0] > _STAGES_ALPHA / (len(found) - place):
            break
        changed.append(stage)
    return sorted(changed, key=lambda stage: -found[stage][1])


def _changes(sides: _Sides, metric: str) -> dict[str, Change]:
    a, b = sides.a.sample(metric), sides.b.sample(metric)
    changes = {}
    for percent in (50, 95):
        at_a, at_b = a.percentile(percent), b.percentile(percent)
        if at_a is None or at_b is None:
            changes[f"p{percent}"] = Change(at_a, at_b, None, (None, None))
            continue
        (low_a, high_a), (low_b, high_b) = a.interval(percent), b.interval(percent)
        change = at_b - at_a
        # Combine the two sides' intervals as independent errors (Zou and Donner's MOVER).
        low = high = None
        if low_b is not None and high_a is not None:
            low = change - math.hypot(at_b - low_b, high_a - at_a)
        if high_b is not None and low_a is not None:
            high = change + math.hypot(high_b - at_b, at_a - low_a)
        one_each = len(a) == len(b) == len(sides.a)
        if low is not None and high is not None and one_each and sides.can_resample():
            low, high = _resampled(sides, metric, percent)
        interval = (low and round(low, 3), high and round(high, 3))
        changes[f"p{percent}"] = Change(at_a, at_b, round(change, 3), interval)
    return changes


def _resampled(sides: _Sides, metric: str, percent: int) -> tuple[float, float]:
    """A bootstrap interval, which is narrower because the two turns of a pair vary together."""
    count = sides.test.calls
    draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), _RESAMPLES)
    percentiles = []
    for values in sides.values(metric):
        order = np.argsort(values)
        cumulative = np.cumsum(draws[:, sides.groups[order]], axis=1)
        percentiles.append(
            values[order][(100 * cumulative >= percent * cumulative[:, -1:]).argmax(axis=1)]
        )
    low, high = np.percentile(percentiles[1] - percentiles[0], [2.5, 97.5])
    return float(low), float(high)


def _more_needed(sides: _Sides, total: str, changes: dict[str, Change]) -> tuple[int, int | None]:
    """The turns, and the calls, to add on each side."""
    a, b = sides.values(total)
    calls = call_numbers(sides.a), call_numbers(sides.b)
    if tail_looks_worse(changes):
        times = growth_for_the_tail(
            [very_slow(s[total], changes) for s in (sides.a, sides.b)], calls
        )
    else:
        is_paired = isinstance(sides.test, Paired)
        times = growth_for_the_centre(a, b, sides.groups if is_paired else calls)
    extra = max(times, 2 * FEWEST_CALLS / sides.test.calls, 1.5) - 1
    turns, calls_had = min(len(a), len(b)), min(int(each.max()) + 1 for each in calls)
    more_turns, more_calls = (int(float(f"{math.ceil(n * extra):.2g}")) for n in (turns, calls_had))
    return more_turns, more_calls if sides.a.conversations() and sides.b.conversations() else None
