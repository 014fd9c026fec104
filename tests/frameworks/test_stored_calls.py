"""Scripted calls through the real frameworks, read from their own spans and held to their truth."""

import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from otelvoice._model.span import Span

from support.cli import write_lines
from support.scoring import faults, score
from support.stored import DATA, assemble, named, stored_spans

CALLS = sorted(folder.name for folder in (DATA / "calls").iterdir())
MS = 10**6
ODD = 1  # most calls have a plain turn on each side of the odd one


def spans_of(call):
    return stored_spans(f"calls/{call}")


def truth_of(call):
    return json.loads((DATA / "calls" / call / "truth.json").read_text())["turns"]


def turns_of(call):
    return [record for record in assemble(spans_of(call)) if record["status"] != "unprompted"]


def report_of(cli, tmp_path, spans):
    path = write_lines(tmp_path / "turns.jsonl", assemble(spans))
    return cli.report(path), " ".join(cli("report", path).out.split())


@pytest.mark.parametrize("call", CALLS)
def test_each_wait_is_right_or_is_marked_where_the_spans_lack_it(call):
    records, truth = turns_of(call), truth_of(call)
    assert faults(truth, records, live=False) == []
    assert len(records) == len(truth)
    for record in records:
        if record["path"]:
            wait = record["heard_ms"] or record["e2e_ms"]
            assert sum(record["path"].values()) == pytest.approx(wait)
            assert sum(filter(None, record["stages"].values())) == pytest.approx(wait)


@pytest.mark.parametrize("call", CALLS)
def test_nothing_is_left_over_in_a_whole_call(cli, call):
    report = cli.report(DATA / "calls" / call / "spans.jsonl.gz")
    assert report["unaccounted"] == {"replies": 0, "speech": 0}


@given(st.sampled_from(CALLS), st.integers(0, 10**6))
def test_order_and_repeats_change_nothing_and_losses_raise_nothing(call, seed):
    rng, spans = random.Random(seed), spans_of(call)
    mixed = rng.sample(spans * 2, 2 * len(spans))
    assert assemble(mixed) == assemble(spans)
    for record in assemble(mixed[: rng.randrange(len(mixed))]):
        assert record["status"] == "answered" or not (record["heard_ms"] or record["e2e_ms"])


@pytest.mark.parametrize("call", ["livekit-fallback", "livekit-fallback-1.6"])
def test_a_fallback_names_the_model_that_answered_and_its_failed_attempt_is_on_the_path(call):
    records = turns_of(call)
    models = [(r["attributes"]["llm_model"], r["attributes"]["tts_model"]) for r in records[1:3]]
    assert models == [("spare-llm", "scripted-tts"), ("scripted-llm", "spare-tts")]
    assert records[2]["path"]["tts"] == pytest.approx(2 * 200, abs=30)
    assert all(record["path"].get("untraced", 0) < 10 for record in records)


@pytest.mark.parametrize("call", ["livekit-late-transcript", "livekit-late-transcript-1.6"])
def test_the_wait_for_late_words_is_the_stts(call):
    record, true = turns_of(call)[ODD], truth_of(call)[ODD]
    assert record["text"] == "is my order ready yet"
    assert record["transcript_ms"] == pytest.approx(true["transcript_ms"], abs=10)
    held = true["transcript_ms"] - 600  # the session's `min_delay`
    assert (
        record["stages"]["asr_final"] == record["path"]["asr_final"] == pytest.approx(held, abs=10)
    )
    assert record["endpoint_ms"] == pytest.approx(true["transcript_ms"], abs=10)


@pytest.mark.parametrize(
    ("call", "timer_ms"),
    [("livekit-seed1", 600), ("livekit-seed1-v1.6", 600), ("pipecat-seed1", 800)],
)
def test_a_slow_stt_is_not_blamed_on_the_endpoint(call, timer_ms):
    slow = max(assemble(stored_spans(call)), key=lambda record: record["transcript_ms"] or 0)
    assert slow["stages"]["endpoint"] == pytest.approx(timer_ms, abs=20)
    assert slow["path"]["asr_final"] == pytest.approx(slow["transcript_ms"] - timer_ms, abs=20)
    assert ("asr_final" in slow["inferred"]) == (call != "livekit-seed1")


def test_a_speech_to_speech_model_has_first_audio_and_no_other_stage():
    record, true = turns_of("livekit-realtime-tool")[ODD], truth_of("livekit-realtime-tool")[ODD]
    assert record["e2e_ms"] == pytest.approx(true["first_audio_ms"], abs=5)
    assert record["path"]["tool"] == pytest.approx(300, abs=25)
    assert record["path"]["speech_to_speech"] == pytest.approx(2 * 420, abs=25)
    assert record["llm_ttft_ms"] is record["stages"]["asr_final"] is None


def test_pipecats_first_token_is_an_estimate_since_any_chunk_stops_its_timer():
    assert {"first_token", "llm_ttft_ms"} <= set(turns_of("pipecat-role-chunk")[ODD]["inferred"])


@pytest.mark.parametrize("call", ["pipecat-tool-says", "livekit-tool-says"])
def test_a_set_phrase_has_no_first_token(call):
    assert "first_token" not in turns_of(call)[ODD]["at"]


@pytest.mark.parametrize(
    "call", ["livekit-missed-vad", "pipecat-quiet", "pipecat-realtime-local-vad"]
)
def test_no_note_asks_for_what_is_already_on(call):
    notes = " ".join(note for record in turns_of(call) for note in record["notes"])
    assert notes
    assert not any(words in notes for words in ("a VAD", "enable_metrics"))


def test_an_old_pipecat_is_named_as_a_cause(cli):
    records = cli.records(DATA / "pipecat-0.0.100.jsonl.gz")
    assert [record["status"] for record in records] == ["incomplete"] * 3
    assert "only from 0.0.102" in records[0]["notes"][0]


def test_the_javascript_sdks_milliseconds():
    def in_javascript(span):
        attributes = dict(span.attributes)
        for name in {"lk.end_of_turn_delay", "lk.transcription_delay"} & attributes.keys():
            attributes[name] *= 1000
        for name in {"lk.tts_metrics", "lk.llm_metrics"} & attributes.keys():
            metrics = json.loads(attributes[name])
            times = {
                f"{k}Ms": v * 1000 for k, v in metrics.items() if k in ("ttfb", "ttft", "duration")
            }
            attributes[name] = json.dumps(times | {"timestamp": metrics["timestamp"] * 1000})
        return replace(span, attributes=attributes, resource={"telemetry.sdk.language": "nodejs"})

    spans = stored_spans("livekit-seed1-v1.6")
    for ours, theirs in zip(assemble(spans), assemble(map(in_javascript, spans)), strict=True):
        assert theirs["at"] == pytest.approx(ours["at"], abs=0.01)


def test_a_reply_whose_question_is_lost_is_counted(cli, tmp_path):
    spans = spans_of("livekit-plain")
    lost = named(spans, "user_turn")[ODD].span_id
    kept = [span for span in spans if lost not in (span.span_id, span.parent_id)]
    report, text = report_of(cli, tmp_path, kept)
    assert report["unaccounted"] == {"replies": 1, "speech": 0}
    assert "The agent replied 1 time to speech that no record accounts for" in text


def test_speech_that_led_to_nothing_is_counted(cli, tmp_path):
    spans = spans_of("livekit-plain")
    (session,) = named(spans, "agent_session")
    start, session.end = session.end + 1000 * MS, session.end + 9000 * MS
    voice = Span(session.trace_id, "v", "t", "user_speaking", start, start + 2000 * MS, {}, [], {})
    report, text = report_of(cli, tmp_path, [*spans, voice])
    assert report["unaccounted"] == {"replies": 0, "speech": 1}
    assert "The caller spoke 1 time with no record that covers it" in text


@pytest.mark.parametrize("lost", ["stt", "tts", "llm"])
def test_pipecats_total_outlives_a_lost_service_span(lost):
    spans = spans_of("pipecat-plain")
    spans.remove(named(spans, lost)[ODD])
    assert {
        verdict for verdict, _ in score(truth_of("pipecat-plain"), assemble(spans), live=False)
    } == {"right"}


@pytest.mark.parametrize(
    ("attributes", "conversation"),
    [
        ({"gen_ai.conversation.id": "RM_1"}, "RM_1"),
        ({"gen_ai.conversation.id": "RM_1", "lk.sip.twilio.callSid": "CA1"}, "CA1"),
        ({"gen_ai.conversation.id": "order-7", "lk.sip.callID": "SCL_1"}, "order-7"),
    ],
)
def test_a_phone_call_is_known_by_its_providers_id(attributes, conversation):
    spans = spans_of("livekit-plain")
    named(spans, "agent_session")[0].attributes.update(attributes)
    assert {record["conversation_id"] for record in assemble(spans)} == {conversation}


def test_records_that_cut_a_call_up_otherwise_yield_to_its_spans(cli, tmp_path):
    call = DATA / "calls/livekit-late-transcript/spans.jsonl.gz"
    records = cli.records(call)
    outdated = records[ODD] | {"span_id": "0123456789abcdef", "status": "superseded"}
    assert cli.records(call, write_lines(tmp_path / "turns.jsonl", [outdated])) == records
