import json
import pickle

import pytest

from otelvoice import analysis

from support.stored import DATA

CALL = DATA / "livekit-seed1/spans.jsonl.gz"


def test_the_python_api_says_what_the_commands_say(cli, forty_turns):
    assert analysis.records(forty_turns) == cli.records(forty_turns)
    assert analysis.report(analysis.records(forty_turns), by="service") == cli.report(
        forty_turns, "--by", "service"
    )
    assert (
        analysis.check(forty_turns, "sub-second", where={"id": "q7"})["limits"][0]["over_ms"]
        == 1200
    )
    assert analysis.compare(forty_turns, [forty_turns])["verdict"] == "unclear"
    assert analysis.whatif(forty_turns, cut={"llm": 100})["metrics"]["heard_ms"]["p50"] == 1100
    with pytest.raises(analysis.UserError, match="no turns"):
        analysis.report([])


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_records_go_straight_into_a_data_frame(library):
    frames = pytest.importorskip(library)
    records = analysis.records(CALL)
    assert frames.DataFrame(records)["heard_ms"].max() == pytest.approx(1886, abs=1)
    records[1]["attributes"]["release"], records[2]["attributes"]["release"] = 3, "beta"
    frame = frames.DataFrame(analysis.table(records))
    assert (len(frame), round(frame["path.tool"].sum())) == (10, 427)


@pytest.mark.parametrize("make", [analysis.table, analysis.records])
@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_a_filtered_frame_goes_back_in(library, make):
    frame = pytest.importorskip(library).DataFrame(make(CALL))
    is_answered = frame["status"] == "answered"
    some = frame[is_answered] if library == "pandas" else frame.filter(is_answered)
    expected = analysis.report(analysis.records(CALL, where={"status": "answered"}))
    assert analysis.report(some) == expected
    assert analysis.records(frame) == analysis.records(CALL)
    assert analysis.check(some, {"p50": {"wait_ms": 1000}})["limits"][0]["over_ms"] > 70
    assert analysis.compare(some, frame)["metrics"]["heard_ms"]["p50"]["change"] == 0


def test_a_turn_keeps_its_number_when_others_are_filtered_out(tmp_path):
    whole, some = analysis.table(CALL), analysis.table(CALL, where={"status": "no_reply"})
    assert whole["turn_number"] == list(range(1, 11))
    assert some["turn_number"] == [whole["status"].index("no_reply") + 1]
    assert whole["wait_ms"] == whole["heard_ms"]
    assert analysis.report(whole) == analysis.report(analysis.records(CALL))
    pytest.importorskip("pandas").DataFrame(whole).to_csv(tmp_path / "t.csv", index=False)
    assert (
        not {"wait_ms", "turn_number"}
        & analysis.records(tmp_path / "t.csv")[1]["attributes"].keys()
    )


def test_a_frame_of_waits_alone_is_enough():
    waits = {"conversation_id": ["a", "a", "b"], "wait_ms": [900, 1100, 1500]}
    assert analysis.report(waits)["metrics"]["wait_ms"]["p50"] == 1100


def test_a_wrong_budget_says_what_is_wrong():
    with pytest.raises(analysis.UserError, match="under a percentile"):
        analysis.check(CALL, {"wait_ms": 1000})


def test_results_show_as_html_and_stay_plain_data():
    records = analysis.records(CALL)
    records[1]["attributes"]["team"] = "<script>"
    report = analysis.report(records, by="team")
    assert "Callers wait 1,077 ms" in report._repr_html_()
    assert "&lt;script&gt;" in report._repr_html_()
    assert "Over budget" in analysis.check(CALL, "sub-second")._repr_html_()
    assert "unclear" in analysis.compare(CALL, CALL)._repr_html_()
    assert json.loads(json.dumps(report)) == pickle.loads(pickle.dumps(report)) == report


def test_a_program_that_asks_advice_for_its_first_keys_still_gets_them():
    report = analysis.report(CALL, budget={"p50": {"endpoint": 100}})
    assert (report["advice"]["stage"], report["advice"].get("kind")) == ("endpoint", "endpoint")
