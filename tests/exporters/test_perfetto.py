import json
from collections import Counter

from hypothesis import HealthCheck, given, settings
from opentelemetry import trace

import otelvoice
from otelvoice.exporters import ChromeTraceExporter

from support import random_turns
from support.app import plain_turn, work
from support.cli import write_lines
from support.programs import query_perfetto


def events_of(cli, path, *phases):
    result = cli("perfetto", path)
    assert result.code == 0, result.err
    return [event for event in json.loads(result.out)["traceEvents"] if event["ph"] in phases]


def test_tracks_and_times_in_microseconds(app, clock, tmp_path, cli):
    plain_turn(clock, "q01")
    events = events_of(cli, app.save(tmp_path / "spans.jsonl"), "X", "i")
    assert {e["name"]: (e["tid"], e["ts"], e.get("dur")) for e in events} == {
        "q01: 1,200 ms": (5, 0, 1_200_000),
        "speech_end": (4, 0, None),
        "endpoint": (4, 0, 500_000),
        "asr_final": (1, 500_000, 100_000),
        "retrieve": (1, 600_000, 50_000),
        "llm": (1, 650_000, 380_000),
        "first_token": (1, 950_000, None),
        "tts": (2, 1_030_000, 170_000),
        "first_audio": (2, 1_150_000, None),
        "playback": (3, 1_150_000, 50_000),
        "playback_start": (3, 1_200_000, None),
    }


def test_a_process_for_each_conversation_and_for_each_unnamed_overlap(app, clock, tmp_path, cli):
    for conversation in ("a", "b", "a", None, None):
        plain_turn(clock, conversation=conversation)
    overlapping = otelvoice.start_turn()
    plain_turn(clock)
    overlapping.end()
    events = events_of(cli, app.save(tmp_path / "spans.jsonl"), "M")
    names = [event["args"]["name"] for event in events if event["name"] == "process_name"]
    assert names == ["conversation a", "conversation b", "turns", "turns (2)"]


def test_other_libraries_spans_show_as_detail(app, tmp_path, cli):
    tracer = trace.get_tracer("http")
    with otelvoice.turn() as turn, turn.stage("llm"), tracer.start_as_current_span("POST"):
        tracer.start_span("connect").end()
    tracer.start_span("unrelated").end()
    events = events_of(cli, app.save(tmp_path / "spans.jsonl"), "X")
    assert {event["name"] for event in events if event["tid"] % 10 == 8} == {"POST", "connect"}


def test_records_alone_are_drawn_as_their_stages(tmp_path, cli):
    record = {"id": "a", "endpoint_ms": 500, "asr_ms": 100, "e2e_ms": 900}
    events = events_of(cli, write_lines(tmp_path / "turns.jsonl", [record] * 2), "X")
    drawn = [(event["ts"], event["dur"]) for event in events if event["name"] == "asr_final"]
    assert drawn == [(500_000, 100_000), (1_900_000, 100_000)]


def test_the_live_trace_holds_the_latest_turns(app, clock, tmp_path):
    for number in range(5):
        plain_turn(clock, number)
    ChromeTraceExporter(tmp_path, max_turns=2).export(app.spans)
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert [event["args"]["id"] for event in events if "id" in event.get("args", {})] == ["3", "4"]


def test_it_refuses_to_overwrite_spans(app, clock, tmp_path, cli):
    plain_turn(clock)
    spans = app.save(tmp_path / "spans.jsonl")
    assert "holds spans" in cli.error("perfetto", tmp_path, "-o", spans)
    assert len(cli.records(spans)) == 1


def test_the_real_importer_keeps_every_slice_and_arrow(app, clock, tmp_path, cli):
    @settings(suppress_health_check=list(HealthCheck), max_examples=150)
    @given(script=random_turns.steps)
    def perform(script):
        random_turns.perform(script, clock, conversation=len(script) % 3 or None)

    perform()
    plain_turn(clock, '<b>"\\ 한')
    out = tmp_path / "trace.json"
    assert cli("perfetto", app.save(tmp_path / "spans.jsonl"), "-o", out).code == 0
    events = json.loads(out.read_text())["traceEvents"]
    sql = "select name, ts, dur from slice union all select 'arrow', 0, 0 from flow"
    kept = Counter((r["name"], int(r["ts"]), int(r["dur"])) for r in query_perfetto(out, sql))
    written = Counter(
        ("arrow", 0, 0) if e["ph"] == "f" else (e["name"], e["ts"] * 1000, e.get("dur", 0) * 1000)
        for e in events
        if e["ph"] in "Xif"
    )
    assert kept == written
    assert written["arrow", 0, 0] > 10


def test_arrows_lead_from_text_to_its_synthesis(app, clock, tmp_path, cli):
    plain_turn(clock)
    with otelvoice.turn() as turn, turn.stage("llm"), turn.stage("tts"):
        for _ in range(2):
            work(turn, clock, "tts.chunk", 100, after=work(turn, clock, "llm.chunk", 100))
    out = tmp_path / "trace.json"
    cli("perfetto", app.save(tmp_path / "spans.jsonl"), "-o", out)
    sql = """select a.name || ' > ' || b.name as arrow from flow
        join slice a on a.id = slice_out join slice b on b.id = slice_in order by a.ts"""
    arrows = [row["arrow"] for row in query_perfetto(out, sql)]
    assert arrows == ["llm > tts", "llm.chunk > tts.chunk", "llm.chunk > tts.chunk"]
