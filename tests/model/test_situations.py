"""What goes wrong in real voice apps, and in the tools that measure them."""

import asyncio
import random

import pytest
from msgspec.structs import replace
from opentelemetry import trace

import otelvoice

from support.app import plain_turn, records_of, work
from support.own_spans import mapped_records, span
from support.programs import run_app
from support.stored import assemble, named, stored_spans

MS = 10**6
PLAIN = 1
MAP = """
turn = "turn"
instants.speech_end = {}
stages.llm = {span = "llm", first = {attribute = "ttfb_ms", unit = "ms"}}
stages.tts = "tts"
"""


def without(spans, *names):
    return [span for span in spans if span.name not in names]


def test_01_stages_add_up_to_the_silence_with_tools_buffering_and_hooks():
    for record in assemble(stored_spans("livekit-seed1")):
        if record["status"] == "answered":
            assert sum(filter(None, record["stages"].values())) == pytest.approx(record["heard_ms"])
            assert record["path"].get("untraced", 0) < 0.05 * record["heard_ms"]


def test_02_a_stale_speech_end_in_pipecats_spans():
    spans = stored_spans("pipecat-seed1")
    named(spans, "stt")[1].attributes["metrics.ttfb"] = 8.7
    named(spans, "turn")[2].attributes["turn.user_bot_latency_seconds"] = 9.4
    records = assemble(spans)
    assert (len(records), records[2]["status"], records[2]["heard_ms"]) == (10, "incomplete", None)


def test_02_with_no_vad_the_configured_minimum_is_not_a_delay():
    spans = without(stored_spans("livekit-seed1-v1.6"), "user_speaking")
    for turn in named(spans, "user_turn"):
        turn.attributes["lk.transcription_delay"] = 0
    records = assemble(spans)[1:]
    assert {(r["status"], r["endpoint_ms"]) for r in records} == {
        ("incomplete", None),
        ("no_reply", None),
    }
    assert "give the session a VAD" in records[0]["notes"][0]


@pytest.mark.parametrize("ttfb", [0, -1, 1.8e9, 1.8e12, 0.3])
def test_03_unknown_in_disguise_and_seconds_called_milliseconds(app, cli, tmp_path, ttfb):
    turn = span("turn", 0, 2000)
    span("llm", 100, 900, turn, ttfb_ms=ttfb)
    span("tts", 900, 1000, turn)
    (record,) = mapped_records(app, cli, tmp_path, MAP)
    assert (record["llm_ttft_ms"], record["e2e_ms"]) == (None, 1000)


def test_04_a_request_cancelled_before_its_first_token_is_not_fast():
    spans = stored_spans("pipecat-seed1")
    failed = named(spans, "llm")[7]
    failed.end = failed.start + 50 * MS
    failed.attributes = {"stream": True, "metrics.ttfb": 0.05}
    record = assemble(spans)[6]
    assert (record["status"], record["llm_ttft_ms"]) == ("no_reply", None)


def test_05_a_role_a_keep_alive_and_a_thought_are_not_the_first_token(app, clock):
    def chunks():
        for delta in ({"role": "assistant"}, {}, {"reasoning_content": "hm"}, {"content": "Hi"}):
            yield from clock.items(100, item={"choices": [{"delta": delta}]})

    with otelvoice.turn() as turn:
        list(turn.stream("llm", chunks))
    assert app.record()["llm_ttft_ms"] == 400


def test_06_a_header_an_empty_chunk_and_silence_are_not_first_audio(app, clock):
    def chunks():
        for chunk in (b"RIFF\0\0\0\0WAVEdata\0\0\0\0", b"", bytes(6400), b"\x10\x20"):
            yield from clock.items(200, item=chunk)

    with otelvoice.turn() as turn:
        turn.endpoint(silence_ms=400)
        for chunk in turn.stream("tts", chunks):
            if len(chunk) > 44:
                turn.mark("playback_start")
    record = app.record()
    assert (record["e2e_ms"], record["heard_ms"]) == (1200, 1200)
    assert "heard_ms" in record["inferred"]


def test_07_concurrent_calls_keep_their_own_spans(app, clock):
    async def converse(number):
        async with otelvoice.turn(number) as turn, turn.stage("llm"):
            await asyncio.sleep(0)
            trace.get_tracer("http").start_span(f"POST {number}").end()
        return turn.record()["trace_id"]

    async def main():
        return await asyncio.gather(*map(converse, range(8)))

    traces = asyncio.run(main())
    assert [f"{app.span(f'POST {n}').context.trace_id:032x}" for n in range(8)] == traces
    assert len(set(traces)) == 8


def test_08_spans_in_any_order_twice_or_without_their_parents(app, clock):
    record = plain_turn(clock).record()
    spans = app.spans * 2
    random.Random(0).shuffle(spans)
    assert records_of(spans) == [record]
    assert records_of(without(spans, "voice.turn"))[0]["status"] == "incomplete"
    orphans = assemble(without(stored_spans("pipecat-seed1"), "turn", "conversation"))
    whole = assemble(stored_spans("pipecat-seed1"))
    assert [r["e2e_ms"] for r in orphans] == [r["e2e_ms"] for r in whole]


def test_09_the_length_of_a_span_around_a_callback_is_no_latency(app, cli, tmp_path):
    turn = span("turn", 0, 2000)
    span("tts", 900, 900.2, turn)
    (record,) = mapped_records(app, cli, tmp_path, MAP)
    assert (record["tts_ttfa_ms"], record["e2e_ms"]) == (None, 900.2)
    assert "e2e_ms" in record["inferred"]


def test_10_several_final_transcripts_and_one_before_the_endpoint(app, clock):
    with otelvoice.turn() as turn:
        work(turn, clock, "asr_final", 100)
        work(turn, clock, "asr_final", 900)
        clock.sleep(300)
        turn.endpoint(silence_ms=500)
        work(turn, clock, "tts", 100, first=100)
    record = app.record()
    assert (record["at"]["transcript"], record["asr_ms"], record["stages"]["asr_final"]) == (
        200,
        -300,
        0,
    )


@pytest.mark.parametrize(
    ("call_name", "kept"),
    [
        ("pipecat-seed1", ("conversation", "turn")),
        ("livekit-seed1", ("agent_session", "agent_turn", "user_speaking", "agent_speaking")),
    ],
)
def test_11_speech_to_speech_has_no_stages_and_the_right_total(call_name, kept):
    spans = stored_spans(call_name)
    whole = [record["heard_ms"] for record in assemble(spans) if record["heard_ms"]]
    speech_ends = [speech.end for speech in named(spans, "user_speaking")]
    for turn in named(spans, "agent_turn")[1:]:  # such a model does not start early
        turn.start = max(turn.start, max(end for end in speech_ends if end < turn.end - 1000 * MS))
    records = assemble([replace(span) for span in spans if span.name in kept])
    answered = [record for record in records if record["status"] == "answered"]
    assert [record["heard_ms"] for record in answered][:3] == pytest.approx(whole[:3], abs=2)
    assert {record["stages"]["llm_first_token"] for record in answered} == {None}


def test_13_a_blocked_event_loop_does_not_move_speech_end(app, clock):
    with otelvoice.turn() as turn:
        clock.sleep(400 + 700)  # the gap is over, but the loop is busy for 700 ms more
        turn.endpoint(silence_ms=400, ago_ms=700)  # both counted in the samples that have queued up
        work(turn, clock, "tts", 100, first=100)
    record = app.record()
    assert record["speech_end_unix_ms"] == record["start_unix_ms"]
    assert (record["endpoint_ms"], record["e2e_ms"], record["path"]["untraced"]) == (400, 1200, 700)


def test_15_a_tracer_made_before_the_apps_provider_still_reaches_it(tmp_path):
    out, err = run_app(
        tmp_path,
        """
        from opentelemetry import trace
        from opentelemetry.sdk.trace import TracerProvider, export
        otelvoice.instrument("run")
        library = trace.get_tracer("library")
        decorated = library.start_as_current_span("decorated")(lambda: None)
        provider = TracerProvider()
        provider.add_span_processor(export.SimpleSpanProcessor(export.ConsoleSpanExporter()))
        trace.set_tracer_provider(provider)
        decorated()
        """,
    )
    assert ('"decorated"' in out, err) == (True, "")
    assert '"decorated"' in (tmp_path / "run/spans.jsonl").read_text()
