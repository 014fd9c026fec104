"""The API as an app sees it."""

import asyncio
import enum
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from opentelemetry import propagate, trace
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF

import otelvoice
from otelvoice._support.settings import settings
from otelvoice._tracing import open_spans

from support.app import plain_turn, records_of, work


def test_durations_survive_a_step_of_the_wall_clock(app, clock):
    with otelvoice.turn() as turn:
        turn.endpoint(silence_ms=400)
        clock.wall -= 3600 * 10**9
        work(turn, clock, "tts", 100, first=100)
    clock.wall += 7200 * 10**9
    turn.mark("playback_start")
    assert (app.record()["e2e_ms"], app.record()["heard_ms"]) == (500, 500)


@pytest.mark.parametrize(
    ("error", "outcome"),
    [(OSError("503"), "error"), (asyncio.CancelledError(), "cancelled")],
)
def test_an_exception_is_marked_and_goes_on_to_the_app(app, error, outcome):
    def run():
        with otelvoice.turn() as turn:
            turn.endpoint(silence_ms=400)
            with turn.stage("tts"):
                raise error

    with pytest.raises(type(error)) as raised:
        run()
    assert raised.value is error
    for span in (app.span("tts"), app.span("voice.turn")):
        assert span.attributes["voice.outcome"] == outcome
        assert span.status.is_ok == (outcome == "cancelled")
    status = "superseded" if outcome == "cancelled" else "no_reply"
    assert (app.record()["status"], app.record()["tts_ttfa_ms"]) == (status, None)


def test_an_exceptions_type_has_its_module_as_in_the_sdk(app):
    error = asyncio.InvalidStateError()
    otelvoice.start_turn().end(error)
    with app.provider.get_tracer("app").start_as_current_span("own") as span:
        span.record_exception(error)
    ours, sdks = (span.events[0].attributes["exception.type"] for span in app.spans)
    assert ours == sdks == "asyncio.exceptions.InvalidStateError"


def test_parents(app):
    tracer = app.provider.get_tracer("library")
    with tracer.start_as_current_span("call"), otelvoice.turn() as turn:
        with turn.stage("llm") as llm, turn.stage("tool"), tracer.start_as_current_span("GET"):
            headers = llm.headers()
        tracer.start_span("in turn").end()
    tracer.start_span("remote", propagate.extract(headers)).end()
    assert not trace.get_current_span().get_span_context().is_valid
    names = {span.context.span_id: span.name for span in app.spans}
    assert {span.name: span.parent and names[span.parent.span_id] for span in app.spans} == {
        "call": None,
        "voice.turn": "call",
        "llm": "voice.turn",
        "tool": "voice.turn",
        "GET": "tool",
        "in turn": "voice.turn",
        "remote": "llm",
    }


def test_ending_twice_is_harmless(app, clock, caplog):
    turn = plain_turn(clock)
    before = app.record()
    turn.end(OSError())
    assert (app.record(), caplog.records) == (before, [])


def test_the_turn_span_carries_its_figures(app, clock):
    plain_turn(clock, conversation="c", mode="fast")
    expected = {
        "gen_ai.conversation.id": "c",
        "mode": "fast",
        "voice.status": "answered",
        "voice.wait_ms": 1200,
        "voice.e2e_ms": 1150,
        "voice.stages.llm_first_token_ms": 300,
    }
    assert expected.items() <= dict(app.span("voice.turn").attributes).items()
    llm = app.span("llm").attributes
    assert (llm["gen_ai.operation.name"], llm["gen_ai.response.time_to_first_chunk"]) == (
        "chat",
        0.3,
    )


def test_words_are_recorded_only_on_request(app):
    with otelvoice.turn() as turn:
        turn.transcript("my card number")
        turn.reply("your balance")
    assert "my card" not in app.span("voice.turn").to_json()
    assert (turn.record()["text"], turn.record()["reply"]) == (None, None)


def test_any_value_can_be_a_label(app):
    class Unprintable:
        def __str__(self):
            raise RuntimeError

    colour = enum.Enum("Colour", {"RED": "red"})
    labels = {"a": np.int64(3), "b": colour.RED, "c": Unprintable(), "d": None, "e": "\ud800"}
    otelvoice.start_turn(7, f=float("nan"), g=2**70, **labels).end()
    expected = {"a": 3, "b": "red", "c": "<Unprintable>", "e": "?", "f": "nan", "g": str(2**70)}
    assert (app.record()["id"], app.record()["attributes"]) == ("7", expected | {"service": "shop"})


def test_too_many_labels_and_marks_cost_no_figure(app, clock):
    with otelvoice.turn(**{f"label{n}": n for n in range(200)}) as turn:
        turn.endpoint(silence_ms=400)
        for n in range(200):
            turn.mark(f"mark{n}")
        turn.mark("playback_start")
    assert app.record()["heard_ms"] == 400
    assert otelvoice.dropped() == {"labels": 136, "marks": 136}


def test_a_broken_sampler_does_not_reach_the_app(app, clock, monkeypatch, caplog):
    monkeypatch.setattr(settings, "raise_faults", False)
    app.provider.sampler = object()
    assert plain_turn(clock).record()["heard_ms"] == 1200
    assert (otelvoice.dropped(), len(caplog.records)) == ({"calls": 2}, 1)


def test_an_unsampled_turn_exports_nothing_and_still_has_its_record(app, clock):
    app.provider.sampler = ALWAYS_OFF
    assert (plain_turn(clock).record()["heard_ms"], app.spans) == (1200, [])


def test_with_no_provider_it_says_once_that_nothing_is_exported(clock, caplog, monkeypatch):
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", None)
    assert [plain_turn(clock).record()["heard_ms"] for _ in range(2)] == [1200, 1200]
    assert ["no spans are being exported" in message for message in caplog.messages] == [True]


def test_forgotten_turns_are_ended_and_not_kept(app, clock, monkeypatch):
    monkeypatch.setattr(open_spans, "MAX_OPEN", 10)
    for _ in range(50):
        otelvoice.start_turn().endpoint(silence_ms=1)
    assert len(open_spans.OPEN) == 10
    clock.sleep(3_600_000)
    otelvoice.start_turn()
    assert len(open_spans.OPEN) == 1
    assert [record["problems"] for record in records_of(app.spans)] == [
        ["the turn was never ended"]
    ] * 50


def stopwatch_turn(number, bounds):
    """Yields the seconds to sleep. Each instant must lie between the readings taken around it."""

    def timed(name, call):
        before = time.perf_counter()
        call()
        bounds[name] = before, time.perf_counter()

    with otelvoice.turn(number, conversation=number) as turn:
        timed("endpoint", lambda: turn.endpoint(silence_ms=300 + number))
        for kind, instant in (("asr_final", "transcript"), ("retrieve", "retrieved")):
            with turn.stage(kind, owner=number) as stage:
                yield 0.001 * (number % 7)
                trace.get_tracer("library").start_span("GET", attributes={"owner": number}).end()
                timed(instant, stage.end)
        for kind, instant in (("llm", "first_token"), ("tts", "first_audio")):
            with turn.stream(kind, "ab", owner=number) as stream:
                yield 0.001 * (number % 5)
                timed(instant, stream.__next__)
    yield 0.002
    timed("playback_start", lambda: turn.mark("playback_start"))


def in_threads(turns):
    together = threading.Barrier(len(turns))

    def run(turn):
        together.wait()
        for seconds in turn:
            time.sleep(seconds)

    with ThreadPoolExecutor(len(turns)) as pool:
        list(pool.map(run, turns))


def in_tasks(turns):
    async def run(turn):
        for seconds in turn:
            await asyncio.sleep(seconds)

    async def main():
        await asyncio.gather(*map(run, turns))

    asyncio.run(main())


@pytest.mark.parametrize("run_all", [in_threads, in_tasks])
def test_64_turns_at_once_agree_with_the_apps_stopwatch(real_time_app, run_all):
    bounds = [{} for _ in range(64)]
    run_all([stopwatch_turn(number, bounds[number]) for number in range(64)])
    records = records_of(real_time_app.spans)
    assert sorted(int(record["id"]) for record in records) == list(range(64))
    for record in records:
        number = int(record["id"])
        assert record["endpoint_ms"] == 300 + number
        earliest, latest = bounds[number]["endpoint"]
        for name, (before, after) in bounds[number].items():
            seconds = (record["at"][name] - record["endpoint_ms"]) / 1000
            assert before - latest - 2e-6 <= seconds <= after - earliest + 2e-6
        owned = [s for s in real_time_app.spans if s.attributes.get("owner") == number]
        assert [f"{span.context.trace_id:032x}" for span in owned] == [record["trace_id"]] * 6


@pytest.mark.parametrize(
    ("after_ms", "fails", "status"),
    [(20, False, "superseded"), (1700, False, "no_reply"), (20, True, "no_reply")],
)
def test_a_cancelled_turn_is_one_that_the_caller_gave_up(app, clock, after_ms, fails, status):
    turn = otelvoice.start_turn()
    turn.endpoint(silence_ms=300)
    llm = turn.start_stage("llm")
    clock.sleep(after_ms)
    llm.end(ValueError() if fails else asyncio.CancelledError())
    turn.end(asyncio.CancelledError())
    record = app.record()
    assert (record["status"], record["waited_ms"]) == (status, 300 + after_ms)
    assert ("waited_ms" in record["inferred"], "gave_up" in record["notes"][0]) == (True, True)
    assert app.span("voice.turn").attributes["voice.status"] == status


@pytest.mark.parametrize("drop", [lambda s: s.discard(), lambda s: s.end(GeneratorExit())])
def test_a_turn_whose_work_was_dropped_says_what_to_mark(app, clock, drop):
    with otelvoice.turn() as turn:
        turn.endpoint(silence_ms=300)
        drop(turn.start_stage("llm"))
    record = app.record()
    assert (record["status"], 'mark("gave_up")' in record["notes"][0]) == ("no_reply", True)


def test_a_turn_cancelled_after_its_answer_is_answered(app, clock):
    turn = otelvoice.start_turn()
    turn.endpoint(silence_ms=300)
    turn.mark("playback_start")
    turn.end(asyncio.CancelledError())
    assert (app.record()["status"], app.record()["notes"]) == ("answered", [])
