import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from otelvoice.analysis._turns.statistics import Sample


@given(st.lists(st.floats(0, 1e6), min_size=1, max_size=300), st.integers(1, 100))
def test_a_percentile_is_the_least_value_with_that_share_at_or_below_it(values, percent):
    enough = (
        v for v in values if 100 * sum(other <= v for other in values) >= percent * len(values)
    )
    assert Sample(values, range(len(values))).percentile(percent) == min(enough)


def test_the_interval_of_independent_turns_is_the_textbooks():
    sample = Sample(range(1, 101), range(100))
    assert (sample.interval(50), sample.interval(99)[1]) == ((40, 61), None)


@pytest.mark.parametrize("call_spread", [0, 1, 2])
def test_intervals_hold_the_truth_when_turns_of_a_call_are_alike(call_spread):
    rng, calls, runs = np.random.default_rng(1), np.repeat(np.arange(30), 10), 500
    held = {50: 0, 95: 0}
    for _ in range(runs):
        values = rng.normal(0, call_spread, 30)[calls] + rng.normal(size=300)
        for percent, z in ((50, 0), (95, 1.644854)):
            low, high = Sample(values, calls).interval(percent)
            truth = z * np.hypot(call_spread, 1)
            held[percent] += (low is None or low <= truth) and (high is None or truth <= high)
    assert min(held.values()) >= 0.92 * runs
