"""Whether B is faster or slower than A. docs/guides/compare.md gives the method."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from otelvoice._model.coverage import RATE_OUT_OF
from otelvoice._model.record import STAGES, WAIT_FIELDS
from otelvoice._support.errors import UserError
from otelvoice.analysis._results.report import REPORT_FORMAT
from otelvoice.analysis._turns.extents import IN_THE_APP, extents_in
from otelvoice.analysis._turns.labels import label
from otelvoice.analysis._turns.plausibility import doubt_about
from otelvoice.analysis._turns.significance import Floats, Numbers, Paired, Unpaired, linked_groups
from otelvoice.analysis._turns.statistics import Interval
from otelvoice.analysis._turns.table import TurnTable

Outcome = Literal["faster", "slower", "unclear"]
_Pairs = tuple[list[list[int]], list[list[int]]]  # for each side, the places of each pair's turns

# The chance of a false verdict that each test is allowed. They add up to 4%.
_ALPHA = {"centre": 0.02, "tail": 0.015, "no_reply": 0.005}
_STAGES_ALPHA = 0.05
_FEWEST_CALLS = 5
_SMALLEST_CHANGE_MS = 1.0
_WORTH_FINDING = 0.05  # of the median
_Z_FOR_POWER = 2.33 + 0.84  # for the centre's test, with 80% power
_RESAMPLES, _MOST_RESAMPLED = 1_000, 5_000


@dataclass(frozen=True)
class Change:
    a: float | None
    b: float | None
    change: float | None
    interval: Interval

    @property
    def excludes_zero(self) -> bool:
        low, high = self.interval
        return (low is not None and low > 0) or (high is not None and high < 0)


@dataclass(frozen=True)
class Comparison:
    verdict: Outcome
    reason: str
    changed: list[str]
    total: str
    metrics: dict[str, dict[str, Change]]  # by metric, then `p50` and `p95`
    turns: dict[str, dict[str, int]]
    p_values: dict[str, float]
    pairs: int | None
    more_turns: int | None  # on each side, to settle an unclear verdict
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
            if self.groups.max() + 1 < _FEWEST_CALLS:
                # Where every call puts the same questions, the pairs would all be one group.
                by_call = _split_by_call(a, b, pairs)
                if by_call[0] and (groups := _groups(a, b, by_call)).max() + 1 >= _FEWEST_CALLS:
                    pairs, self.groups = by_call, groups
            self.a, self.b = a.take(np.concatenate(pairs[0])), b.take(np.concatenate(pairs[1]))
            self._units = [np.repeat(np.arange(len(s)), list(map(len, s))) for s in pairs]
            self.test = Paired(self.groups)
        else:
            self.a, self.b = a, b
            self._units = [np.arange(len(a)), np.arange(len(b))]
            self.test = Unpaired(_call_numbers(a), _call_numbers(b))

    def values(self, metric: str) -> tuple[Floats, Floats]:
        """A stage that a turn lacks took none of its wait."""
        a, b = (
            np.bincount(units, np.nan_to_num(turns[metric])) / np.bincount(units)
            for turns, units in zip((self.a, self.b), self._units, strict=True)
        )
        return a, b

    def can_resample(self) -> bool:
        if not isinstance(self.test, Paired) or self.test.calls < 20:
            return False
        return len(self.groups) == len(self.a) == len(self.b) <= _MOST_RESAMPLED


def _call_numbers(turns: TurnTable) -> Numbers:
    """Numbers calls in order of appearance, so that their names cannot affect a shuffle."""
    firsts = np.unique(turns.calls, return_index=True)[1]
    return np.argsort(np.argsort(firsts))[turns.calls]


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
    moved = {name: test.is_higher for name, test in tests.items() if test.p_value <= _ALPHA[name]}
    verdict, reason = _verdict(moved, a, b, sides.test.calls)
    stages = [s for s in STAGES if any(values.any() for values in sides.values(s))]
    return Comparison(
        verdict,
        reason,
        changed=_changed_stages(sides, stages) if moved else [],
        total=total,
        metrics={name: _changes(sides, name) for name in (total, *stages)},
        turns={"a": a.counts(), "b": b.counts()},
        p_values={name: round(test.p_value, 5) for name, test in tests.items()},
        pairs=len(values[0]) if pair_by else None,
        more_turns=_more_turns(sides, total) if verdict == "unclear" and not moved else None,
        estimated=any(side.estimates(total).any() for side in (sides.a, sides.b)),
        measures=measures,
        doubts={side: doubt for side, ms in medians.items() if (doubt := doubt_about(ms))},
    )


def _measures_of(turns: TurnTable) -> list[str]:
    notes = turns.answered.remarks()[1]
    extents = extents_in(notes)
    has_others = sum(notes[extent.note] for extent in extents) < len(turns.answered)
    return sorted({extent.title for extent in extents} | ({IN_THE_APP} if has_others else set()))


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
        number = _call_numbers(turns).tolist()
        for pair, places in enumerate(pairs[side]):
            for place in places:
                found[side][pair, number[place]].append(place)
    shared = sorted(found[0].keys() & found[1].keys())
    return [found[0][key] for key in shared], [found[1][key] for key in shared]


def _verdict(moved: dict[str, bool], a: TurnTable, b: TurnTable, calls: int) -> tuple[Outcome, str]:
    if moved.get("centre"):
        return "slower", "the typical turn takes longer"
    if moved.get("tail"):
        return "slower", "the slowest turns take longer"
    for status, out_of in RATE_OUT_OF.items():
        owed = [side.with_status(*out_of) for side in (a, b)]
        what = "got no answer" if status == "no_reply" else "are incomplete"
        lost_a, lost_b = (
            np.isin(side.rows, side.with_status(status).rows).astype(np.float64) for side in owed
        )
        if lost_b.mean() <= lost_a.mean():
            continue
        rates = f"more turns {what} ({lost_a.mean():.1%} to {lost_b.mean():.1%})"
        if status == "no_reply":
            test = Unpaired(_call_numbers(owed[0]), _call_numbers(owed[1]))
            if test.centre(lost_a, lost_b).p_value <= _ALPHA[status]:
                return "slower", rates
        if moved:
            return "unclear", f"the answered turns are faster, but {rates}"
    if moved:
        return (
            "faster",
            f"the {'typical turn takes' if 'centre' in moved else 'slowest turns take'} less time",
        )
    if calls < _FEWEST_CALLS:
        return "unclear", f"ruling out chance takes {_FEWEST_CALLS} or more calls on each side"
    return "unclear", "chance could explain the difference"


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


def _more_turns(sides: _Sides, total: str) -> int:
    """The turns needed to detect the difference seen, or one of 5% if that is larger."""
    a, b = sides.values(total)
    have = min(len(a), len(b))
    if isinstance(sides.test, Paired):
        variance = _variance_of_mean(b - a, sides.groups)
    else:
        variance = _variance_of_mean(a, _call_numbers(sides.a)) + _variance_of_mean(
            b, _call_numbers(sides.b)
        )
    change = max(
        abs(float(np.median(b) - np.median(a))), _WORTH_FINDING * abs(float(np.median(a))), 1
    )
    needed = have * max(
        variance * (_Z_FOR_POWER / change) ** 2, 2 * _FEWEST_CALLS / sides.test.calls
    )
    more = max(needed - have, have / 2)
    return int(float(f"{math.ceil(more):.2g}"))


def _variance_of_mean(values: Floats, calls: Numbers) -> float:
    # Clip outliers: the tests use ranks, so outliers do not affect them either.
    clipped = np.clip(values, *np.percentile(values, [5, 95]))
    excess = np.bincount(calls, clipped - clipped.mean())
    return 1.25 * float(excess @ excess) / len(values) ** 2
