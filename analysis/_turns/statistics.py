"""Nearest-rank percentiles, with intervals that allow for turns of one call being alike."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import cached_property, lru_cache
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike, NDArray

Interval = tuple[float | None, float | None]

_INWARD = 0.85  # of a percentile's distance from the median
_DEVIATIONS_SUMMED = 12  # beyond this many standard deviations, the mass is negligible


@lru_cache(4_096)
def nearest_rank(percent: float, count: int) -> int:
    """The rank, from 1, of the value that is this percentile of `count` values."""
    # Exact arithmetic: in floating point, 7% of 100 is a little over 7.
    return max(math.ceil(Fraction(str(percent)) * count / 100), 1)


def ranked(values: NDArray[np.float64], ranks: Sequence[int]) -> list[float]:
    """The values that have these ranks, from 1. For a few, this is far faster than a sort."""
    places = [rank - 1 for rank in ranks]
    return [float(value) for value in np.partition(values, places)[places]]


class Distribution(ABC):
    """The known values of one metric. It asks for many at once, as each may cost a query."""

    count: int
    estimated: int

    @property
    @abstractmethod
    def calls(self) -> int: ...

    @abstractmethod
    def _total(self) -> float: ...

    @abstractmethod
    def _ranked(self, ranks: Sequence[int]) -> list[float]:
        """The smallest value has rank 1."""

    @abstractmethod
    def _clustering(self, limits: Sequence[float]) -> list[tuple[int, float]]:
        """How many values are at most each limit, and how unevenly they fall among the calls.

        The latter is the sum over calls of (count - expected count) squared.
        """

    def __len__(self) -> int:
        return self.count

    def mean(self) -> float | None:
        return round(self._total() / self.count, 3) if self.count else None

    def percentile(self, percent: float) -> float | None:
        return self.percentiles([percent])[0]

    def percentiles(self, percents: Sequence[float]) -> Sequence[float | None]:
        ranks = [nearest_rank(percent, self.count) for percent in percents]
        return self._ranked(ranks) if self.count else [None] * len(percents)

    def interval(self, percent: float, confidence: float = 0.95) -> Interval:
        return self.intervals([percent], confidence)[0]

    def intervals(self, percents: Sequence[float], confidence: float = 0.95) -> list[Interval]:
        """Order statistics at the ranks that bound a sample of the effective size."""
        if not self.count:
            return [(None, None)] * len(percents)
        ranks = []
        for percent, size in zip(
            percents, self._effective_sizes(percents, confidence), strict=True
        ):
            # The k-th of `size` values stands, on average, at k / (size + 1) of the distribution.
            scale = (self.count + 1) / (size + 1)
            bounds = _binomial_ranks(size, percent / 100, confidence)
            ranks += [round(rank * scale) if 1 <= rank <= size else 0 for rank in bounds]
        values = self._ranked([max(rank, 1) for rank in ranks])
        ends = [value if rank else None for rank, value in zip(ranks, values, strict=True)]
        return list(zip(ends[::2], ends[1::2], strict=True))

    def _effective_sizes(self, percents: Sequence[float], confidence: float) -> list[int]:
        """How many independent turns would say as much about each percentile as these do."""
        count, calls = self.count, self.calls
        if calls in (1, count):
            return [count] * len(percents)  # one call cannot show how calls differ
        # Few turns lie in a far tail, so how they cluster is also judged nearer the middle.
        judged = [50 + (percent - 50) * k for percent in percents for k in (1, _INWARD)]
        limits = self._ranked([nearest_rank(percent, count) for percent in judged])
        effects = [
            1.0 if below == count else squares * calls / (calls - 1) / (below * (1 - below / count))
            for below, squares in self._clustering(limits)
        ]
        z = NormalDist().inv_cdf((1 + confidence) / 2)
        widening = (1 + (z * z + 1) / (4 * (calls - 1))) ** 2  # Student's t over z, squared
        return [
            max(round(count / (max(1.0, own, (own + inward) / 2) * widening)), calls)
            for own, inward in zip(effects[::2], effects[1::2], strict=True)
        ]


class Sample(Distribution):
    """`calls` has a small whole number for each value, which is the same within a call.

    It may be a function that gives them, as only the intervals need them.
    """

    def __init__(
        self,
        values: ArrayLike,
        calls: ArrayLike | Callable[[], ArrayLike] | None = None,
        estimated: int = 0,
    ) -> None:
        self._unsorted = np.asarray(values, dtype=np.float64)
        self.count, self.estimated = len(self._unsorted), estimated
        self._given_calls = calls

    @cached_property
    def _calls(self) -> NDArray[np.intp]:
        calls = self._given_calls() if callable(self._given_calls) else self._given_calls
        return np.arange(self.count) if calls is None else np.asarray(calls, dtype=np.intp)

    @cached_property
    def values(self) -> NDArray[np.float64]:
        return np.sort(self._unsorted)

    @cached_property
    def _sizes(self) -> NDArray[np.intp]:
        return np.bincount(self._calls)

    @property
    def calls(self) -> int:
        return int(np.count_nonzero(self._sizes))

    def _total(self) -> float:
        return float(self.values.sum())

    def _ranked(self, ranks: Sequence[int]) -> list[float]:
        if len(ranks) <= 2 and "values" not in vars(self):  # a sort pays only if more is asked
            return ranked(self._unsorted, ranks)
        return [float(self.values[rank - 1]) for rank in ranks]

    def _clustering(self, limits: Sequence[float]) -> list[tuple[int, float]]:
        found, values, above = {}, self._unsorted, self._calls
        for limit in sorted(set(limits)):
            is_above = values > limit  # fewer than below, and the squares are the same
            values, above = values.compress(is_above), above.compress(is_above)
            counts = np.bincount(above, minlength=len(self._sizes))
            excess = counts - len(above) / self.count * self._sizes
            found[limit] = self.count - len(above), float(np.square(excess).sum())
        return [found[limit] for limit in limits]


@lru_cache(4_096)
def _binomial_ranks(size: int, share: float, confidence: float) -> tuple[int, int]:
    """The ranks between which the true percentile lies; 0 or `size + 1` where there is none."""
    if share >= 1:
        return size, size + 1
    reach = _DEVIATIONS_SUMMED * (math.sqrt(size * share * (1 - share)) + 2)
    first, last = max(int(size * share - reach), 0), min(int(size * share + reach), size)
    counts = np.arange(first + 1, last + 1)
    steps = np.log((size - counts + 1) / counts) + math.log(share / (1 - share))
    log_mass = np.concatenate(([0.0], np.cumsum(steps)))
    cumulative = np.cumsum(np.exp(log_mass - log_mass.max()))
    cumulative /= cumulative[-1]
    tail = (1 - confidence) / 2
    low = int(np.searchsorted(cumulative, tail, "right"))
    return first + low, first + int(np.searchsorted(cumulative, 1 - tail, "left")) + 1


def median(values: NDArray[np.float64]) -> float:
    """`np.median` imports `numpy.ma`, which takes longer than a whole small report."""
    ordered = np.sort(values)
    return float(ordered[(len(values) - 1) // 2] + ordered[len(values) // 2]) / 2
