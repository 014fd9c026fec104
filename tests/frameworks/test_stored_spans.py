"""The frameworks' real spans against the truth, and altered to tell of other calls."""

import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from otelvoice._assembly import calls
from otelvoice._assembly.live import LiveRecords
from otelvoice._frameworks import dialects
from otelvoice._model.span import Span

from support.cli import write_lines
from support.stored import DATA, assemble, named, stored_spans
from support.truth import errors_ms, load_truth

CALLS = sorted(folder.name for folder in DATA.glob("*-seed*"))
PLAIN, TOOL, INTERRUPTED, FAILED, RETRIEVAL, PAUSE = 1, 3, 4, 6, 8, 9
MS = 10**6
SPANS = {
    call: stored_spans(call) for call in ("pipecat-seed1", "livekit-seed1", "livekit-seed1-v1.6")
}


@pytest.mark.parametrize("call", CALLS)
def test_every_exchange_is_one_record_and_true_to_25_ms(cli, call):
    records, truth = cli.records(DATA / call / "spans.jsonl.gz"), load_truth(DATA / call)
    for kind, instant, error, estimated in errors_ms(records, truth):
        assert estimated or abs(error) <= 25, (kind, instant)
    assert [record["text"] for record in records] == [turn["text"] for turn in truth]
    assert [n for n, record in enumerate(records) if record["barge_in_ms"]] == [INTERRUPTED]
    for record, turn in zip(records, truth, strict=True):
        if record["status"] == "answered":
            true_ms = (turn["times"]["playback_start"] - turn["times"]["user_speech_end"]) * 1000
            assert record["heard_ms"] == pytest.approx(true_ms, abs=25)
            for parts in (record["stages"], record["path"]):
                assert sum(filter(None, parts.values())) == pytest.approx(record["heard_ms"])
            if "metrics-off" not in call:
                assert {"transcript", "first_token", "first_audio"} <= record["at"].keys()
    assert cli.report(DATA / call / "spans.jsonl.gz")["disagreements"] is None


def test_only_what_pipecats_spans_lack_is_an_estimate():
    records = assemble(SPANS["pipecat-seed1"])
    estimates = {name for record in records for name in record["inferred"] if name in record["at"]}
    assert estimates == {"endpoint_ready", "endpoint", "first_token", "playback_stop"}


@pytest.mark.parametrize(
    ("call", "advice"),
    [("pipecat-seed1-metrics-off", "enable_metrics=True"), ("pipecat-seed1", "otelvoice run")],
)
def test_the_report_says_what_to_switch_on(cli, call, advice):
    assert advice in cli("report", DATA / call / "spans.jsonl.gz").words


def test_livekits_tool_retrieval_and_discarded_work_on_the_path():
    records = assemble(SPANS["livekit-seed1"])
    assert records[TOOL]["path"]["tool"] == records[TOOL]["tool_ms"] == pytest.approx(427, abs=1)
    assert records[RETRIEVAL]["path"]["retrieve"] == pytest.approx(309, abs=1)
    assert records[RETRIEVAL]["path"]["llm"] == records[RETRIEVAL]["llm_ttft_ms"]


@pytest.mark.parametrize(
    ("call", "span", "attribute"),
    [
        ("livekit-seed1-v1.6", "agent_turn", "lk.e2e_latency"),
        ("pipecat-seed1", "turn", "turn.user_bot_latency_seconds"),
    ],
)
def test_a_frameworks_own_figure_is_shown_beside_ours(cli, tmp_path, call, span, attribute):
    spans = stored_spans(call)
    named(spans, span)[1].attributes[attribute] = 0.25
    records = assemble(spans)
    assert records[PLAIN]["e2e_ms"] == assemble(SPANS[call])[PLAIN]["e2e_ms"]
    out = cli("report", write_lines(tmp_path / "turns.jsonl", records)).words
    ours = records[PLAIN]["heard_ms"] or records[PLAIN]["e2e_ms"]
    assert f"framework says 250 ms, and its spans say {ours:,.0f} ms" in out


@pytest.mark.parametrize("call", SPANS)
def test_two_calls_in_one_trace_stay_apart(call):
    def later(span):
        ids = {"span_id": f"b{span.span_id}", "parent_id": span.parent_id and f"b{span.parent_id}"}
        return replace(span, **ids)

    records = assemble(SPANS[call] + [later(span) for span in SPANS[call]])
    alone = [record["heard_ms"] for record in assemble(SPANS[call])]
    assert [record["heard_ms"] for record in records[::2]] == alone
    assert [record["heard_ms"] for record in records[1::2]] == alone


@given(st.sampled_from(list(SPANS)), st.integers(0, 10**6))
def test_order_and_repeats_change_nothing_and_losses_break_nothing(call, seed):
    rng, spans = random.Random(seed), SPANS[call] * 2
    rng.shuffle(spans)
    assert assemble(spans) == assemble(SPANS[call])
    for record in assemble(spans[: rng.randrange(len(spans))]):
        assert (record["status"] == "answered") == bool(record["heard_ms"] or record["e2e_ms"])


@pytest.mark.parametrize("call", SPANS)
@pytest.mark.parametrize("most_facts", [3000, 45])
def test_live_each_turn_is_written_once_as_the_call_goes_on(call, most_facts, monkeypatch):
    monkeypatch.setattr(calls, "MOST_FACTS", most_facts)
    now, written = 0, []
    live = LiveRecords(dialects(), clock=lambda: now)
    for span in sorted(SPANS[call], key=lambda span: span.end):
        now = span.end / 1e9
        written += [record for record, _ in live.take(settle_s=0.6)]
        live.add(span)
    assert len(written) >= 6
    written += [record for record, _ in live.take(settle_s=0, late_span_timeout_s=0)]
    whole = assemble(SPANS[call])
    written = sorted((record.to_dict() for record in written), key=lambda r: r["start_unix_ms"])
    if most_facts == 3000:
        assert written == whole
    else:  # an estimate that rests on other turns changes when those are dropped
        assert {r["span_id"]: r["heard_ms"] for r in written} == {
            r["span_id"]: r["heard_ms"] for r in whole
        }


def test_a_pipecat_phrase_before_the_answer_is_a_filler():
    spans = stored_spans("pipecat-seed1")
    request, turn = named(spans, "llm")[TOOL], named(spans, "turn")[TOOL]
    filler = replace(
        named(spans, "tts")[TOOL], span_id="f", start=request.end, end=request.end + 400 * MS
    )
    turn.attributes["turn.user_bot_latency_seconds"] = 1.42
    record = assemble([*spans, filler])[TOOL]
    assert record["perceived_ms"] == 1420
    assert "heard_ms" in record["inferred"]
    assert record["e2e_ms"] == assemble(SPANS["pipecat-seed1"])[TOOL]["e2e_ms"]


def test_a_pipecat_backchannel_is_no_turn():
    spans = SPANS["pipecat-seed1"]
    begins = named(spans, "tts")[PLAIN].end
    mm_hm = replace(named(spans, "stt")[0], span_id="m", start=begins, end=begins + 600 * MS)
    assert assemble([*spans, mm_hm]) == assemble(spans)


def said_by_livekit(spans, start, length_ms=300):
    turn = replace(
        named(spans, "agent_turn")[0], span_id="say", start=start, end=start + length_ms * MS
    )
    turn.attributes = {"lk.speech_id": "say"}
    return [turn, Span(turn.trace_id, "s", "say", "agent_speaking", start, turn.end, {}, [], {})]


def test_what_livekit_says_outside_an_answer():
    spans = SPANS["livekit-seed1"]
    tool, before = named(spans, "function_tool")[0], assemble(spans)
    record = assemble(spans + said_by_livekit(spans, tool.start))[TOOL]
    assert record["heard_ms"] == before[TOOL]["heard_ms"]
    assert record["perceived_ms"] == pytest.approx(607, abs=1)
    idle = said_by_livekit(spans, named(spans, "agent_turn")[FAILED].end + 1500 * MS)
    statuses = [record["status"] for record in assemble(spans + idle)]
    assert statuses[FAILED : FAILED + 3] == ["no_reply", "unprompted", "answered"]


def test_in_a_livekit_room_playback_is_an_estimate():
    spans = stored_spans("livekit-seed1")
    named(spans, "agent_speaking")[PLAIN].attributes["lk.participant_id"] = "PA_1"
    assert "heard_ms" in assemble(spans)[PLAIN]["inferred"]


def test_the_last_segments_tts_figures_are_not_taken_for_the_first():
    spans = stored_spans("livekit-seed1")
    attributes = named(spans, "tts_request")[PLAIN].attributes
    metrics = json.loads(attributes["lk.tts_metrics"])
    attributes["lk.tts_metrics"] = json.dumps(metrics | {"duration": 0.3})
    record = assemble(spans)[PLAIN]
    assert (record["e2e_ms"], round(record["heard_ms"])) == (None, 978)


@pytest.mark.parametrize("call", SPANS)
def test_a_framework_call_is_drawn(cli, call):
    events = json.loads(cli("perfetto", DATA / call / "spans.jsonl.gz").out)["traceEvents"]
    assert sum(event.get("tid") == 5 and event["ph"] == "X" for event in events) == 10
    assert {"asr_final", "llm", "tts", "playback", "barge_in"} <= {e["name"] for e in events}
