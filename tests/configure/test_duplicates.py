"""Which of otelvoice's exporters are skipped because the app already exports to the same place."""

from contextlib import contextmanager

import pytest
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as Grpc
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter as Http
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, ConsoleSpanExporter

from otelvoice._configure.duplicates import app_exports_to
from otelvoice.exporters import OTLPJsonLinesExporter

from support.programs import http_server, run_app

HOST = "127.0.0.1"


def is_skipped(ours, apps):
    """No span is made, so nothing is sent."""
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(BatchSpanProcessor(apps))
    try:
        return app_exports_to(ours, provider)
    finally:
        provider.shutdown()


@pytest.mark.parametrize(
    ("ours", "apps", "expected"),
    [
        (f"http://{HOST}:4318/v1/traces", f"http://{HOST}:4318/v1/traces/", True),
        (f"http://{HOST}:4318/v1/traces", f"{HOST}:4317", True),
        (f"https://{HOST}/v1/traces", f"https://{HOST}:443/v1/traces", True),
        (f"http://{HOST}:4318/v1/traces", f"http://{HOST}:6006/v1/traces", False),
        (f"http://{HOST}:4380/v1/traces", f"{HOST}:4317", False),
        (f"http://{HOST}:4318/v1/traces", "http://127.0.0.2:4318/v1/traces", False),
        (f"https://{HOST}/a/v1/traces", f"https://{HOST}/b/v1/traces", False),
        (f"http://{HOST}:port/v1/traces", f"http://{HOST}:port/v1/traces", False),
    ],
)
def test_otlp_addresses(ours, apps, expected, caplog):
    assert is_skipped(Http(ours), Http(apps) if "//" in apps else Grpc(apps)) == expected
    assert ("already exports" in caplog.text) == expected


def test_the_log_shows_no_password(caplog):
    url = f"https://me:secret@{HOST}/v1/traces?key=secret"
    assert is_skipped(Http(url), Http(url))
    assert (HOST in caplog.text, "secret" in caplog.text) == (True, False)


def test_files_and_other_exporters(tmp_path):
    ours = OTLPJsonLinesExporter(tmp_path / "a")
    assert is_skipped(ours, OTLPJsonLinesExporter(tmp_path / "a"))
    assert not is_skipped(ours, OTLPJsonLinesExporter(tmp_path / "b"))
    assert not is_skipped(ours, ConsoleSpanExporter())
    assert is_skipped(ConsoleSpanExporter(), ConsoleSpanExporter())


@contextmanager
def receiver():
    """Yields its URL, and the names of the spans that it has been sent."""
    found = []

    def receive(handler, body):
        for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
            found.extend(span.name for scope in resource.scope_spans for span in scope.spans)
        handler.send_response(200)
        handler.end_headers()

    with http_server(receive) as url:
        yield url, found


APP = """
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
provider = TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter(sys.argv[1] + "/v1/traces")))
"""


def test_two_ports_of_one_host_both_get_the_spans(tmp_path):
    code = APP + "trace.set_tracer_provider(provider); otelvoice.configure(); one_turn()"
    with receiver() as (apps_url, apps), receiver() as (our_url, ours):
        _, err = run_app(tmp_path, code, apps_url, OTEL_EXPORTER_OTLP_ENDPOINT=our_url)
    assert (len(apps), ours, err) == (5, apps, "")


def test_only_the_spans_of_the_provider_that_exports_are_skipped(tmp_path):
    code = (
        APP + "otelvoice.configure(); one_turn(); trace.set_tracer_provider(provider); one_turn()"
    )
    with receiver() as (url, found):
        _, err = run_app(tmp_path, code, url, OTEL_EXPORTER_OTLP_ENDPOINT=url)
    assert (len(found), found.count("voice.turn"), err.count("already exports")) == (10, 2, 1)
