import numpy as np
import pytest

from otelvoice.analysis._results.patterns import find_patterns
from otelvoice.analysis._turns.table import TurnTable

from support.simulated import simulate


def test_what_the_slowest_turns_spent_their_extra_time_on(cli, forty_turns):
    tail = cli.report(forty_turns)["tail"]
    assert (tail["n"], tail["extra_ms"]) == (2, 1500)
    assert {kind: ms for kind, ms in tail["extra_by_kind_ms"].items() if ms} == {"llm": 1500}
    assert [(turn["id"], turn["mostly"]) for turn in tail["worst"][:2]] == [
        ("q30", "llm"),
        ("q7", "llm"),
    ]
    assert "slowest turns are q30 (3,200 ms), q7 (2,200 ms)" in cli("report", forty_turns).words


@pytest.mark.parametrize(
    ("calls", "extra", "found"),
    [
        (30, [0] * 10, {}),
        (30, [400] + [0] * 9, {"slow_first_turn": 400}),
        (1, [2000] + [0] * 9, {"slow_first_turn": 2000}),
        (30, range(0, 300, 30), {"growing_wait": 30}),
    ],
)
def test_patterns_over_a_call(calls, extra, found):
    rng = np.random.default_rng(4)
    patterns = find_patterns(
        TurnTable.of(simulate(rng, calls, 10, call_spread=100, extra=np.tile(extra, calls)))
    )
    assert {pattern.name: pattern.ms for pattern in patterns} == pytest.approx(found, rel=0.25)
    assert all(pattern.mostly == "llm_first_token" for pattern in patterns)


@pytest.mark.parametrize("calls", [1, 5, 30])
def test_patterns_are_seldom_seen_where_there_are_none(calls):
    rng = np.random.default_rng(5)
    assert sum(bool(find_patterns(TurnTable.of(simulate(rng, calls, 10)))) for _ in range(100)) <= 4
