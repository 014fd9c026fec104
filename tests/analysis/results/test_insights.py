"""What the report says beyond percentiles, and the forms in which it is handed on."""

import csv
import io
from xml.etree import ElementTree

import numpy as np
import pytest

from otelvoice import analysis
from otelvoice.analysis._results.insights import find_patterns
from otelvoice.analysis._turns.table import TurnTable

from support.app import plain_turn
from support.cli import write_lines
from support.simulated import simulate
from support.stored import DATA

CALL = DATA / "livekit-seed1/spans.jsonl.gz"


@pytest.fixture
def turns(app, clock, tmp_path):
    """Forty turns, four seconds or more apart, of which two have a slow LLM."""
    for number in range(40):
        plain_turn(clock, f"q{number}", ttft={7: 1300, 30: 2300}.get(number, 300))
    return app.save(tmp_path / "spans.jsonl")


def test_what_the_slowest_turns_spent_their_extra_time_on(cli, turns):
    tail = cli.report(turns)["tail"]
    assert (tail["n"], tail["extra_ms"]) == (2, 1500)
    assert {kind: ms for kind, ms in tail["extra_by_kind_ms"].items() if ms} == {"llm": 1500}
    assert [(turn["id"], turn["mostly"]) for turn in tail["worst"][:2]] == [
        ("q30", "llm"),
        ("q7", "llm"),
    ]
    assert "Worst turns: q30 3,200, q7 2,200" in cli("report", turns).out


def test_the_four_segments(cli, turns):
    segments = cli.report(turns)["segments"]
    assert [metric["p50"] for metric in segments.values()] == [600, 50, 300, 250]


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


def test_levers_are_for_the_stage_most_over_budget(cli, turns, tmp_path):
    (tmp_path / "b.toml").write_text(
        "[p50]\ne2e_ms = 100\nendpoint = 490\nfirst_audio_after_token = 50"
    )
    advice = cli.report(turns, "--budget", tmp_path / "b.toml")["advice"]
    assert (advice["stage"], advice["kind"]) == ("first_audio_after_token", "tts")
    assert advice["evidence_ms"] == {"tts": 120, "text_buffer": 80}


def test_since_and_until(cli, turns):
    times = [record["speech_end_unix_ms"] for record in cli.records(turns)]
    picked = cli.records(turns, "--since", int(times[2]), "--until", "2027-01-15T09:00:15+01:00")
    assert [record["id"] for record in picked] == ["q2", "q3", "q4"]
    assert "these are from 2027-01-15 07:59:59" in cli.error(
        "report", turns, "--until", "2020-01-01"
    )
    assert "is not a time" in cli.error("report", turns, "--since", "monday")


def test_a_preset_skips_and_lists_work_that_the_app_does_not_do(cli, turns, tmp_path):
    result = cli(
        "check", turns, "--budget", "call-centre", "--junit", tmp_path / "j.xml", "--markdown"
    )
    assert result.code == 1
    assert "| endpoint | p95 | 40 | 500 ms | 200 ms | OVER by 300 ms |" in result.out
    assert "| tool_ms | p95 | 0 | - | 400 ms | skipped: not measured |" in result.out
    suite = ElementTree.parse(tmp_path / "j.xml").find("testsuite")
    assert [suite.get(key) for key in ("tests", "failures", "skipped")] == ["10", "1", "1"]
    assert suite.find("testcase[failure]").get("name") == "endpoint p95"
    assert cli("check", turns, "--budget", "sub-second").code == 1
    assert "did you mean sub-second?" in cli.error("check", turns, "--budget", "subsecond")


@pytest.mark.parametrize(("count", "ms", "code"), [(58, 500, 3), (59, 500, 0), (5, 1500, 1)])
def test_confidence(cli, tmp_path, count, ms, code):
    """0.95 ** 59 is the first power under 0.05."""
    path = write_lines(tmp_path / "t", [{"id": "a", "e2e_ms": ms}] * count)
    assert cli("check", path, "--budget", "sub-second", "--confidence", 0.95).code == code
    assert "between 0.5 and 1" in cli.error(
        "check", path, "--budget", "sub-second", "--confidence", 95
    )


def test_with_few_calls_the_report_warns(cli, turns):
    assert "Few calls (1)" in cli("report", CALL).out
    assert "Few calls" not in cli("report", turns).out


def test_csv_keeps_text_from_becoming_formulas_and_reads_back(cli, tmp_path):
    records = cli.records(CALL)
    for record, text in zip(records, ("=1+1", "-x", "@a", "'q", 'a,"b"\nc', "한"), strict=False):
        record["text"] = record["attributes"]["city"] = text
    out = cli("records", write_lines(tmp_path / "t", records), "--csv").out
    rows = list(csv.DictReader(io.StringIO(out.removeprefix("\ufeff"), newline="")))
    assert [row["text"] for row in rows[:3]] == ["'=1+1", "'-x", "'@a"]
    assert float(rows[1]["asr_ms"]) == records[1]["asr_ms"] < 0
    (tmp_path / "t.csv").write_bytes(out.encode())
    assert cli.records(tmp_path / "t.csv") == records


def test_the_python_api_says_what_the_commands_say(cli, turns):
    assert analysis.records(turns) == cli.records(turns)
    assert analysis.report(analysis.records(turns), by="service") == cli.report(
        turns, "--by", "service"
    )
    assert analysis.check(turns, "sub-second", where={"id": "q7"})["limits"][0]["over_ms"] == 1200
    assert analysis.compare(turns, [turns])["verdict"] == "unclear"
    assert analysis.whatif(turns, cut={"llm": 100})["metrics"]["heard_ms"]["p50"] == 1100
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
