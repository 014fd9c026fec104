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
