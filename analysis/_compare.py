"""Whether B is faster or slower than A. docs/compare.md gives the method."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from otelvoice._model.errors import UserError
from otelvoice._model.record import STAGES, Record
from otelvoice.analysis._report import REPORT_FORMAT, count_turns
from otelvoice.analysis._select import label
from otelvoice.analysis._significance import Floats, Numbers, Paired, Unpaired, linked_groups
from otelvoice.analysis._statistics import Interval, call_numbers, sample_of

Outcome = Literal["faster", "slower", "unclear"]

# The chances of a false verdict from each test, which add up to 4%.
_CENTRE, _TAIL, _LOSSES = 0.02, 0.015, 0.005
_STAGES = 0.05
_FEWEST_CALLS = 5
_SMALLEST_CHANGE_MS = 1.0
_WORTH_FINDING = 0.05  # of the median
_Z_FOR_POWER = 2.33 + 0.84  # for `_CENTRE`, with four chances in five
_RESAMPLES, _MOST_RESAMPLED = 1_000, 5_000


@dataclass(frozen=True)
class Change:
    a: float | None
    b: float | None
    change: float | None
    interval: Interval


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
    format: int = REPORT_FORMAT


class _Sides:
    """The turns that have the total, as units that the tests can use: turns, or pairs."""

    def __init__(self, a: list[Record], b: list[Record], pair_by: Sequence[str]) -> None:
        self.test: Paired | Unpaired
        if pair_by:
            self.units = _pair(a, b, pair_by)
            calls = [
                [
                    (side, r.conversation_id)
                    for side in (0, 1)
                    for r in pair[side]
                    if r.conversation_id
                ]
                for pair in zip(*self.units, strict=True)
            ]
            self.groups = linked_groups(calls)
            self.test = Paired(self.groups)
        else:
            self.units = [[record] for record in a], [[record] for record in b]
            self.test = Unpaired(call_numbers(a), call_numbers(b))
        self.a, self.b = ([record for unit in side for record in unit] for side in self.units)

    def values(self, metric: str) -> tuple[Floats, Floats]:
        """A stage that a turn lacks took none of its wait."""
        a, b = (
            np.array([sum(r.metric(metric) or 0 for r in unit) / len(unit) for unit in side])
            for side in self.units
        )
        return a, b


def compare(a: Sequence[Record], b: Sequence[Record], pair_by: Sequence[str] = ()) -> Comparison:
    answered = [[record for record in side if record.status == "answered"] for side in (a, b)]
    for name, side in zip("AB", answered, strict=True):
        if not side:
            raise UserError(f"no turn in {name} was answered, so there is nothing to compare")
    total = _common_total(answered)
    timed_a, timed_b = ([r for r in side if r.metric(total) is not None] for side in answered)
    sides = _Sides(timed_a, timed_b, pair_by)
    values = sides.values(total)
    tests = {"centre": sides.test.centre(*values), "tail": sides.test.tail(*values)}
    moved = {
        name: t.is_higher
        for name, t in tests.items()
        if t.p_value <= (_CENTRE, _TAIL)[name == "tail"]
    }
    verdict, reason = _verdict(moved, a, b, sides.test.calls)
    stages = [s for s in STAGES if any(record.stages[s] for record in sides.a + sides.b)]
    return Comparison(
        verdict,
        reason,
        changed=_changed_stages(sides, stages) if moved else [],
        total=total,
        metrics={name: _changes(sides, name) for name in (total, *stages)},
        turns={"a": count_turns(a), "b": count_turns(b)},
        p_values={name: round(test.p_value, 5) for name, test in tests.items()},
        pairs=len(values[0]) if pair_by else None,
        more_turns=_more_turns(sides, total) if verdict == "unclear" and not moved else None,
        estimated=any(record.is_estimate(total) for record in sides.a + sides.b),
    )


def _common_total(sides: list[list[Record]]) -> str:
    """Playback on one side only would look like a slowdown."""

    def coverage(metric: str) -> float:
        return min(sum(r.metric(metric) is not None for r in side) / len(side) for side in sides)

    for totals in (("heard_ms", "e2e_ms"), ("playback_ms", "first_audio_ms")):
        if coverage(best := max(totals, key=coverage)):
            return best
    raise UserError("A and B have no total in common: both need heard_ms, or both e2e_ms")


def _pair(
    a: list[Record], b: list[Record], keys: Sequence[str]
) -> tuple[list[list[Record]], list[list[Record]]]:
    by_key: list[dict[tuple[str | None, ...], list[Record]]] = [
        defaultdict(list),
        defaultdict(list),
    ]
    for side, found in zip((a, b), by_key, strict=True):
        for record in side:
            found[tuple(label(record, key) for key in keys)].append(record)
    shared = sorted(key for key in by_key[0].keys() & by_key[1].keys() if None not in key)
    if not shared:
        raise UserError(f"no answered turns of A and B have the same {', '.join(keys)}")
    return [by_key[0][key] for key in shared], [by_key[1][key] for key in shared]


def _verdict(
    moved: dict[str, bool], a: Sequence[Record], b: Sequence[Record], calls: int
) -> tuple[Outcome, str]:
    if moved.get("centre"):
        return "slower", "the typical turn takes longer"
    if moved.get("tail"):
        return "slower", "the slowest turns take longer"
    owed = [[r for r in side if r.status not in ("unprompted", "superseded")] for side in (a, b)]
    for status, what in (("no_reply", "got no answer"), ("incomplete", "are incomplete")):
        lost_a, lost_b = (np.array([float(r.status == status) for r in side]) for side in owed)
        if lost_b.mean() <= lost_a.mean():
            continue
        rates = f"more turns {what} ({lost_a.mean():.1%} to {lost_b.mean():.1%})"
        if status == "no_reply":
            test = Unpaired(call_numbers(owed[0]), call_numbers(owed[1]))
            if test.centre(lost_a, lost_b).p_value <= _LOSSES:
                return "slower", rates
        if moved:
            return "unclear", f"the answered turns are faster, but {rates}"
    if moved:
        return (
            "faster",
            f"the {'typical turn takes' if 'centre' in moved else 'slowest turns take'} less time",
        )
    if calls < _FEWEST_CALLS:
        return "unclear", f"calls differ by chance, so it takes {_FEWEST_CALLS} or more a side"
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
        if found[stage][0] > _STAGES / (len(found) - place):
            break
        changed.append(stage)
    return sorted(changed, key=lambda stage: -found[stage][1])


def _changes(sides: _Sides, metric: str) -> dict[str, Change]:
    a, b = sample_of(sides.a, metric), sample_of(sides.b, metric)
    changes = {}
    for percent in (50, 95):
        at_a, at_b = a.percentile(percent), b.percentile(percent)
        if at_a is None or at_b is None:
            changes[f"p{percent}"] = Change(at_a, at_b, None, (None, None))
            continue
        (low_a, high_a), (low_b, high_b) = a.interval(percent), b.interval(percent)
        change = at_b - at_a
        # Each side's own reach, added as independent errors are (Zou and Donner's MOVER).
        low = (
            None
            if low_b is None or high_a is None
            else change - math.hypot(at_b - low_b, high_a - at_a)
        )
        high = (
            None
            if high_b is None or low_a is None
            else change + math.hypot(high_b - at_b, at_a - low_a)
        )
        one_each = len(a) == len(b) == len(sides.units[0]) == len(sides.a) == len(sides.b)
        if low is not None and high is not None and one_each and _can_resample(sides):
            low, high = _resampled(sides, metric, percent)
        interval = (low and round(low, 3), high and round(high, 3))
        changes[f"p{percent}"] = Change(at_a, at_b, round(change, 3), interval)
    return changes


def _can_resample(sides: _Sides) -> bool:
    return (
        isinstance(sides.test, Paired)
        and sides.test.calls >= 20
        and len(sides.a) <= _MOST_RESAMPLED
    )


def _resampled(sides: _Sides, metric: str, percent: int) -> tuple[float, float]:
    """Pairs move together, which makes the change surer than either side."""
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
    """To find the difference seen or, if that is smaller, one of 5%."""
    a, b = sides.values(total)
    have = min(len(a), len(b))
    if isinstance(sides.test, Paired):
        variance = _variance_of_mean(b - a, sides.groups)
    else:
        variance = _variance_of_mean(a, call_numbers(sides.a)) + _variance_of_mean(
            b, call_numbers(sides.b)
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
    # The tests use ranks, which outliers do not sway; nor should they sway this.
    tamed = np.clip(values, *np.percentile(values, [5, 95]))
    excess = np.bincount(calls, tamed - tamed.mean())
    return 1.25 * float(excess @ excess) / len(values) ** 2
