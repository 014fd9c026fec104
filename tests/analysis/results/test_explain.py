"""`otelvoice explain`, on traffic with a known change. benchmarks/explain.py has the rates."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from otelvoice._model.record import STAGES, STATUSES, Record
from otelvoice._support.encoding import encode_json
from otelvoice.analysis._results.explain import explain, series
from otelvoice.analysis._turns.table import TurnTable
from otelvoice.analysis._turns.traffic import Traffic
from otelvoice.analysis._views.explain import with_text

from support.app import plain_turn
from support.cli import write_lines
from support.traffic import HOUR_MS, START_MS, Scenario

KO = {"language": "ko"}
USUAL = Scenario()


def explained(records):
    return with_text(explain(Traffic.of(TurnTable.of(records))))


def slowed(records, ms, is_hit, stage="asr_final"):
    for record in records:
        if record.status == "answered" and is_hit(record):
            record.heard_ms += ms
            record.stages[stage] += ms
    return records


def test_the_time_the_callers_the_stage_and_the_release(cli, tmp_path):
    scenario = replace(USUAL, stage="llm_first_token", extra_ms=400, where=KO, new_release=1)
    path = write_lines(tmp_path / "turns.jsonl", [r.to_dict() for r in scenario.records(1)])
    found = cli.json("explain", path)
    assert (found["changed"], found["where"], found["stages"]) == (True, KO, ["llm_first_token"])
    assert found["since_unix_ms"] == pytest.approx(scenario.since_ms, abs=HOUR_MS / 6)
    assert found["change_ms"] == pytest.approx(400, abs=60)
    assert found["text"].endswith(
        f"UTC, callers with language=ko wait {found['change_ms']:.0f} ms longer. All of that is "
        "LLM time to first token. release went from 41 to 42 at that time."
    )
    assert cli("explain", path).words.startswith(found["text"])
    assert not cli.json("explain", path, "--where", "language=en")["changed"]


@pytest.mark.parametrize(
    "scenario",
    [
        replace(USUAL, turns=1_000, alike=0.8),
        replace(USUAL, turns=1_000, tail=0.02, labels={"a": 3, "b": 20}),
        replace(USUAL, turns=1_000, hours=24, drift=0.3, cold_start_ms=500),
    ],
)
def test_steady_traffic_seldom_raises_an_alarm(scenario):
    assert sum(explained(scenario.records(seed)).changed for seed in range(20)) <= 1


@pytest.mark.parametrize(
    ("changes", "kind", "where", "words"),
    [
        ({"extra_ms": 200}, "slower", {}, "UTC, callers wait 20"),
        ({"extra_ms": -80}, "faster", {}, "ms less"),
        ({"extra_ms": 200, "where": KO, "hours": 24, "drift": 0.3}, "slower", KO, "transcription"),
        ({"extra_ms": 200, "where": KO | {"tier": "t0"}}, "slower", KO | {"tier": "t0"}, " and "),
        ({"extra_ms": 300, "until": 0.7}, "slower", {}, "UTC, callers waited"),
        ({"unanswered_after": 0.4, "where": KO}, "unanswered", KO, "llm: TimeoutError"),
        ({"slow_language": 2.5, "share_after": 0.7}, "mix", KO, "the mix of callers changed"),
        ({"slow_language": 2.5, "share_after": 0.7, "extra_ms": 150}, "slower", {}, "transcr"),
        (
            {"extra_ms": 200, "where": {"release": "42"}, "new_release": 0.2},
            *("slower", {"release": "42"}, "release=42 went from 0% to"),
        ),
    ],
)
def test_each_kind_of_change(changes, kind, where, words):
    scenario = replace(USUAL, **changes)
    found = explained(scenario.records(2))
    assert (found.kind, found.where, words in found.text) == (kind, where, True)
    assert found.stages == ["asr_final"] * ("extra_ms" in changes)
    assert found.since_unix_ms == pytest.approx(
        scenario.since_ms, abs=scenario.hours * HOUR_MS / 20
    )
    assert found.is_over == ("until" in changes)


def test_several_groups_that_slowed_down_are_each_named():
    names = {"ko", "de", "es"}

    def is_hit(record):
        return record.time > USUAL.since_ms and record.attributes["language"] in names

    found = explained(slowed(USUAL.records(3), 300, is_hit))
    assert {change.where["language"] for change in (found, *found.others)} == names


def test_new_callers_who_wait_longer_are_a_change_of_mix():
    records = replace(USUAL, slow_language=3).records(4)
    found = explained(
        [r for r in records if r.time > USUAL.since_ms or r.attributes["language"] != "ko"]
    )
    assert (found.kind, found.where, found.stages, found.mix.share.before) == ("mix", KO, [], 0)


def test_a_daily_cycle_is_drift_but_a_long_climb_is_a_change():
    found = explained(replace(USUAL, hours=24, drift=0.3).records(5))
    assert (found.changed, "drifted slowly" in found.text) == (False, True)
    records = USUAL.records(5)
    for record in records:
        slowed([record], (record.time - START_MS) / HOUR_MS * 150, bool)
    found = explained(records)
    assert (found.kind, found.gradual, found.stages) == ("slower", True, ["asr_final"])


@pytest.mark.parametrize("call_of", [lambda n: None, lambda n: "one", lambda n: f"c{n % 40}"])
def test_turns_with_no_call_or_with_calls_that_span_the_change(call_of):
    records = replace(USUAL, turns=600, call_length=1, extra_ms=200).records(6)
    for number, record in enumerate(records):
        record.conversation_id = call_of(number)
    assert explained(records).since_unix_ms == pytest.approx(USUAL.since_ms, abs=HOUR_MS / 6)


def test_turns_with_no_time_of_day_and_no_stages():
    rng = np.random.default_rng(7)
    waits = rng.normal(900, 100, 400) + 300 * (np.arange(400) >= 250)
    found = explained([Record(id="q", e2e_ms=float(ms)) for ms in waits])
    assert (found.since_unix_ms, found.since_turn) == (None, pytest.approx(251, abs=3))
    assert found.text.startswith("From turn 25")


def test_a_stark_change_in_a_few_calls_of_spans(app, clock, cli, tmp_path):
    for number in range(16):
        ttft = 300 + number % 3 * 20 + 2_000 * (number >= 8)
        plain_turn(clock, number, ttft=ttft, conversation=f"call-{number // 2}")
    found = cli.json("explain", app.save(tmp_path / "spans.jsonl"))
    assert (found["stages"], found["since_turn"]) == (["llm_first_token"], 9)
    assert found["change_ms"] == pytest.approx(2_000, abs=20)


def test_little_or_nothing_is_not_called_steady():
    assert explained(USUAL.records(8)[:10]).text.startswith("Too few calls")
    dead = replace(USUAL, turns=300, unanswered=1).records(8)
    assert explained(dead).text.startswith("No turn was answered")


def test_of_very_many_turns_the_latest_and_the_rare_are_kept(monkeypatch):
    monkeypatch.setattr(series, "MOST_TURNS", 2_000)
    records = replace(USUAL, turns=20_000, labels={}).records(9)
    for record in records:
        record.attributes["plan"] = "rare" if record.conversation_id.endswith("00") else "usual"
    slowed(records, 500, lambda r: r.time > USUAL.since_ms and r.attributes["plan"] == "rare")
    found = explained(records)
    assert (found.where, found.turns_searched < 4_000) == ({"plan": "rare"}, True)


@settings(max_examples=60)
@given(
    st.lists(
        st.tuples(
            st.sampled_from(STATUSES[:2] * 3 + STATUSES),
            st.sampled_from([None, 1, 900, 3e6]),
            st.sampled_from([None, "a", "b"]),
            st.integers(1, 12),
        ),
        max_size=30,
    )
)
def test_any_runs_of_turns_get_an_answer_with_real_numbers(runs):
    records = [
        Record(
            conversation_id=f"{run}-{number // 2}",
            status=status,
            heard_ms=ms,
            stages=dict.fromkeys(STAGES) | {"endpoint": ms},
            start_unix_ms=START_MS + run * 1_000,
            attributes={"label": label} if label else {},
        )
        for run, (status, ms, label, count) in enumerate(runs)
        for number in range(count)
    ]
    with np.errstate(all="raise", under="ignore"):
        found = explained(records)
    assert (bool(found.text), "nan" in found.text, b"NaN" in encode_json(found)) == (
        True,
        False,
        False,
    )


def test_a_slow_tool_is_not_left_to_pass_for_the_llm():
    scenario = replace(USUAL, stage="llm_first_token", extra_ms=600, where=KO)
    records = scenario.records(2)
    for record in (record for record in records if record.status == "answered"):
        is_slow = record.time >= scenario.since_ms and record.attributes["language"] == "ko"
        tool_ms = 50 + 600 * is_slow
        record.path = {"tool": tool_ms, "llm": record.stages["llm_first_token"] - tool_ms}
    found = explained(records)
    assert found.stages == ["llm_first_token"]
    assert found.path_ms["tool"].after == pytest.approx(650, abs=20)
    assert "the time for tool calls went from 50 to 6" in found.text


def test_the_labels_that_live_tracing_adds_do_not_crowd_out_the_apps_own():
    records = replace(USUAL, extra_ms=200, where=KO).records(3)
    for record in records[1:]:  # a greeting lacks some, and two agents differ in others
        record.attributes |= {f"setting.same{n}": 1 for n in range(8)}
        record.attributes |= {f"setting.other{n}": record.attributes["tier"] for n in range(8)}
        record.attributes |= dict.fromkeys(("asr_model", "llm_model", "tts_model"), "one")
    assert explained(records).where == KO


def test_a_small_late_step_does_not_hide_a_large_earlier_one():
    scenario = replace(USUAL, turns=600, stage="llm_first_token", extra_ms=400, at=0.5)
    records = scenario.records(4)
    for record in (record for record in records if record.status == "answered"):
        record.stages["retrieve"] = 0
    found = explained(slowed(records, 50, lambda r: r.time > records[-90].time, "retrieve"))
    assert (found.stages[0], found.change_ms) == ("llm_first_token", pytest.approx(400, abs=80))
    assert ["retrieve"] in [other.stages for other in found.others]
