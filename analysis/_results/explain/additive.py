"""What a turn's labels, and its age in its call, add to its time."""

from itertools import accumulate, combinations_with_replacement, pairwise

import numpy as np
from numpy.typing import NDArray

from otelvoice.analysis._turns.table import Floats, Indices

_SHRINKING = 0.5  # calls' worth of belief that a value makes no difference
_MATTERS_Z = 3.5
_ALWAYS = 2  # the period and the age


class AdditiveModel:
    """Least squares, with a term for each value. Periods have terms too, so drift is no part."""

    def __init__(
        self,
        periods: Indices,
        ages: Indices,
        labels: list[Indices],
        calls: Indices,
        known: NDArray[np.bool_],
    ) -> None:
        factors = self._factors = [periods, ages, *labels]
        self._calls, self._call_sizes = calls, np.maximum(np.bincount(calls, known), 1)
        self._weights = known / np.sqrt(self._call_sizes)[calls]
        self._of_its_call = known / self._call_sizes[calls]
        self._sizes = [int(factor.max()) + 1 for factor in factors]
        self._terms = [np.arange(*ends) for ends in pairwise(accumulate(self._sizes, initial=0))]
        self._normal = np.diag(np.full(sum(self._sizes), _SHRINKING))
        self._normal[self._terms[0], self._terms[0]] = 1e-6
        for a, b in combinations_with_replacement(range(len(factors)), 2):
            shape = self._sizes[a], self._sizes[b]
            both = np.bincount(
                factors[a] * shape[1] + factors[b], self._weights, shape[0] * shape[1]
            )
            self._normal[np.ix_(self._terms[a], self._terms[b])] += both.reshape(shape)
            if a != b:
                self._normal[np.ix_(self._terms[b], self._terms[a])] += both.reshape(shape).T

    def labels_that_matter(self, values: Floats) -> list[int]:
        """Those whose values differ by more than chance. The rest would only add noise."""
        residuals = (values - np.average(values, weights=self._weights)) * self._of_its_call
        means, calls = np.bincount(self._calls, residuals), self._of_its_call.sum()
        found = []
        for place in range(_ALWAYS, len(self._factors)):
            factor = self._factors[place]
            sizes, sums = np.bincount(factor, self._of_its_call), np.bincount(factor, residuals)
            freedom = max(int(np.count_nonzero(sizes)) - 1, 1)
            between = (sums**2 / np.maximum(sizes, 1e-9)).sum() - sums.sum() ** 2 / calls
            within = max(means @ means - between, 1e-12) / max(calls - freedom - 1, 1)
            if between / within > freedom + _MATTERS_Z * np.sqrt(2 * freedom):
                found.append(place)
        return found

    def parts(self, values: Floats, labels: list[int]) -> tuple[Floats, Floats]:
        """For each turn, what its age adds and what these labels add."""
        used, weighted = [*range(_ALWAYS), *labels], values * self._weights
        terms = np.concatenate([self._terms[place] for place in used])
        sums = np.concatenate([np.bincount(self._factors[place], weighted) for place in used])
        fitted = np.zeros(len(self._normal))
        fitted[terms] = np.linalg.solve(self._normal[np.ix_(terms, terms)], sums)
        age, *others = (fitted[self._terms[place]][self._factors[place]] for place in used[1:])
        return age, sum(others, np.zeros(len(values)))

    def trust(self, labels: list[int]) -> float:
        """The share of the calls' evidence that these labels' terms have not used up."""
        terms = sum(self._sizes[place] - 1 for place in labels)
        return max(1 - terms / float(self._of_its_call.sum()), 0.5)
