"""The page's status, at a time that the test sets."""

from dataclasses import replace

import pytest

from otelvoice._model.record import Record
from otelvoice._server.dashboard.health import health
from otelvoice._server.dashboard.source import Intake
from otelvoice.analysis._results.budget import Budget, Limit
from otelvoice.analysis._turns.table import TurnTable

from support.traffic import HOUR_MS, START_MS, Scenario

NOW = START_MS + HOUR_MS
BUDGET = Budget([Limit("wait_ms", 95, 2_000)])


class Held:
    def __init__(self, records, intake):
        self.intake = lambda: intake
        self._turns = TurnTable.of(sorted(records, key=lambda record: record.time))

    def latest(self, selection, most):
        return selection.matching(self._turns).take(slice(-most, None))


def turns(count, since_s, until_s, **fields):
    """Evenly, between these times from now. A call has three."""
    return [
        Record(
            conversation_id=f"{since_s}-{number // 3}",
            speech_end_unix_ms=NOW + 1000 * (since_s + (until_s - since_s) * number / count),
            **{"heard_ms": 850} | fields,
        )
        for number in range(count)
    ]


def judged(records, budget=BUDGET, **intake):
    found = health(Held(records, Intake(**intake)), budget, NOW)
    return found.status, found.title, " ".join(problem.text for problem in found.problems)


USUAL = turns(600, -1_260, -60)
SILENT = {"status": "no_reply", "heard_ms": None, "what_failed": "llm: 503"}


@pytest.mark.parametrize(
    ("records", "intake", "status", "title", "words"),
    [
        (USUAL + turns(30, -60, 0), {}, "good", "Calls are being answered, within budget", ""),
        ([], {}, "warn", "No turns yet", "No span has come."),
        ([], {"last_received": NOW / 1000}, "warn", "No turns yet", "--map"),
        (USUAL + turns(5, -60, 0, **SILENT), {}, "bad", "No turn is being answered", "“llm: 503”"),
        (turns(2, -9, 0, **SILENT), {}, "bad", "No turn is being answered", "2 of the latest 2"),
        (
            USUAL + turns(30, -60, -2, **SILENT) + turns(30, -59, 0),
            *({}, "bad", "Callers are getting no answer", "30 of the latest"),
        ),
        (
            USUAL + turns(30, -60, 0, what_failed="tts: 429"),
            {},
            "bad",
            "Errors are rising",
            "0% before",
        ),
        (turns(900, -1_800, 0, status="incomplete"), {}, "bad", "Waits cannot be measured", ""),
        (turns(600, -1_500, -300), {}, "bad", "No turn for 5 min 1 s", "usual gap is 2 s"),
        (
            turns(600, -1_500, -300),
            {"last_received": NOW / 1000},
            "bad",
            "No turn for 5 min 1 s",
            "slow clock",
        ),
        (turns(600, -1_500, -300), {"is_import": True}, "warn", "Not live", "imported"),
        (turns(30, -9_000, -300), {}, "good", "Calls are being answered, within budget", ""),
        (turns(30, -60, 0), {"stalled_s": 20}, "bad", "The indexer is stuck", "20 s"),
        (turns(30, -60, 0), {"fault": "cannot store"}, "bad", "Spans cannot be stored", ""),
        (turns(30, -60, 0), {"troubles": [("x", 2)]}, "warn", "A sender has a problem", "x (2)"),
    ],
)
def test_each_status(records, intake, status, title, words):
    found = judged(records, **intake)
    assert (*found[:2], words in found[2]) == (status, title, True), found


def test_a_clock_that_is_ahead_hides_no_breach():
    breach = USUAL + turns(60, -60, 0, heard_ms=2_850)
    for records in (breach, breach + turns(10, 3_600, 3_610, attributes={"service": "b"})):
        status, title, text = judged(records)
        assert (status, title) == ("bad", "Over budget")
        assert "In the latest 60 answered turns, whole wait is 2,850 ms at p95" in text
    assert "10 turns from b are dated up to 1 h in the future" in text
    assert judged(turns(30, -60, 0) + turns(30, 3_600, 3_660, **SILENT))[0] == "bad"


def test_a_clock_that_is_behind_hides_no_silence():
    late = [*turns(1, -NOW / 1000 + 9, 0), *turns(1, -4e7, 0), *turns(3, -7_200, -7_190)]
    assert judged(late + turns(100, -600, -300))[:2] == ("bad", "No turn for 5 min 2 s")


def test_red_ends_when_the_fault_does():
    status, title, _ = judged(USUAL + turns(60, -180, -120, **SILENT) + turns(30, -60, 0))
    assert (status, title) == ("warn", "Some callers got no answer")


def test_a_line_that_is_quiet_every_night_is_not_red():
    day = 86_400
    today = turns(600, -9_000, -7_200)
    assert judged(turns(600, -day - 9_000, -day - 7_000) + today)[0] == "warn"
    assert judged(turns(600, -day - 9_000, -day + 600) + today)[0] == "bad"


def test_ordinary_traffic_is_seldom_red():
    scenario = replace(Scenario(turns=600, hours=0.5), start_ms=NOW - HOUR_MS / 2, unanswered=0.02)
    assert [judged(scenario.records(seed))[0] for seed in range(40)].count("bad") == 0
