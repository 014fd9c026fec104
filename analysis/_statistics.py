"""Nearest-rank percentiles, with intervals that allow for turns of one call being alike."""

import math
from collections.abc import Sequence
from fractions import Fraction
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike, NDArray

from otelvoice._model.record import Record

Interval = tuple[float | None, float | None]


class Sample:
    """The known values of one metric."""

    def __init__(self, values: Sequence[float], calls: ArrayLike, estimated: int = 0) -> None:
        order = np.argsort(values, kind="stable")
        self.values: NDArray[np.float64] = np.asarray(values, dtype=np.float64)[order]
        self._calls = np.unique(np.asarray(calls, dtype=np.int64)[order], return_inverse=True)[1]
        self.estimated = estimated

    def __len__(self) -> int:
        return len(self.values)

    @property
    def calls(self) -> int:
        return int(self._calls.max(initial=-1)) + 1

    def mean(self) -> float | None:
        return round(float(self.values.mean()), 3) if len(self) else None

    def percentile(self, percent: float) -> float | None:
        return float(self.values[self._rank(percent) - 1]) if len(self) else None

    def interval(self, percent: float, confidence: float = 0.95) -> Interval:
        """Order statistics at the ranks that bound a sample of the effective size."""
        if not len(self):
            return None, None
        size = self._effective_size(percent, confidence)
        low, high = _binomial_ranks(size, percent / 100, confidence)
        # The k-th of `size` values stands, on average, at k / (size + 1) of the distribution.
        scale = (len(self) + 1) / (size + 1)
        return (
            float(self.values[round(low * scale) - 1]) if low >= 1 else None,
            float(self.values[round(high * scale) - 1]) if high <= size else None,
        )

    def _rank(self, percent: float) -> int:
        # Exact arithmetic: in floating point, 7% of 100 is a little over 7.
        return max(math.ceil(Fraction(str(percent)) * len(self) / 100), 1)

    def _effective_size(self, percent: float, confidence: float) -> int:
        """How many independent turns would say as much about this percentile as these do."""
        sizes = np.bincount(self._calls)
        calls = len(sizes)
        if calls in (1, len(self)):
            return len(self)  # one call says nothing of how calls differ: see docs/reports.md
        # Few turns lie in a far tail, so how they cluster is also judged nearer the middle.
        own, inward = (self._design_effect(50 + (percent - 50) * k, sizes) for k in (1, 0.85))
        effect = max(1.0, own, (own + inward) / 2)
        z = NormalDist().inv_cdf((1 + confidence) / 2)
        widening = (1 + (z * z + 1) / (4 * (calls - 1))) ** 2  # Student's t over z, squared
        return max(round(len(self) / (effect * widening)), calls)

    def _design_effect(self, percent: float, sizes: NDArray[np.int64]) -> float:
        count = len(self)
        below = int(np.searchsorted(self.values, self.values[self._rank(percent) - 1], "right"))
        if below == count:
            return 1.0
        share = below / count
        residuals = np.bincount(self._calls[:below], minlength=len(sizes)) - share * sizes
        variance = float(residuals @ residuals) * len(sizes) / (len(sizes) - 1)
        return variance / (count * share * (1 - share))


def sample_of(records: Sequence[Record], metric: str) -> Sample:
    """Over the answered turns, except for `waited_ms`, which only unanswered ones have."""
    status = "no_reply" if metric == "waited_ms" else "answered"
    known = [r for r in records if r.status == status and r.metric(metric) is not None]
    estimated = sum(record.is_estimate(metric) for record in known if record.inferred)
    return Sample(
        [record.metric(metric) or 0.0 for record in known], call_numbers(known), estimated
    )


def call_numbers(records: Sequence[Record]) -> NDArray[np.int64]:
    """From 0, for each conversation. A turn that names none is a call of its own."""
    numbers: dict[str | int, int] = {}
    calls = (record.conversation_id or position for position, record in enumerate(records))
    return np.array([numbers.setdefault(call, len(numbers)) for call in calls], dtype=np.int64)


def _binomial_ranks(size: int, share: float, confidence: float) -> tuple[int, int]:
    """The ranks between which the true percentile lies; 0 or `size + 1` where there is none."""
    if share >= 1:
        return size, size + 1
    counts = np.arange(1, size + 1)
    steps = np.log((size - counts + 1) / counts) + math.log(share / (1 - share))
    log_mass = np.concatenate(([0.0], np.cumsum(steps))) + size * math.log(1 - share)
    cumulative = np.cumsum(np.exp(log_mass))
    tail = (1 - confidence) / 2
    low = int(np.searchsorted(cumulative, tail, "right"))
    return low, int(np.searchsorted(cumulative, 1 - tail, "left")) + 1
