"""A quick look at every measure, group and time, for the few that deserve a proper test."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from statistics import NormalDist

import numpy as np

from otelvoice._support.cancelling import stop_if_abandoned
from otelvoice.analysis._results.explain.labels import Mask
from otelvoice.analysis._results.explain.series import Measure, Series
from otelvoice.analysis._turns.table import Floats, Indices

Where = tuple[tuple[int, int], ...]  # each label's place in `Series.labels`, and a code

# The chance of a false alarm is shared out: by how many labels name the group, and then for a
# change that goes on and for one that has ended.
_FALSE_ALARMS = ((0.008, 0.003), (0.012, 0.003), (0.003, 0.001))
# Near times give nearly the same test, so all the times are worth about this many.
_TIMES = (30, 1_000)
_MOST_PAIRED_VALUES = 150
_FEWEST_TURNS = 3  # by weight, on each side
_PROMISING = 0.6  # of the evidence that the proper test will ask for
_DAY_MS = 86_400_000


@dataclass(frozen=True)
class Candidate:
    measure: Measure
    where: Where
    start: int  # the first turn affected
    end: int  # the turn after the last
    needed: float  # the z that it must reach, given how much was searched
    promise: float
    allows_for_drift: bool  # its times are those that stand out most from a smooth curve


def z_needed(chance: float, tests: float) -> float:
    return -NormalDist().inv_cdf(chance / 2 / max(tests, 1))


def smooth_curves(time: Floats, calls: int, has_times: bool) -> Floats:
    """Rows from which any slow drift can be made, a daily cycle included."""
    span = max(float(time[-1] - time[0]), 1e-9)
    curves = np.polynomial.chebyshev.chebvander(
        2 * (time - time[0]) / span - 1, min(calls // 12, 4)
    )
    if not has_times or span < 1.2 * _DAY_MS or calls < 100:
        return curves.T
    angles = np.outer([1, 2, 3], time * (2 * math.pi / _DAY_MS))
    return np.concatenate([curves.T, np.sin(angles), np.cos(angles)])


class Scan:
    def __init__(self, series: Series) -> None:
        self._series, labels = series, series.labels
        self._periods = len(series.edges) - 1
        self._starts, self._ends = (ends + 1 for ends in np.triu_indices(self._periods, 1))
        self._has_ended = self._ends < self._periods
        searched = [place for place, one in enumerate(labels) if one.codes.any()]
        self._groupings: list[tuple[int, ...]] = [(place,) for place in searched]
        room = _MOST_PAIRED_VALUES
        for pair in sorted(combinations(searched, 2), key=lambda pair: self._size(pair)):
            if (room := room - self._size(pair)) >= 0:
                self._groupings.append(pair)
        self._groups = [1, 0, 0]
        for grouping in self._groupings:
            self._groups[len(grouping)] += self._size(grouping)

    def candidates(self, usable: Mask) -> list[Candidate]:
        """The most promising first."""
        cells = [self._cells(grouping) for grouping in self._groupings]
        found: list[Candidate] = []
        for measure in self._series.measures.values():
            stop_if_abandoned()
            weights = measure.weights * usable
            if weights.any() and np.ptp(measure.scores[weights > 0]) > 0:
                found += self.for_everyone(measure, weights)
                found += self._for_groups(measure, weights, cells)
        return sorted(found, key=lambda candidate: -candidate.promise)

    def for_everyone(self, measure: Measure, weights: Floats) -> Iterator[Candidate]:
        """The best times if nothing drifts, and the best if something does."""
        series, periods = self._series, self._series.periods
        sizes = np.bincount(periods, weights).astype(np.float64)
        roots = np.sqrt(sizes)
        means = np.bincount(periods, weights * measure.scores) / np.maximum(sizes, 1e-9)
        variance = np.average((measure.scores - means[periods]) ** 2, weights=weights) + 1e-9
        middles = np.bincount(periods, series.time) / np.bincount(periods)
        curves = smooth_curves(middles, series.call_count, series.has_times)
        inside = self._within(sizes)
        is_fair = np.minimum(inside, sizes.sum() - inside) >= _FEWEST_TURNS
        for allows_for_drift in (False, True):
            allowed = curves if allows_for_drift else curves[:1]
            basis = np.linalg.qr((allowed * roots).T)[0].T
            residuals = means * roots - basis.T @ (basis @ (means * roots))
            room = inside - (self._within(basis * roots) ** 2).sum(axis=0)
            z = np.abs(self._within(residuals * roots)) / np.sqrt(np.maximum(room, 1e-3) * variance)
            yield from self._best(measure, (z * is_fair)[None], [()], allows_for_drift)

    def _for_groups(
        self, measure: Measure, weights: Floats, cells: list[Indices]
    ) -> Iterator[Candidate]:
        """A group must differ both from its own past and from the others at the time."""
        periods, scores = self._series.periods, measure.scores
        all_sizes, all_sums = np.bincount(periods, weights), np.bincount(periods, weights * scores)
        means = all_sums / np.maximum(all_sizes, 1e-9)
        variance = np.average((scores - means[periods]) ** 2, weights=weights) + 1e-9
        for grouping, cell in zip(self._groupings, cells, strict=True):
            shape = [self._series.labels[place].size for place in grouping]
            count = math.prod(shape)
            sizes, sums = (
                np.bincount(cell, each, count * self._periods).astype(np.float64).reshape(count, -1)
                for each in (weights, weights * scores)
            )
            codes = np.array(np.unravel_index(np.arange(count), shape)).T
            rows = np.flatnonzero(codes.all(axis=1) & (sizes.sum(axis=1) >= 2 * _FEWEST_TURNS))
            sizes, sums = sizes[rows], sums[rows]
            own, own_error = self._changes(sizes, sums)
            others, others_error = self._changes(all_sizes - sizes, all_sums - sums)
            apart = (own - others) * np.sign(own) / np.sqrt(own_error + others_error)
            z = np.minimum(np.abs(own) / np.sqrt(own_error), apart) / math.sqrt(variance)
            groups = [tuple(zip(grouping, codes[row].tolist(), strict=True)) for row in rows]
            yield from self._best(measure, z, groups)

    def _changes(self, sizes: Floats, sums: Floats) -> tuple[Floats, Floats]:
        """For each group and span: the mean inside less that outside, and its relative variance."""
        inside, total = self._within(sizes), self._within(sums)
        outside = sizes.sum(axis=1)[:, None] - inside
        is_fair = np.minimum(inside, outside) >= _FEWEST_TURNS
        inside, outside = np.where(is_fair, inside, 1e-9), np.where(is_fair, outside, 1e-9)
        change = total / inside - (sums.sum(axis=1)[:, None] - total) / outside
        return change * is_fair, 1 / inside + 1 / outside

    def _best(
        self, measure: Measure, z: Floats, groups: list[Where], allows_for_drift: bool = True
    ) -> Iterator[Candidate]:
        edges = self._series.edges
        for has_ended in (False, True) if groups else ():
            depth, spans = len(groups[0]), np.flatnonzero(self._has_ended == has_ended)
            tests = self._groups[depth] * len(self._series.measures) * _TIMES[has_ended]
            needed = z_needed(_FALSE_ALARMS[depth][has_ended], tests)
            for where, row in zip(groups, z[:, spans], strict=True) if len(spans) else ():
                if (best := float(row.max())) > _PROMISING * needed:
                    span = spans[row.argmax()]
                    start, end = int(edges[self._starts[span]]), int(edges[self._ends[span]])
                    promise = best**2 - needed**2
                    yield Candidate(measure, where, start, end, needed, promise, allows_for_drift)

    def _within(self, by_period: Floats) -> Floats:
        """The sum over each span of periods."""
        zeros = np.zeros((*by_period.shape[:-1], 1))
        sums = np.concatenate([zeros, by_period.cumsum(axis=-1)], axis=-1)
        within: Floats = sums[..., self._ends] - sums[..., self._starts]
        return within

    def _size(self, grouping: tuple[int, ...]) -> int:
        return math.prod(self._series.labels[place].groups for place in grouping)

    def _cells(self, grouping: tuple[int, ...]) -> Indices:
        labels = [self._series.labels[place] for place in grouping]
        group = np.ravel_multi_index([one.codes for one in labels], [one.size for one in labels])
        return group * self._periods + self._series.periods
