import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from otelvoice._assembly.values import as_count, ms_after
from otelvoice._model.turn import tidy_ms, to_ms, whole_microseconds
from otelvoice.analysis._turns.lockstep import FEWEST_TURNS, Numbers, in_lockstep

halves = st.integers(-(10**9), 10**9).map(lambda n: n * 500)
unix_times = st.integers(17 * 10**17, 19 * 10**17)
nanoseconds = (
    halves | unix_times | unix_times.map(lambda n: n - n % 500) | st.integers(-(2**61), 2**61)
)
milliseconds = halves.map(lambda n: n / 10**6) | st.floats(-1e17, 1e17)


def together(rule, values):
    """What the rule gives for each value, or None where it is left to go alone."""
    array, results = np.repeat(values, FEWEST_TURNS), {}
    runs = in_lockstep(np.arange(len(array)), lambda step, some: [rule(Numbers(step, array[some]))])
    for places, going, result in runs:
        for number in np.flatnonzero(going):
            (value,) = result or [None]
            assert places[number] not in results
            results[places[number]] = (
                value.array[number].item() if isinstance(value, Numbers) else value
            )
    return [results[place] for place in range(len(array))][::FEWEST_TURNS]


def assert_same(rule, values):
    for value, result in zip(values, together(rule, values), strict=True):
        if result is not None or abs(value) < 10**9:
            assert (result, type(result)) == (rule(value), type(rule(value)))


@pytest.mark.parametrize("rule", [to_ms, lambda ns: max(ns - 5, 0) + abs(ns)])
@given(st.lists(nanoseconds, min_size=1, max_size=5))
def test_whole_numbers_give_what_python_gives(rule, values):
    assert_same(rule, values)


@pytest.mark.parametrize(
    "rule", [tidy_ms, as_count, math.trunc, lambda ms: round(ms, 3), lambda ms: ms_after(7, ms)]
)
@given(st.lists(milliseconds, min_size=1, max_size=5))
def test_floats_give_what_python_gives(rule, values):
    assert_same(rule, values)


@given(st.lists(halves | st.integers(-(2**51), 2**51), min_size=1, max_size=5))
def test_durations_give_the_microseconds_that_python_gives(values):
    assert_same(whole_microseconds, values)


def test_each_turn_takes_its_own_branch():
    def size(ms):
        return "none" if not ms else "short" if ms < 100 else "long"

    assert together(size, [500, 0, 20, 700]) == ["long", "none", "short", "long"]


@pytest.mark.parametrize("rule", [str, float, hash, "{:.1f}".format, lambda ms: [1, 2][ms]])
def test_a_rule_that_needs_the_value_itself_leaves_the_turns_alone(rule):
    assert together(rule, [0, 1]) == [None, None]
