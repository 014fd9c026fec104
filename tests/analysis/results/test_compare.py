import json

import numpy as np
import pytest
from msgspec.structs import replace

from otelvoice._model.record import Record

from support.cli import write_lines
from support.simulated import as_rows, compare, simulate


@pytest.fixture
def rng():
    return np.random.default_rng(3)


@pytest.mark.parametrize(("calls", "turns", "spread"), [(60, 1, 0), (10, 6, 200)])
def test_no_change_seldom_gives_a_verdict(rng, calls, turns, spread):
    sides = (simulate(rng, calls, turns, call_spread=spread) for _ in range(400))
    assert sum(compare(a, next(sides)).verdict != "unclear" for a in sides) <= 0.05 * 200


def test_a_slower_stage_is_found_and_named_first(rng):
    results = [compare(simulate(rng, 100), simulate(rng, 100, extra=100)) for _ in range(50)]
    assert sum((r.verdict, r.changed[:1]) == ("slower", ["llm_first_token"]) for r in results) >= 45
    intervals = [result.metrics["e2e_ms"]["p50"].interval for result in results]
    assert sum(low <= 100 <= high for low, high in intervals) >= 45


@pytest.mark.parametrize("typical", [0, -150])
def test_a_slower_tail_is_slower_whatever_the_median_does(rng, typical):
    extra = np.where(np.arange(400) % 12 == 0, 1500, typical - 17)
    result = compare(simulate(rng, 400), simulate(rng, 400, extra=extra))
    assert result.verdict == "slower"
    assert result.reason.startswith("the slowest turns take longer")
    assert result.changed == ["llm_first_token"]


@pytest.mark.parametrize(
    ("status", "lost", "verdict"),
    [
        ("superseded", 30, "faster"),
        ("no_reply", 1, "unclear"),
        ("incomplete", 30, "unclear"),
        ("no_reply", 30, "slower"),
    ],
)
def test_losing_turns_is_never_faster(rng, status, lost, verdict):
    b = simulate(rng, 100, extra=-200) + [Record(status=status) for _ in range(lost)]
    assert compare(simulate(rng, 100), b).verdict == verdict


def test_pairing_finds_what_the_spread_between_queries_hides(rng):
    a = simulate(rng, 100)
    b = [replace(record, e2e_ms=record.e2e_ms + rng.normal(20, 5)) for record in a[::-1]]
    paired = compare(a, b, ["id"])
    assert (compare(a, b).verdict, paired.verdict, paired.pairs) == ("unclear", "slower", 100)
    low, high = paired.metrics["e2e_ms"]["p50"].interval
    assert 5 < low < 20 < high < 35


def test_calls_that_all_put_the_same_questions_are_paired_call_by_call(rng):
    def run(extra):
        turns = simulate(rng, 8, 3)
        return [
            replace(turn, id=f"q{n % 3}", e2e_ms=500 * (1 + n % 3) + extra + rng.normal(0, 10))
            for n, turn in enumerate(turns)
        ]

    slower = compare(run(0), run(40), ["id"])
    assert (slower.verdict, slower.pairs) == ("slower", 24)
    assert sum(compare(run(0), run(0), ["id"]).verdict != "unclear" for _ in range(40)) <= 3


@pytest.mark.parametrize("pair_by", [[], ["id"]])
def test_one_call_a_side_proves_nothing(rng, pair_by):
    result = compare(simulate(rng, 1, 200), simulate(rng, 1, 200, extra=100), pair_by)
    assert (result.verdict, "too few calls" in result.reason) == ("unclear", True)
    assert result.more_calls >= 4


def test_the_turns_that_unclear_asks_for_do_settle_it(rng):
    results = [compare(simulate(rng, 30), simulate(rng, 30, extra=50)) for _ in range(30)]
    needed = 30 + int(np.median([r.more_turns for r in results if r.verdict == "unclear"]))
    again = [compare(simulate(rng, needed), simulate(rng, needed, extra=50)) for _ in range(20)]
    assert sum(result.verdict == "slower" for result in again) >= 12
    assert needed < 400


def test_playback_on_one_side_only_is_no_slowdown(rng):
    a = simulate(rng, 100)
    result = compare(a, [replace(record, heard_ms=record.e2e_ms + 300) for record in a])
    assert (result.total, result.verdict) == ("e2e_ms", "unclear")


def test_the_command(rng, tmp_path, cli):
    a = write_lines(tmp_path / "a", as_rows(simulate(rng, 100)))
    b = write_lines(tmp_path / "b", as_rows(simulate(rng, 100, extra=200, stage="endpoint")))
    slower, faster, same = (
        cli("compare", a, b, "--json"),
        cli("compare", b, a),
        cli("compare", a, a),
    )
    assert (slower.code, faster.code, same.code) == (1, 0, 0)
    assert (json.loads(slower.out)["verdict"], json.loads(slower.out)["changed"]) == (
        "slower",
        ["endpoint"],
    )
    assert slower == cli("compare", a, b, "--json")
    assert faster.out.startswith("B is faster than A")
    assert "more calls on each side" in same.words
    assert "have the same city" in cli.error("compare", a, b, "--pair-by", "city")
    silence = write_lines(tmp_path / "c", [{"id": "a", "status": "no_reply"}])
    assert "no turn in B was answered" in cli.error("compare", a, silence)


def test_a_callers_waits_are_not_taken_for_those_inside_the_app(rng, tmp_path, cli):
    inside = as_rows(simulate(rng, 10))
    called = [row | {"attributes": {"source": "call"}} for row in inside]
    a, b = write_lines(tmp_path / "a", inside), write_lines(tmp_path / "b", called)
    assert "`otelvoice call` heard" in cli("compare", a, b).words
    assert "`otelvoice call` heard" not in cli("compare", b, b).words
