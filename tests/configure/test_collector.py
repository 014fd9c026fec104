"""Spans sent to Rotel, a real collector, which forwards them to the test."""

import gzip
import json
import re
from types import SimpleNamespace

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from support.cli import read_lines
from support.programs import (
    collector,
    free_port,
    http_server,
    run_app,
    wait_until,
)


@pytest.fixture
def rotel():
    span_ids = []

    def receive(handler, body):
        for resource in ExportTraceServiceRequest.FromString(gzip.decompress(body)).resource_spans:
            span_ids.extend(s.span_id.hex() for scope in resource.scope_spans for s in scope.spans)
        handler.send_response(200)
        handler.send_header("Content-Type", "application/x-protobuf")
        handler.send_header("Content-Length", "0")
        handler.end_headers()

    with http_server(receive) as sink, collector(sink) as (urls, _):
        yield SimpleNamespace(urls=urls, span_ids=span_ids)


def ids_in(folder):
    return sorted(re.findall(r'"spanId":"(\w+)"', (folder / "spans.jsonl").read_text()))


@pytest.mark.parametrize("protocol", ["http/protobuf", "grpc"])
def test_the_same_spans_reach_the_collector(tmp_path, rotel, protocol):
    run_app(
        tmp_path,
        'otelvoice.configure(".")\nfor n in range(20): one_turn(n)',
        OTEL_EXPORTER_OTLP_ENDPOINT=rotel.urls[protocol],
        **({"OTEL_EXPORTER_OTLP_PROTOCOL": protocol} if protocol == "grpc" else {}),
    )
    wait_until(lambda: len(rotel.span_ids) >= 100)
    assert sorted(rotel.span_ids) == ids_in(tmp_path)


@pytest.mark.parametrize("app_exports", [True, False])
def test_with_the_apps_provider_each_span_arrives_once(tmp_path, rotel, app_exports):
    code = f"""
        from opentelemetry import trace
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
        trace.set_tracer_provider(TracerProvider())
        otelvoice.configure(".")
        if {app_exports}:
            trace.get_tracer_provider().add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        one_turn()
    """
    for _ in range(2):  # by the time the second run's spans arrive, any doubles of the first have
        run_app(tmp_path, code, OTEL_EXPORTER_OTLP_ENDPOINT=rotel.urls["http/protobuf"])
    wait_until(lambda: set(rotel.span_ids) == set(ids_in(tmp_path)))
    assert len(rotel.span_ids) == 10


def test_a_collector_that_is_down_costs_no_file_and_is_counted(tmp_path):
    out, _ = run_app(
        tmp_path,
        """
        import json
        otelvoice.configure(".")
        for n in range(10):
            one_turn(n)
        otelvoice.shutdown()
        print(json.dumps(otelvoice.dropped()))
        """,
        OTEL_EXPORTER_OTLP_ENDPOINT=f"http://127.0.0.1:{free_port()}",
    )
    assert len(read_lines(tmp_path / "turns.jsonl")) == 10
    assert json.loads(out) == {"spans not sent to otlp_proto_http": 50}
