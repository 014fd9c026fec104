"""Tests a candidate properly, and settles exactly when it began and whom it affects."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from otelvoice.analysis._results.explain.labels import FEWEST_CALLS, Mask
from otelvoice.analysis._results.explain.scan import Candidate, Where, smooth_curves, z_needed
from otelvoice.analysis._results.explain.series import Measure, Series, percentile
from otelvoice.analysis._turns.effects import Effect
from otelvoice.analysis._turns.table import Floats

_SUDDEN_Z, _SUDDEN_Z_IF_LARGE = 3.4, 2.0
_SUDDEN_SHARE_OF_A_MIX = 0.25
_LARGE = 0.25  # of the median wait: more than a daily cycle is likely to do
_NEIGHBOURHOOD, _FEWEST_NEAR_CALLS = 4, 150  # times the length of the change, on each side
_UNAFFECTED = 1 / 3  # of a group's change: others who changed less than this were spared
_NARROWING_CHANCE = 0.01


@dataclass(frozen=True)
class Finding:
    series: Series
    measure: Measure
    where: Where
    start: int
    end: int
    usable: Mask  # the turns that no earlier finding explains

    @cached_property
    def group(self) -> Mask:
        group = self.usable.copy()
        for place, code in self.where:
            group &= self.series.labels[place].codes == code
        return group

    @cached_property
    def during(self) -> Mask:
        during = np.zeros(len(self.series), np.bool_)
        during[self.start : self.end] = True
        return during

    @property
    def has_ended(self) -> bool:
        return self.end < len(self.series)

    def has_enough_calls(self, group: Mask | None = None) -> bool:
        own = (self.group if group is None else group) & self.measure.known
        sides = [own & self.during, own & ~self.during]
        if self.has_ended:
            sides.append(own & (np.arange(len(own)) >= self.end))
        return min(map(self.series.calls_among, sides)) >= FEWEST_CALLS

    def plain(self, measure: Measure, values: Floats, group: Mask | None = None) -> Effect:
        """The group during the change, against the group at other times."""
        rows = (self.group if group is None else group) & measure.known
        return self._effect(measure, values, rows, self.during, [np.ones(rows.sum())])

    def guarded(self, measure: Measure, values: Floats) -> Effect:
        """What no drift explains: a group against the others, or everyone against a curve."""
        rows = self.usable & measure.known
        if self.where:
            return self.apart(measure, values, self.group, rows)
        rows &= self._near
        return self._effect(measure, values, rows, self.during, list(self._curves(rows)))

    def apart(self, measure: Measure, values: Floats, group: Mask, among: Mask) -> Effect:
        rows = among & measure.known
        others = [*self._curves(rows), group[rows], self.during[rows]]
        return self._effect(measure, values, rows, group & self.during, others)

    def capped(self, measure: Measure, values: Floats) -> Floats:
        """With the top 1% of each side cut down, so that one huge wait cannot move a mean."""
        values = values.copy()
        for group in () if measure.is_rate else (self.group, ~self.group):
            for side in (group & self.during & measure.known, group & ~self.during & measure.known):
                if side.any():
                    values[side] = np.minimum(values[side], percentile(values[side], 99))
        return values

    def change_in(self, group: Mask) -> float:
        """In ms, or as a rate. It is 0 if the group has too few calls to say."""
        if not self.has_enough_calls(group):
            return 0.0
        weights, values = self.measure.weights * group, self._capped_own
        inside, outside = (
            np.average(values, weights=weights * s) for s in (self.during, ~self.during)
        )
        return float(inside - outside)

    @cached_property
    def _capped_own(self) -> Floats:
        return self.capped(self.measure, self.measure.adjusted)

    @cached_property
    def _near(self) -> Mask:
        series, count = self.series, len(self.series)
        length = self.end - self.start if self.has_ended else min(self.start, count - self.start)
        reach = max(_NEIGHBOURHOOD * length, _FEWEST_NEAR_CALLS * count // series.call_count)
        places, last = np.arange(count), self.end if self.has_ended else self.start
        return (places >= self.start - reach) & (places < last + reach)

    def _curves(self, rows: Mask) -> Floats:
        series = self.series
        return smooth_curves(series.time[rows], series.calls_among(rows), series.has_times)

    def _effect(
        self,
        measure: Measure,
        values: Floats,
        rows: Mask,
        marker: Mask,
        others: list[Floats | Mask],
    ) -> Effect:
        # What the labels add is itself an estimate, so the test must allow for its error.
        is_adjusted = values is measure.scores and measure.mix.any()
        allowed = np.array([*others, *[measure.mix[rows]] * bool(is_adjusted)], np.float64)
        calls, weights = self.series.calls[rows], measure.weights[rows]
        return Effect.of(values[rows], marker[rows].astype(np.float64), allowed, weights, calls)


def evidence(effect: Effect, measure: Measure) -> float:
    return measure.trust * (effect.z if measure.is_rate else max(effect.z, effect.z_if_stark))


def confirm(series: Series, candidate: Candidate, usable: Mask) -> Finding | None:
    """The finding may be for more callers than the candidate, or for fewer."""
    if not (found := _placed(series, candidate, usable)):
        return None
    measure = found.measure
    plain, guarded = found.plain(measure, measure.scores), found.guarded(measure, measure.scores)
    z = evidence(guarded, measure)
    if z >= candidate.needed:
        # If others get slower, a group stands apart from them without having changed.
        is_real = not found.where or plain.size / guarded.size > 0.5
    else:
        # The plain test has more power, but a slow drift passes it too.
        is_real = (
            not candidate.allows_for_drift
            and z >= _z_to_be_sudden(found)
            and evidence(plain, measure) >= candidate.needed
            and guarded.size / plain.size > 0.5
        )
    if not is_real:
        return None
    settled = _widened(_narrowed(_widened(found)))
    return found if settled.where == found.where else with_exact_times(settled)


def confirm_mix(series: Series, candidate: Candidate, usable: Mask) -> Finding | None:
    """Calls come at random, so a change of mix is seldom sharp enough to be proved sudden."""
    if not (found := _placed(series, candidate, usable)):
        return None
    measure = found.measure
    plain, guarded = found.plain(measure, measure.scores), found.guarded(measure, measure.scores)
    is_real = plain.z >= candidate.needed and guarded.size / plain.size > _SUDDEN_SHARE_OF_A_MIX
    return found if is_real else None


def _placed(series: Series, candidate: Candidate, usable: Mask) -> Finding | None:
    where, times = candidate.where, (candidate.start, candidate.end)
    found = Finding(series, candidate.measure, where, *times, usable)
    return with_exact_times(found) if found.has_enough_calls() else None


def _z_to_be_sudden(found: Finding) -> float:
    change = abs(found.change_in(found.group))
    is_large = found.measure.is_rate or change > _LARGE * found.series.usual_ms
    # Two ends can be fitted to the noise better than one.
    return (_SUDDEN_Z_IF_LARGE if is_large else _SUDDEN_Z) + found.has_ended


def with_exact_times(found: Finding) -> Finding:
    """The scan knows only periods. This finds the turns at which the change begins and ends."""
    measure = found.measure
    effect, rows = found.plain(measure, measure.scores), found.group & measure.known
    places = np.flatnonzero(rows)
    if not effect.size:
        return found
    during = found.during[places]
    if measure.is_rate:
        hits = measure.scores[places]
        was, now = ((hits[side].sum() + 0.5) / (side.sum() + 1) for side in (~during, during))
        support = np.log(np.where(hits, now / was, (1 - now) / (1 - was)))
    else:  # about -0.5 for a turn that is not affected, and 0.5 for one that is
        support = np.clip(effect.residuals / effect.size + during - 0.5, -2.5, 2.5)
    gains = np.concatenate([[0], np.cumsum(support * measure.weights[places])])
    # Each end stays within a period or two of where the scan put it, as drift would pull it away.
    reach = len(found.series) // 20 + 1
    ends = []
    for edge, sign in ((found.start, -1), (found.end, 1)):
        low, high = np.searchsorted(places, (edge - reach, edge + reach))
        best = int(low + (sign * gains[low : high + 1]).argmax())
        around = places[max(best - 1, 0)], places[min(best, len(places) - 1)]
        ends.append(int(sum(around) + 1) // 2)  # other callers' turns may lie between these two
    exact = replace(found, start=ends[0], end=ends[1] if found.has_ended else found.end)
    return exact if exact.has_enough_calls() else found


def _widened(found: Finding) -> Finding:
    """Drops any label without which the change is much the same."""
    own = found.change_in(found.group)
    for dropped in found.where if own else ():
        wider = replace(found, where=tuple(one for one in found.where if one != dropped))
        rest = wider.group & ~found.group
        if not found.has_enough_calls(rest):
            return _widened(wider)
        if found.change_in(rest) / own > _UNAFFECTED and _has_changed(found, rest):
            return _widened(wider)
    return found


def _has_changed(found: Finding, group: Mask) -> bool:
    """Whether these turns changed too, and not just by chance or with a drift."""
    others = replace(found, where=(), usable=group)
    values = found.measure.scores
    sign = np.sign(found.plain(found.measure, values).size)
    plain, guarded = others.plain(found.measure, values), others.guarded(found.measure, values)
    is_drift = (plain.size - guarded.size) * sign > 2 * guarded.error
    return bool(plain.size * sign > 2 * plain.error and not is_drift)


def _narrowed(found: Finding) -> Finding:
    """Adds any label for which only some values changed."""
    series, measure = found.series, found.measure
    sign = np.sign(found.change_in(found.group))
    needed = z_needed(_NARROWING_CHANCE, sum(one.groups for one in series.labels))
    best, best_z = None, needed
    for place, label in enumerate(series.labels):
        if place in dict(found.where) or not (affected := _affected(found, place, sign)):
            continue
        group = found.group & np.isin(label.codes, affected)
        rest = found.group & ~group
        if not (found.has_enough_calls(group) and found.has_enough_calls(rest)):
            continue
        if found.change_in(rest) * sign > _UNAFFECTED * found.change_in(group) * sign:
            continue
        effect = found.apart(measure, measure.scores, group, found.group)
        is_promising = effect.size * sign / effect.error > needed
        if is_promising and (z := evidence(effect, measure) - 0.3 * (len(affected) - 1)) > best_z:
            # The other affected values are no fair comparison. A later search finds them.
            usable = found.usable & ~(group & (label.codes != affected[0]))
            where = (*found.where, (place, affected[0]))
            best, best_z = replace(found, where=where, usable=usable), z
    return _narrowed(best) if best else found


def _affected(found: Finding, place: int, sign: float) -> list[int]:
    """The values of a label that best account for the change, the clearest first."""
    label, measure = found.series.labels[place], found.measure
    cells, weights = label.codes * 2 + found.during, measure.weights * found.group
    sizes, sums = (
        np.bincount(cells, each, 2 * label.size).reshape(-1, 2)
        for each in (weights, weights * measure.scores)
    )
    codes = np.flatnonzero(sizes[1:].min(axis=1) >= 1) + 1
    changes = np.diff(sums[codes] / sizes[codes])[:, 0] * sign
    worth = 1 / (1 / sizes[codes]).sum(axis=1)
    order = np.argsort(-changes * np.sqrt(worth))
    gains = np.cumsum((changes * worth)[order]) / np.sqrt(np.cumsum(worth[order]))
    return codes[order[: gains.argmax() + 1]].tolist() if len(codes) else []
