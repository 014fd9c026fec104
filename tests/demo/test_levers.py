from hypothesis import given
from hypothesis import strategies as st

from otelvoice._demo.levers import paired_change, verdict_on
from otelvoice._model.record import Record


def turns(waits):
    return [Record(id=str(n), heard_ms=ms) for n, ms in enumerate(waits)]


def test_a_steady_saving_is_found_among_questions_of_very_different_lengths():
    before = [500, 900, 1300, 1700, 2100, 2500, 2900, 3300]
    after = [ms - 100 - n for n, ms in enumerate(before)]
    change = paired_change(turns(before), turns(after), "heard_ms")
    assert (change.change, change.interval, verdict_on(change)) == (-103, (-107, -100), "faster")
    assert verdict_on(paired_change(turns(after), turns(before), "heard_ms")) == "slower"
    assert verdict_on(paired_change(turns(before[:5]), turns(after), "heard_ms")) == "unclear"
    assert paired_change([], turns(after), "heard_ms") is None


@given(st.lists(st.tuples(st.integers(900, 1000), st.integers(800, 950)), min_size=6, max_size=8))
def test_the_verdict_and_the_change_agree_with_the_interval(pairs):
    change = paired_change(*map(turns, zip(*pairs, strict=True)), "heard_ms")
    low, high = change.interval
    assert low <= change.change <= high
    assert (verdict_on(change) == "unclear") == (low <= 0 <= high)
