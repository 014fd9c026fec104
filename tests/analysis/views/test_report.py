import re
from unittest.mock import patch

import pytest

from otelvoice._model.record import METRICS
from otelvoice.analysis._results import report
from otelvoice.analysis._views.report import GROUPS_ON_A_PAGE, GROUPS_SHOWN
from otelvoice.analysis._views.wording import NAMES

from support.cli import write_lines
from support.stored import DATA

CALL = DATA / "livekit-seed1/spans.jsonl.gz"


def test_the_whole_report(cli, turns, budget):
    result = cli("report", turns, "--budget", budget("[p95]\ne2e_ms = 1000"))
    assert (
        result.out
        == """\
Callers wait 1,400 ms for an answer at the median (p50), and 1,900 ms at p95.
Over budget on 1 limit: wait to first audio (e2e_ms).
The slower half of turns spend on average 800 ms on the LLM.
Try the change to `llm_model` at the end of this report: it would save about
150 ms a turn.

Budget                    measured     limit
wait to first audio  p95  1,850 ms  1,000 ms  OVER by 850 ms

Time (ms)                     p50    p95    p99  share  name in budgets
whole wait                  1,400  1,900  1,900         wait_ms
  end-of-turn detection       500    500    500    34%  endpoint
  transcription               100    100    100     7%  asr_final
  retrieval                    50     50     50     3%  retrieve
  LLM time to first token     500  1,000  1,000    38%  llm_first_token
  sentence buffering + TTS    200    200    200    14%  first_audio_after_token
    sentence buffering         80     80     80         text_buffer
    TTS                       120    120    120         tts
  playback delay               50     50     50     3%  playback

Also measured (ms)        p50  p95  p99  turns  name in budgets
speech end to transcript  600  600  600     10  transcript_ms

The slowest turn waits 500 ms longer than a typical turn, spending 500 ms more
on the LLM.
The ids of the slowest turns are 10 (1,900 ms), 9 (1,800 ms), and 8 (1,700 ms).

Based on only 10 answered turns. Other calls may differ.
Left out 1 turn in which the caller went on speaking (superseded).
Left out 1 turn in which the agent spoke first (unprompted).
With 95% confidence, the true p50 is 1,100 to 1,800 ms.
With so few turns, p95 and p99 are simply the slowest turn.

What to change
The LLM takes 550 ms to its first token. With a smaller or nearer model that
took 400 ms, you would save about 150 ms; its answers may be worse.
"""
    )


def test_ordinary_times_within_budget_get_no_advice(cli, turns, budget):
    opening = cli("report", turns, "--budget", budget("[p95]\nwait_ms = 2000")).out.split("\n\n")[0]
    assert opening.splitlines()[1:] == [
        "Within budget.",
        "The largest part of the wait is LLM time to first token (38%).",
    ]


def test_callers_who_got_no_answer_are_in_the_first_sentence(cli):
    assert "1 of 9 turns got no answer" in cli("report", CALL).words.split(". ")[0]


def test_only_a_report_on_few_calls_says_that_others_may_differ(cli, forty_turns):
    assert "8 answered turns in 1 call. Other calls may differ." in cli("report", CALL).words
    assert "may differ" not in cli("report", forty_turns).words


def test_a_stage_that_takes_no_time_has_no_row(cli, tmp_path):
    stages = {"endpoint": 500, "retrieve": 0, "llm_first_token": 300, "unattributed": 0}
    out = cli(
        "report", write_lines(tmp_path / "t", [{"id": "a", "e2e_ms": 800, "stages": stages}])
    ).out
    assert re.findall(r"%  (\w+)$", out, re.MULTILINE) == ["endpoint", "llm_first_token"]


def test_a_bare_total_says_what_it_cannot_show(cli, tmp_path):
    words = cli("report", write_lines(tmp_path / "t", [{"id": "a", "e2e_ms": 800}])).words
    assert "do not show where the time goes" in words
    assert "Playback was not measured" in words


def test_incomplete_turns_are_not_called_unanswered(cli, tmp_path):
    path = write_lines(tmp_path / "t", [{"id": "a", "status": "incomplete"}])
    assert cli("report", path).out.startswith("The wait is unknown: no turn has the times")
    assert "could be timed" in cli.error("check", path, "--budget", "sub-second")


def test_every_metric_has_a_name_in_prose():
    assert set(METRICS) - NAMES.keys() == set()


@pytest.mark.parametrize(
    ("command", "most"),
    [
        (["report"], GROUPS_SHOWN),
        (["report", "--html", "page.html"], GROUPS_ON_A_PAGE),
        (["whatif", "--cut", "llm=100"], GROUPS_SHOWN),
    ],
)
def test_only_the_groups_that_are_shown_are_summarised(cli, tmp_path, monkeypatch, command, most):
    monkeypatch.chdir(tmp_path)
    rows = (f"{500 + number},300,u{number}\n" for number in range(3_000))
    (tmp_path / "turns.csv").write_text("e2e_ms,llm_ttft_ms,user\n" + "".join(rows))
    with patch.object(report, "_summarise", wraps=report._summarise) as summarise:
        shown = cli(*command, "turns.csv", "--by", "user").out
    assert summarise.call_count == 1 + most
    assert f"Not shown: {3_000 - GROUPS_SHOWN:,} smaller groups" in shown
    some = cli.json(
        *command, "turns.csv", "--by", "user", *(f"--where=user=u{n}" for n in range(60))
    )
    assert len(some["groups"]) == 60
