import numpy as np
import pytest

from otelvoice._server.dashboard.changes import latest_turns
from otelvoice.analysis._results.budget import Budget, Limit
from otelvoice.analysis._turns.table import TurnTable
from otelvoice.analysis._views.layout import text_and_tone

from support.simulated import simulate


def said(rng, calls, extra, budget=None):
    """Calls of five turns, all within a minute. The later half has `extra` ms of transcription."""
    extras = np.repeat([0, extra], calls * 5 // 2)
    records = simulate(rng, calls, 5, call_spread=50, extra=extras, stage="asr_final")
    for number, record in enumerate(records):
        record.start_unix_ms = 1.8e12 + number
    return text_and_tone(latest_turns(TurnTable.of(records), budget))


@pytest.mark.parametrize("calls", [40, 2_000])
def test_a_small_stage_that_slows_down_is_named(calls):
    text, tone = said(np.random.default_rng(0), calls, 200)
    assert ("transcription (asr_final) rose" in text, "chance" in text, tone) == (
        True,
        False,
        "warn",
    )


def test_steady_traffic_seldom_shows_a_rise():
    rng = np.random.default_rng(1)
    assert sum("rose" in said(rng, 40, 0)[0] for _ in range(60)) <= 3


def test_with_too_few_calls_to_be_sure_only_a_broken_budget_names_a_stage():
    budget = Budget([Limit("wait_ms", 95, 1_800)])
    assert "rose" not in said(np.random.default_rng(2), 4, 2_000)[0]
    text, tone = said(np.random.default_rng(2), 4, 2_000, budget)
    assert ("(asr_final) rose" in text, "cannot rule out chance" in text, tone) == (
        True,
        True,
        "bad",
    )
