"""How far some turns differ from the rest, and whether chance could have done it.

Turns of one call are alike, so each call counts as one piece of evidence.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from otelvoice.analysis._turns.table import Floats, Indices

_SHAPES, _SIZES = 60, 30  # the calls are put in this many classes, for speed
_CAUTIOUS_FREEDOM = 6
_HOPELESS = 2.0  # standard errors: no test that uses this is passed with fewer
_PERIODS, _CALLS_A_PERIOD = 40, 3
_MEDIAN_OF_CHI_SQUARED = 0.455
_TINY = 1e-12


def variances(residuals: Floats, calls: Indices) -> tuple[float, float]:
    """Between calls, and between the turns of a call."""
    sizes = np.bincount(calls)
    sums, count, present = np.bincount(calls, residuals), len(calls), np.count_nonzero(sizes)
    of_means = float((sums * sums / np.maximum(sizes, 1)).sum())
    if present == count:
        return 0.0, of_means / count
    within = max(float(residuals @ residuals) - of_means, 0) / (count - present)
    return max(of_means - present * within, 0) / count, within


def call_weights(values: Floats, calls: Indices) -> Floats:
    """What each turn is worth, where a turn that is alone in its call is worth 1."""
    between, within = variances(values - values.mean(), calls)
    alike = between / (between + within + _TINY)
    return 1 / (1 + (np.bincount(calls)[calls] - 1) * alike)


@dataclass(frozen=True)
class Effect:
    """The slope of `values` on a marker of some turns, with other columns allowed for."""

    size: float
    _pull: Floats  # each turn's part in `size`
    _before: Floats  # the residuals if there is no effect
    _after: Floats  # and if there is
    _calls: Indices
    _columns: int

    @classmethod
    def of(
        cls, values: Floats, marker: Floats, others: Floats, weights: Floats, calls: Indices
    ) -> "Effect":
        """`others` has a row for each thing to allow for. The turns are in time order."""
        both, weighted = np.stack([values, marker]), others * weights
        fit = np.linalg.lstsq(weighted @ others.T, weighted @ both.T, rcond=1e-10)[0]
        residuals, contrast = both - fit.T @ others
        spread = float(weights @ contrast**2)
        pull = weights * contrast / spread if spread > 1e-6 else np.zeros(len(values))
        size = float(pull @ residuals)
        return cls(size, pull, residuals, residuals - size * contrast, calls, len(others) + 1)

    @property
    def residuals(self) -> Floats:
        return self._after

    @cached_property
    def error(self) -> float:
        """The standard error of `size`, or infinity if the marker could not be told apart."""
        if not self._pull.any():
            return math.inf
        modelled = float(self._by_call(self._after).sum()) * self._call_count / self._freedom
        return math.sqrt(max(modelled, self._seen_variance, _TINY))

    @cached_property
    def z(self) -> float:
        """The evidence, in standard deviations of a normal curve. It assumes no such curve."""
        if not self.size:
            return 0.0
        by_call = self._by_call(self._before)
        variance = max(float(by_call.sum()), _TINY)
        ratio = abs(self.size) / math.sqrt(max(variance, self._seen_variance) * self._unrest)
        if ratio < _HOPELESS:
            return ratio
        sides = np.where(self._totals * self.size < 0, -1, 1) * np.sqrt(by_call / variance)
        return _resampled_z(ratio, sides[self._sizes > 0], self._standardised(self._before))

    @property
    def z_if_stark(self) -> float:
        """Resampling a few calls cannot show that even a huge change is real. This can."""
        freedom = min(self._freedom, _CAUTIOUS_FREEDOM)
        ratio = abs(self.size) / self.error / math.sqrt(self._unrest)
        return math.sqrt((freedom - 0.5) * math.log1p(ratio**2 / freedom))  # from Student's t

    @cached_property
    def _sizes(self) -> Indices:
        return np.bincount(self._calls)

    @cached_property
    def _call_count(self) -> int:
        return int(np.count_nonzero(self._sizes))

    @property
    def _freedom(self) -> int:
        return max(self._call_count - self._columns, 1)

    @cached_property
    def _totals(self) -> Floats:
        return np.bincount(self._calls, self._pull).astype(np.float64)

    def _by_call(self, residuals: Floats) -> Floats:
        """Each call's part in the variance of `size`, if all calls vary alike."""
        between, within = variances(residuals, self._calls)
        return between * self._totals**2 + within * np.bincount(self._calls, self._pull**2)

    @cached_property
    def _seen_variance(self) -> float:
        """From the calls that matter to `size` alone, which may vary more than the others."""
        parts = np.bincount(self._calls, self._pull * self._after)
        return float(parts @ parts)

    def _standardised(self, residuals: Floats) -> Floats:
        """For each call. The calls must be numbered in the order of their start."""
        between, within = variances(residuals, self._calls)
        sizes, sums = self._sizes, np.bincount(self._calls, residuals)
        sizes, sums = sizes[sizes > 0], sums[sizes > 0]
        scores = sums / np.sqrt(between * sizes**2 + within * sizes + _TINY)
        standard: Floats = (scores - scores.mean()) / (scores.std() + _TINY)
        return standard

    @cached_property
    def _unrest(self) -> float:
        """How much more periods differ from their neighbours than their calls explain."""
        if self._call_count < _PERIODS * _CALLS_A_PERIOD:
            return 1.0
        scores = self._standardised(self._after)
        size = len(scores) // _PERIODS
        sums = scores[: size * _PERIODS].reshape(_PERIODS, size).sum(axis=1)
        typical = np.sort(np.diff(sums) ** 2)[_PERIODS // 2 - 1] / _MEDIAN_OF_CHI_SQUARED
        return max(float(typical) / (2 * size) / 1.5, 1.0)  # it is noisy, so give it some room


def _resampled_z(observed: float, weights: Floats, scores: Floats) -> float:
    """How seldom a weighted sum of scores drawn at random is so large: the Chernoff bound."""
    scores, shares = _classes(scores, _SHAPES)
    signed, counts = _classes(weights * np.abs(weights), _SIZES)
    # A class of weights keeps its sum of squares, so the variance of the sum stays 1.
    weights = np.sign(signed) * np.sqrt(np.abs(signed))
    weights /= math.sqrt(max(float(counts @ weights**2), _TINY))
    tilts = max(observed, 0.1) * np.geomspace(0.05, 4, 23)
    exponents = tilts[:, None, None] * np.outer(weights, scores)
    top = exponents.max(axis=2)
    logs = top + np.log(np.exp(exponents - top[:, :, None]) @ (shares / shares.sum()))
    rate = float((tilts * observed - logs @ counts).max())
    return min(math.sqrt(2 * max(rate, 0)), observed * 1.1)


def _classes(values: Floats, count: int) -> tuple[Floats, Floats]:
    """The mean and the size of each class of near values."""
    roots = np.sign(values) * np.sqrt(np.abs(values))  # finer classes near 0, where most lie
    places = np.floor(roots / (np.ptp(roots) + _TINY) * count)
    classes = np.unique(places, return_inverse=True)[1]
    sizes = np.bincount(classes).astype(np.float64)
    return np.bincount(classes, values) / sizes, sizes
