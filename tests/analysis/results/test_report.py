import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from otelvoice.analysis._turns.statistics import Sample
from otelvoice.analysis._views.terminal import Style

from support.app import plain_turn
from support.cli import write_lines


@pytest.fixture
def turns(app, clock, tmp_path):
    """Ten answered turns that wait 1,000 to 1,900 ms, and two that are left out."""
    rows = [
        plain_turn(clock, n, ttft=100 * n, model="big" if n > 6 else "small").record()
        for n in range(1, 11)
    ]
    rows += [{"id": "hello", "status": "unprompted"}, {"id": "um", "status": "superseded"}]
    return write_lines(tmp_path / "turns.jsonl", rows)


@pytest.fixture
def budget(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "budget.toml").write_bytes(text.encode(encoding))
        return tmp_path / "budget.toml"

    return write


@given(st.lists(st.floats(0, 1e6), min_size=1, max_size=300), st.integers(1, 100))
def test_a_percentile_is_the_least_value_with_that_share_at_or_below_it(values, percent):
    enough = (
        v for v in values if 100 * sum(other <= v for other in values) >= percent * len(values)
    )
    assert Sample(values, range(len(values))).percentile(percent) == min(enough)


def test_the_interval_of_independent_turns_is_the_textbooks():
    sample = Sample(range(1, 101), range(100))
    assert (sample.interval(50), sample.interval(99)[1]) == ((40, 61), None)


@pytest.mark.parametrize("call_spread", [0, 1, 2])
def test_intervals_hold_the_truth_when_turns_of_a_call_are_alike(call_spread):
    rng, calls, runs = np.random.default_rng(1), np.repeat(np.arange(30), 10), 500
    held = {50: 0, 95: 0}
    for _ in range(runs):
        values = rng.normal(0, call_spread, 30)[calls] + rng.normal(size=300)
        for percent, z in ((50, 0), (95, 1.644854)):
            low, high = Sample(values, calls).interval(percent)
            truth = z * np.hypot(call_spread, 1)
            held[percent] += (low is None or low <= truth) and (high is None or truth <= high)
    assert min(held.values()) >= 0.92 * runs


def test_json(cli, turns):
    report = cli.report(turns)
    counts = {"total": 12, "answered": 10, "superseded": 1, "unprompted": 1}
    assert report["turns"] == counts | {"no_reply": 0, "incomplete": 0}
    assert report["metrics"]["heard_ms"] == {
        "n": 10,
        "estimated": 0,
        "mean": 1450,
        "p50": 1400,
        "p95": 1900,
        "p99": 1900,
        "max": 1900,
        "p50_interval": [1100, 1800],
        "p95_interval": [1700, None],
        "p99_interval": [1800, None],
    }
    assert (report["metrics"]["tool_ms"]["n"], report["metrics"]["tool_ms"]["p50"]) == (0, None)
    assert report["shares"]["endpoint"] == pytest.approx(500 / 1450, abs=1e-4)
    assert sum(report["shares"].values()) == pytest.approx(1, abs=1e-3)


def test_by_and_where(cli, turns):
    groups = cli.report(turns, "--by", "model")["groups"]
    found = [
        (g["by"]["model"], g["turns"]["total"], g["metrics"]["wait_ms"]["p50"]) for g in groups
    ]
    assert found == [("small", 6, 1200), ("big", 4, 1700), (None, 2, None)]
    picked = cli.records(turns, "--where", "model=big", "--where", "id=7", "--where", "id=2")
    assert [record["id"] for record in picked] == ["7"]
    assert "try id, model, service, status" in cli.error("report", turns, "--by", "modle")
    assert "model is big, small" in cli.error("report", turns, "--where", "model=huge")
    assert "KEY=VALUE" in cli.error("records", turns, "--where", "model")


def test_the_terminal_report_fits_a_screen_and_is_plain_when_piped(cli, turns, budget):
    result = cli("report", turns, "--budget", budget("[p95]\ne2e_ms = 1000"))
    lines = [" ".join(line.split()) for line in result.out.splitlines()]
    assert result.code == 0
    assert result.out.isascii()
    assert "\x1b" not in result.out
    assert max(map(len, result.out.splitlines())) <= 80
    assert len(lines) <= 32
    assert {
        "Wait p50 1,400 ms p95 1,900 ms p99 1,900 ms",
        "llm_first_token 10 500 1,000 1,000 38% ########",
        "e2e_ms p95 10 1,850 ms 1,000 ms OVER by 850 ms",
        "12 turns: 10 answered, 2 left out",
        "1 unprompted: the agent spoke first",
    } <= set(lines)


def test_colour_only_on_a_terminal_that_wants_it(monkeypatch):
    terminal = io.TextIOWrapper(io.BytesIO(), encoding="utf-8")
    terminal.isatty = lambda: True
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    assert Style.of(terminal).paint("ok", "good") == "\x1b[32mok\x1b[0m"
    monkeypatch.setenv("NO_COLOR", "1")
    assert Style.of(terminal).paint("ok", "good") == "ok"


def test_a_label_cannot_redraw_the_terminal(cli, tmp_path):
    path = write_lines(tmp_path / "t", [{"id": "a", "e2e_ms": 1, "city": "\x1b[2J\nok"}])
    assert r"\x1b[2J\nok" in cli("report", path, "--by", "city").out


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
