from xml.etree import ElementTree

import pytest

from support.cli import write_lines


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("[p50]\nllm_first_token = 500\n[p95]\nheard_ms = 1900", 0),
        ("[p50]\nllm_first_token = 499.99", 1),
        ("[p99.9]\nwait_ms = 1899", 1),
        ("[p10]\nwait_ms = 1000\n[max]\nendpoint = 500", 0),
    ],
)
def test_check(cli, turns, budget, text, code):
    assert cli("check", turns, "--budget", budget(text)).code == code


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_budget_as_people_save_it(cli, turns, budget, encoding):
    path = budget("# café\r\n\r\n[P95]\r\nE2E_MS = 1_000\r\n", encoding)
    assert cli.report(turns, "--budget", path)["budget"]["limits"][0]["over_ms"] == 850


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[p50]\nllm_frist_token = 400", "did you mean llm_first_token?"),
        ("[p50]\ntool_ms = 400", "tool_ms, which these turns never measured"),
        ("", "sets no limit"),
        ("[p95]", "sets no limit"),
        ("e2e_ms = 1000", "under a percentile"),
        ("[median]\ne2e_ms = 1", "not a percentile"),
        ("[p150]\ne2e_ms = 1", "not a percentile"),
        ('[p50]\ne2e_ms = "1s"', "number of milliseconds"),
        ("[p50]\ne2e_ms = nan", "number of milliseconds"),
        ("[p50]\ne2e_ms = true", "number of milliseconds"),
        ("[p50]\nmax_no_reply_rate = 0.1", "at the top"),
        ("max_no_reply_rate = 5", "from 0 to 1"),
        ("max_noreply_rate = 0.1", "did you mean max_no_reply_rate?"),
        ("[p50", "not valid TOML"),
    ],
)
@pytest.mark.parametrize("command", ["check", "report"])
def test_a_wrong_budget_is_an_error_and_never_a_pass(cli, turns, budget, command, text, message):
    assert message in cli.error(command, turns, "--budget", budget(text))


@pytest.mark.parametrize("status", ["no_reply", "incomplete"])
def test_losing_turns_cannot_meet_a_budget(cli, tmp_path, budget, status):
    rows = [{"id": "a", "e2e_ms": 500}] * 3 + [{"id": "b", "status": status}]
    path, limit = write_lines(tmp_path / "t", rows), "[p95]\ne2e_ms = 1000"
    assert cli("check", path, "--budget", budget(limit)).code == 1
    assert cli("check", path, "--budget", budget(f"max_{status}_rate = 0.25\n{limit}")).code == 0


def test_no_answered_turn_is_never_fine(cli, tmp_path, budget):
    limit = budget("[p95]\ne2e_ms = 1000")
    greetings = write_lines(tmp_path / "a", [{"id": "a", "status": "unprompted"}])
    assert "no turn was answered" in cli.error("check", greetings, "--budget", limit)
    assert "The wait is unknown" in cli("report", greetings).out
    silence = write_lines(tmp_path / "b", [{"id": "a", "status": "no_reply"}])
    assert cli("check", silence, "--budget", limit).code == 1


def test_a_verdict_that_rests_on_estimates_says_so(cli, tmp_path, budget):
    path = write_lines(tmp_path / "t", [{"id": "a", "heard_ms": 900, "inferred": ["heard_ms"]}])
    result = cli("check", path, "--budget", budget("[p95]\nwait_ms = 1000"))
    assert "Within budget (this rests on estimates)" in result.out


def test_a_wrong_argument_is_one_line(cli, turns):
    assert "--budget" in cli.error("check", turns)


def test_a_preset_skips_and_lists_work_that_the_app_does_not_do(cli, forty_turns, tmp_path):
    result = cli(
        "check", forty_turns, "--budget", "call-centre", "--junit", tmp_path / "j.xml", "--markdown"
    )
    assert result.code == 1
    assert "| end-of-turn detection | p95 | 500 ms | 200 ms | **OVER by 300 ms** |" in result.out
    assert "| tool calls | p95 | no data | 400 ms | skipped |" in result.out
    suite = ElementTree.parse(tmp_path / "j.xml").find("testsuite")
    assert [suite.get(key) for key in ("tests", "failures", "skipped")] == ["10", "1", "1"]
    assert suite.find("testcase[failure]").get("name") == "endpoint p95"
    assert cli("check", forty_turns, "--budget", "sub-second").code == 1
    assert "did you mean sub-second?" in cli.error("check", forty_turns, "--budget", "subsecond")


@pytest.mark.parametrize(("count", "ms", "code"), [(58, 500, 3), (59, 500, 0), (5, 1500, 1)])
def test_confidence(cli, tmp_path, count, ms, code):
    """0.95 ** 59 is the first power under 0.05."""
    path = write_lines(tmp_path / "t", [{"id": "a", "e2e_ms": ms}] * count)
    assert cli("check", path, "--budget", "sub-second", "--confidence", 0.95).code == code
    assert "between 0.5 and 1" in cli.error(
        "check", path, "--budget", "sub-second", "--confidence", 95
    )
