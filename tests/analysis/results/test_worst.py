from contextlib import suppress

import otelvoice

from support.app import plain_turn
from support.stored import DATA


def unanswered(clock, id, ms, *, gives_up):
    with suppress(TimeoutError), otelvoice.turn(id) as turn:
        turn.endpoint(silence_ms=500)
        with turn.stage("llm", model="big"):
            clock.sleep(ms - 500)
            if gives_up:
                turn.mark("gave_up")
            raise TimeoutError(f"nothing in {ms} ms")


def test_dead_air_ranks_by_the_callers_wait_and_has_its_error(app, clock, cli, tmp_path):
    for id, ttft in (("quick", 100), ("slow", 4_100)):
        plain_turn(clock, id, ttft=ttft)
    unanswered(clock, "long", 9_000, gives_up=True)
    unanswered(clock, "short", 3_000, gives_up=True)
    unanswered(clock, "open", 700, gives_up=False)
    path = app.save(tmp_path / "spans.jsonl")
    worst = cli.report(path)["tail"]["worst"]
    assert [(turn["id"], turn["wait_ms"], turn["at_least"]) for turn in worst] == [
        ("long", 9_000, False),
        ("open", 700, True),
        ("slow", 5_000, False),
        ("short", 3_000, False),
        ("quick", 1_000, False),
    ]
    assert (
        "long (no answer in 9,000 ms; llm: TimeoutError: nothing in 9000 ms), "
        "open (no answer in 700 ms or more; llm: TimeoutError: nothing in 700 ms), and slow"
    ) in cli("report", path).words


def test_a_frameworks_error_is_in_its_record(cli):
    records = cli.records(DATA / "livekit-seed1/spans.jsonl.gz")
    failed = [(r["status"], r["what_failed"][:4]) for r in records if r["what_failed"]]
    assert failed == [("no_reply", "tts:")]
