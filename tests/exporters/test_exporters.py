import base64
import gc
import json
import tracemalloc
from importlib.metadata import entry_points

import pytest
from google.protobuf.json_format import ParseDict
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace.export import SimpleSpanProcessor, SpanExportResult

import otelvoice
from otelvoice._assembly import assembler, live
from otelvoice._assembly.live import LiveRecords
from otelvoice.exporters import ChromeTraceExporter, OTLPJsonLinesExporter, TurnRecordExporter
from otelvoice.exporters._sdk import from_sdk

from support.app import plain_turn
from support.cli import read_lines
from support.programs import wait_until

EXPORTERS = (OTLPJsonLinesExporter, TurnRecordExporter, ChromeTraceExporter)


def as_protobuf(line):
    def ids_in_base64(fields):
        for key in fields.keys() & {"traceId", "spanId", "parentSpanId"}:
            fields[key] = base64.b64encode(bytes.fromhex(fields[key])).decode()
        return fields

    return ParseDict(json.loads(line, object_hook=ids_in_base64), ExportTraceServiceRequest())


def comparable(request):
    """The official encoder leaves the sampled flag out, and writes an empty status."""
    for resource in request.resource_spans:
        for span in (span for scope in resource.scope_spans for span in scope.spans):
            span.status.SetInParent()
            for flagged in (span, *span.links):
                flagged.flags &= 0x300
    return request


def test_otlp_json_says_what_the_official_encoder_says(app, clock, tmp_path):
    plain_turn(clock, language="한국어", count=3, ratio=0.5, cached=False)
    with otelvoice.turn() as turn:
        turn.start_stage("tts", after=turn.stream("llm", "")).end(OSError("503"))
    odd = {"list": ["a", "b"], "inf": float("inf"), "minus": float("-inf"), "zero": 0, "no": ""}
    trace.get_tracer("x", "1").start_span("GET", kind=trace.SpanKind.CLIENT, attributes=odd).end()
    (line,) = app.save(tmp_path / "spans.jsonl").read_text().splitlines()
    assert comparable(as_protobuf(line)) == comparable(encode_spans(app.spans))


def test_text_that_is_not_unicode_costs_no_span(app, tmp_path):
    trace.get_tracer("x").start_span("open", attributes={"file": "caf\udce9"}).end()
    assert '"caf?"' in app.save(tmp_path / "spans.jsonl").read_text()


def test_by_name_on_any_provider(app, clock, tmp_path, monkeypatch, cli):
    monkeypatch.setenv("OTELVOICE_DIR", str(tmp_path))
    for name in ("otelvoice_spans", "otelvoice_turns", "otelvoice_perfetto"):
        (entry_point,) = entry_points(group="opentelemetry_traces_exporter", name=name)
        app.provider.add_span_processor(SimpleSpanProcessor(entry_point.load()()))
    turn = plain_turn(clock)
    turn.mark("playback_stop")
    app.provider.shutdown()
    assert read_lines(tmp_path / "turns.jsonl") == [turn.record()]
    assert cli.records(tmp_path / "spans.jsonl") == [turn.record()]
    assert cli("perfetto", tmp_path / "spans.jsonl").out == (tmp_path / "trace.json").read_text()


def test_a_record_is_written_even_if_no_more_spans_come(app, clock, tmp_path):
    turn = plain_turn(clock)
    TurnRecordExporter(tmp_path).export(app.spans)
    wait_until(lambda: (tmp_path / "turns.jsonl").stat().st_size)
    assert read_lines(tmp_path / "turns.jsonl") == [turn.record()]


def test_records_wait_for_their_spans_and_are_revised_by_late_ones(app, clock):
    records = LiveRecords(clock=lambda: clock.monotonic / 1e9)

    def after(seconds, spans=()):
        for span in spans:
            records.add(from_sdk(span))
        clock.sleep(seconds * 1000)
        return [(record.status, record.barge_in_ms) for record, _ in records.take()]

    turn = plain_turn(clock)
    assert after(299, app.spans[1:]) == []
    assert after(1) == [("incomplete", None)]
    assert after(1.9, app.spans[:1]) == []
    assert after(0.2) == [("answered", None)]
    assert after(5, app.spans) == []
    turn.mark("barge_in", ago_ms=150)
    turn.mark("playback_stop")
    assert after(5, app.spans) == [("answered", 150)]


def test_a_span_that_comes_after_its_turn_is_forgotten_is_counted(app, clock, monkeypatch):
    monkeypatch.setattr(live, "MAX_WRITTEN", 2)
    records = LiveRecords()
    for _ in range(5):
        plain_turn(clock)
    for span in app.spans:
        records.add(from_sdk(span))
    assert len(records.take(settle_s=0)) == 5
    records.add(from_sdk(app.spans[0]))
    assert records.take(settle_s=0, late_span_timeout_s=0) == []
    assert otelvoice.dropped() == {"spans too late for their record": 1}


def test_memory_is_flat_even_if_turns_never_complete(app, clock, tmp_path, monkeypatch):
    monkeypatch.setattr(live, "MAX_WRITTEN", 20)
    monkeypatch.setattr(live, "MAX_WAITING", 20)
    monkeypatch.setattr(assembler, "_REMEMBERED_EVICTIONS", 20)
    exporters = [TurnRecordExporter(tmp_path), ChromeTraceExporter(tmp_path, max_turns=5)]

    def memory_after(turns):
        for number in range(turns):
            with trace.get_tracer("x").start_as_current_span("call"):
                trace.get_tracer("x").start_span("unrelated").end()
                plain_turn(clock, conversation=number)
            for exporter in exporters:
                exporter.export(app.spans[: -2 if number % 2 else None])
            app.clear()
        for exporter in exporters:
            exporter.force_flush()
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        warm = memory_after(200)
        growth = memory_after(800) - warm
    finally:
        tracemalloc.stop()
    for exporter in exporters:
        exporter.shutdown()
    assert growth < 800 * 50  # a kept turn is several thousand bytes
    assert len(read_lines(tmp_path / "turns.jsonl")) == 1000


def test_rotation_loses_nothing(app, clock, tmp_path, cli):
    exporter = OTLPJsonLinesExporter(tmp_path, rotate_bytes=10_000)
    for number in range(20):
        plain_turn(clock, number)
    for span in app.spans:
        exporter.export([span])
    sizes = [file.stat().st_size for file in tmp_path.iterdir()]
    assert len(sizes) > 5
    assert max(sizes) <= 10_000
    assert [(r["id"], r["heard_ms"]) for r in cli.records(tmp_path)] == [
        (str(number), 1200) for number in range(20)
    ]


def test_a_torn_line_does_not_spoil_the_next_run(app, clock, tmp_path, cli):
    (tmp_path / "spans.jsonl").write_text('{"resourceSpans":[{"resource":{"attributes":[')
    turn = plain_turn(clock)
    result = cli("records", app.save(tmp_path / "spans.jsonl"))
    assert json.loads(result.out) == turn.record()
    assert "line 1 skipped: it is cut short" in result.err


def test_each_writer_keeps_its_perfetto_trace(app, clock, tmp_path):
    def write(exporter, name):
        app.clear()
        plain_turn(clock, name)
        exporter.export(app.spans)
        return exporter

    write(ChromeTraceExporter(tmp_path), "earlier").shutdown()
    running = write(ChromeTraceExporter(tmp_path), "running")
    write(ChromeTraceExporter(tmp_path), "beside").shutdown()
    running.shutdown()
    traces = [file.read_text() for file in tmp_path.glob("trace*.json")]
    for name in ("earlier", "running", "beside"):
        assert sum(f"{name}: 1,200 ms" in text for text in traces) == 1
    assert "running" in (tmp_path / "trace.json").read_text()


@pytest.mark.parametrize("kind", EXPORTERS)
def test_a_folder_that_cannot_be_written(app, clock, tmp_path, caplog, kind):
    (tmp_path / "file").touch()
    plain_turn(clock)
    exporter = kind(tmp_path / "file" / "out")
    assert exporter.export(app.spans) is SpanExportResult.FAILURE
    exporter.export(app.spans)
    exporter.shutdown()
    assert ["cannot write" in message for message in caplog.messages] == [True]
    assert sum(otelvoice.dropped().values()) >= 1
