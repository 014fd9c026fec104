"""From API calls at known times, through spans, to the record."""

import random

import pytest
from hypothesis import HealthCheck, given, settings

import otelvoice
from otelvoice.analysis._sources.tables.records import parse_record

from support import random_turns
from support.app import EPOCH_MS, plain_turn, records_of, work


def stages(record):
    return list(record["stages"].values())


def test_plain_turn_has_every_field(app, clock):
    turn = plain_turn(clock, "q01", conversation="call-7", language="en")
    ids = app.span("voice.turn").context
    assert app.record() == turn.record()
    assert app.record() == {
        "format": 1,
        "id": "q01",
        "conversation_id": "call-7",
        "trace_id": f"{ids.trace_id:032x}",
        "span_id": f"{ids.span_id:016x}",
        "position": 0,
        "status": "answered",
        "problems": [],
        "start_unix_ms": EPOCH_MS,
        "speech_end_unix_ms": EPOCH_MS - 500,
        "end_unix_ms": EPOCH_MS + 700,
        "what_failed": None,
        "at": {
            "endpoint": 500,
            "transcript": 600,
            "retrieved": 650,
            "first_token": 950,
            "first_audio": 1150,
            "playback_start": 1200,
        },
        "e2e_ms": 1150,
        "heard_ms": 1200,
        "perceived_ms": 1200,
        "waited_ms": None,
        "barge_in_ms": None,
        "endpoint_ms": 500,
        "transcript_ms": 600,
        "loop_lag_ms": None,
        "greeting_ms": None,
        "gap_ms": None,
        "transport_ms": None,
        "asr_ms": 100,
        "retrieve_ms": 150,
        "llm_first_ms": 450,
        "llm_done_ms": 530,
        "first_audio_ms": 650,
        "tts_done_ms": 700,
        "playback_ms": 700,
        "llm_ttft_ms": 300,
        "tts_ttfa_ms": 120,
        "tool_ms": None,
        "discarded_ms": None,
        **dict.fromkeys(("retry_ms", "chunk_fill_ms", "cut_off")),
        "framework_wait_ms": None,
        "stages": {
            "endpoint": 500,
            "asr_final": 100,
            "retrieve": 50,
            "llm_first_token": 300,
            "first_audio_after_token": 200,
            "playback": 50,
            "unattributed": 0,
        },
        "path": {
            "endpoint": 500,
            "asr_final": 100,
            "retrieve": 50,
            "llm": 300,
            "text_buffer": 80,
            "tts": 120,
            "playback": 50,
        },
        "inferred": [],
        "notes": [],
        "text": None,
        "reply": None,
        "attributes": {"service": "shop", "language": "en"},
    }


def test_speculative_work_runs_ahead_of_the_endpoint(app, clock):
    turn = otelvoice.start_turn()
    guess = work(turn, clock, "llm", 100, first=10)
    guess.discard()
    work(turn, clock, "retrieve", 100)
    llm = turn.start_stage("llm")
    clock.sleep(280)
    llm.first()
    clock.sleep(20)
    turn.endpoint(silence_ms=500)
    work(turn, clock, "asr_final", 50)
    work(turn, clock, "tts", 200, first=150)
    turn.mark("playback_start")
    llm.end()
    turn.end()
    record = app.record()
    assert stages(record) == [500, 50, 0, 0, 150, 50, 0]
    assert (record["retrieve_ms"], record["llm_first_ms"]) == (-300, -20)
    assert record["path"] == {"endpoint": 500, "asr_final": 50, "tts": 150, "playback": 50}


def test_speech_to_speech_has_a_total_and_no_invented_stages(app, clock):
    with otelvoice.turn() as turn:
        turn.endpoint(silence_ms=500)
        with turn.stage("asr_final"):
            clock.sleep(350)
            turn.mark("playback_start")
            clock.sleep(50)
    record = app.record()
    assert stages(record) == [500, None, None, None, None, None, 350]
    assert (record["heard_ms"], record["e2e_ms"], record["at"]["transcript"]) == (850, None, 900)
    assert record["path"] == {"endpoint": 500, "untraced": 350}


def test_tool_call_and_its_second_request(app, clock):
    with otelvoice.turn() as turn:
        turn.endpoint(silence_ms=400)
        work(turn, clock, "asr_final", 100)
        work(turn, clock, "llm", 250, first=200)
        parallel = turn.start_stage("tool")
        work(turn, clock, "tool", 300)
        clock.sleep(100)
        parallel.end()
        clock.sleep(30)
        work(turn, clock, "llm", 220, first=220)
        work(turn, clock, "tts", 100, first=100)
        work(turn, clock, "llm", 900, first=5)  # a summary, after the answer
    record = app.record()
    assert (record["tool_ms"], record["llm_ttft_ms"], record["e2e_ms"]) == (400, 220, 1500)
    assert stages(record) == [400, 100, None, 900, 100, None, 0]
    expected = {"endpoint": 400, "asr_final": 100, "llm": 470, "tool": 400, "untraced": 30}
    assert record["path"] == expected | {"tts": 100}


def test_after_keeps_unrelated_work_off_the_path(app, clock):
    with otelvoice.turn() as turn:
        turn.endpoint(silence_ms=400)
        logging = turn.start_stage("audit")
        search = work(turn, clock, "retrieve", 100)
        clock.sleep(40)
        logging.end()
        work(turn, clock, "llm", 200, first=200, after=search)
        work(turn, clock, "tts", 100, first=100)
    expected = {"endpoint": 400, "retrieve": 100, "untraced": 40, "llm": 200, "tts": 100}
    assert app.record()["path"] == expected
    assert app.span("llm").links[0].context == app.span("retrieve").context


def test_a_filler_moves_perceived_and_never_the_wait(app, clock):
    with otelvoice.turn() as turn:
        turn.endpoint(silence_ms=400)
        work(turn, clock, "tts", 50, first=50, filler=True)
        turn.mark("filler_start")
        work(turn, clock, "llm", 900, first=900)
        work(turn, clock, "tts", 100, first=100)
        turn.mark("playback_start")
    record = app.record()
    assert (record["perceived_ms"], record["e2e_ms"], record["heard_ms"]) == (450, 1450, 1450)


def test_on_a_cache_hit_first_text_stands_for_the_first_token(app, clock):
    with otelvoice.turn() as turn:
        turn.endpoint(silence_ms=400)
        work(turn, clock, "asr_final", 100)
        work(turn, clock, "cache", 20)
        turn.mark("first_text")
        work(turn, clock, "tts", 200, first=200)
    record = app.record()
    assert stages(record) == [400, 100, None, 20, 200, None, 0]
    assert (record["llm_first_ms"], record["path"]["cache"]) == (None, 20)


def test_a_fallback_voice_gives_the_first_audio(app, clock):
    with otelvoice.turn() as turn:
        turn.endpoint(silence_ms=400)
        primary = turn.start_stage("tts")
        clock.sleep(300)
        primary.end(TimeoutError())
        work(turn, clock, "tts", 100, first=100)
    record = app.record()
    assert (record["e2e_ms"], record["tts_ttfa_ms"], record["path"]["tts"]) == (800, 100, 400)


def test_what_follows_the_end_revises_the_record(app, clock, monkeypatch):
    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true")
    turn = otelvoice.start_turn(cache="miss")
    turn.endpoint(silence_ms=400)
    wrong = work(turn, clock, "tts", 10, first=10)
    tts = turn.start_stage("tts")
    turn.end()
    wrong.discard()
    clock.sleep(190)
    tts.first()
    tts.end()
    clock.sleep(70)
    turn.mark("playback_start", ago_ms=20, estimated=True)
    clock.sleep(1000)
    turn.mark("playback_start")
    turn.mark("barge_in", ago_ms=200)
    turn.mark("playback_stop")
    turn.set(cache="hit")
    turn.transcript("hello")
    record = app.record()
    assert (record["e2e_ms"], record["heard_ms"], record["barge_in_ms"]) == (600, 650, 200)
    assert (record["attributes"]["cache"], record["text"]) == ("hit", "hello")
    expected = {"playback_start", "heard_ms", "perceived_ms", "playback_ms", "playback"}
    assert set(record["inferred"]) == expected


def test_the_last_endpoint_counts(app, clock):
    with otelvoice.turn() as turn:
        turn.endpoint(silence_ms=300)
        clock.sleep(2000)
        turn.endpoint(silence_ms=400, ago_ms=25)
        work(turn, clock, "tts", 100, first=100)
    assert (app.record()["endpoint_ms"], app.record()["e2e_ms"]) == (400, 525)


def test_a_speech_end_mark_serves_where_there_is_no_endpoint(app, clock):
    with otelvoice.turn() as turn:
        turn.mark("speech_end", ago_ms=30)
        work(turn, clock, "asr_final", 100)
        work(turn, clock, "llm", 200, first=200)
        work(turn, clock, "tts", 100, first=100)
    assert stages(app.record()) == [None, None, None, 200, 100, None, 130]
    assert app.record()["asr_ms"] is None


def test_the_end_of_a_blocking_call_is_an_estimate_of_its_first_output(app, clock):
    with otelvoice.turn() as turn:
        turn.endpoint(silence_ms=400)
        work(turn, clock, "llm", 600)
        work(turn, clock, "tts", 200)
    record = app.record()
    assert (record["llm_ttft_ms"], record["e2e_ms"]) == (600, 1200)
    assert {"first_token", "first_audio", "e2e_ms", "llm_ttft_ms"} <= set(record["inferred"])


def test_a_playback_stage_gives_the_start_of_playback(app, clock):
    with otelvoice.turn() as turn:
        turn.endpoint(silence_ms=400)
        work(turn, clock, "tts", 100, first=100)
        work(turn, clock, "playback", 3000, first=60)
    assert (app.record()["heard_ms"], app.record()["inferred"]) == (560, [])


@pytest.mark.parametrize(
    ("after_ms", "error", "status"),
    [(1599, None, "superseded"), (1600, None, "no_reply"), (100, OSError(), "no_reply")],
)
def test_a_caller_who_gives_up(app, clock, after_ms, error, status):
    with otelvoice.turn() as turn:
        turn.endpoint(silence_ms=400)
        turn.start_stage("llm").end(error)
        clock.sleep(after_ms)
        turn.mark("gave_up")
        work(turn, clock, "tts", 100, first=100) if error is None else None
    record = app.record()
    assert (record["status"], record["waited_ms"]) == (status, 400 + after_ms)
    assert (record["e2e_ms"], record["path"], set(stages(record))) == (None, None, {None})


def test_only_a_filler_is_no_reply(app, clock):
    with otelvoice.turn() as turn:
        turn.endpoint(silence_ms=400)
        work(turn, clock, "tts", 50, first=50, filler=True)
        turn.mark("filler_start")
    assert (app.record()["status"], app.record()["perceived_ms"]) == ("no_reply", 450)


def test_a_greeting_is_unprompted(app, clock):
    with otelvoice.turn() as turn:
        work(turn, clock, "tts", 100, first=80)
    record = app.record()
    assert (record["status"], record["e2e_ms"], record["tts_ttfa_ms"]) == ("unprompted", None, 80)


@pytest.mark.parametrize(
    ("silence_ms", "ago_ms", "problem"),
    [
        (None, 0, "speech end is unknown"),
        (-1, 0, "speech end is unknown"),
        (float("nan"), 0, "speech end is unknown"),
        ("500", 0, "speech end is unknown"),
        (EPOCH_MS, 0, "speech end is unknown"),
        (200_000, 0, "speech end is over a minute before the endpoint"),
        (400, 300, "playback starts before the first audio exists"),
        (400, 900, "the answer comes before speech end"),
    ],
)
def test_impossible_times_give_no_number(app, clock, silence_ms, ago_ms, problem):
    with otelvoice.turn() as turn:
        turn.endpoint(silence_ms=silence_ms)
        work(turn, clock, "tts", 100, first=100)
        turn.mark("playback_start", ago_ms=ago_ms)
    record = app.record()
    assert (record["status"], record["problems"][0]) == ("incomplete", problem)
    assert (record["e2e_ms"], record["heard_ms"]) == (None, None)


def test_any_lost_span_makes_the_turn_incomplete(app, clock):
    plain_turn(clock, "q01")
    for lost in app.spans:
        (record,) = records_of(span for span in app.spans if span is not lost)
        assert (record["id"], record["status"], record["e2e_ms"]) == ("q01", "incomplete", None)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=400)
@given(script=random_turns.steps)
def test_any_turn_adds_up_whatever_the_order_of_its_spans(app, clock, script):
    app.clear()
    live = random_turns.perform(script, clock).record()
    spans = app.spans * 2
    random.Random(len(script)).shuffle(spans)
    assert records_of(spans) == [live]
    assert parse_record(live).to_dict() == live
    wait = live["heard_ms"] or live["e2e_ms"]
    assert (live["status"] == "answered") == bool(wait) or "text_shown" in live["at"]
    if wait:
        for parts in (live["stages"], live["path"]):
            known = [ms for ms in parts.values() if ms is not None]
            assert sum(known) == pytest.approx(wait, abs=1e-6)
            assert min(known) >= 0
