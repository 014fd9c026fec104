"""Each private name of OpenTelemetry's that we use: it works today, and its loss is survived."""

import asyncio
import contextvars

import pytest
from opentelemetry import context, trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.instrumentation.utils import is_instrumentation_enabled
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider

from otelvoice._configure import compat
from otelvoice._configure.duplicates import app_exports_to

from support.app import App
from support.programs import run_app


@pytest.fixture
def provider():
    return TracerProvider(shutdown_on_exit=False)


def test_the_app_can_replace_our_provider(tmp_path):
    code = """
        from opentelemetry import trace
        from opentelemetry.sdk.trace import TracerProvider
        otelvoice.configure()
        print(type(trace.get_tracer_provider()).__name__)
        trace.set_tracer_provider(TracerProvider())
        print(type(trace.get_tracer_provider()).__name__)
    """
    assert run_app(tmp_path, code) == ("FallbackProvider\nTracerProvider\n", "")


def test_without_the_global_our_provider_is_set_in_the_public_way(monkeypatch, provider, caplog):
    held = [trace.ProxyTracerProvider()]
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", None)
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: held[-1])
    monkeypatch.setattr(trace, "set_tracer_provider", held.append)
    compat.set_replaceable_provider(provider)
    assert (held[-1], "no _TRACER_PROVIDER" in caplog.text) == (provider, True)


def test_a_decorator_made_early_uses_the_tracer_of_each_call(caplog):
    apps = [App()]
    tracer = compat.delegating_tracer(lambda: apps[-1].provider.get_tracer("library"))

    @tracer.start_as_current_span("work")
    async def work():
        return trace.get_current_span().name

    assert asyncio.run(work()) == "work"
    apps.append(App())
    assert asyncio.run(work()) == "work"
    assert ([len(app.spans) for app in apps], caplog.text) == ([1, 1], "")


def test_without_the_proxys_hook_the_current_tracer_is_kept(monkeypatch, provider, caplog):
    monkeypatch.delattr(trace.ProxyTracer, "_tracer")
    tracer = provider.get_tracer("library")
    assert compat.delegating_tracer(lambda: tracer) is tracer
    assert "no ProxyTracer._tracer" in caplog.text


def test_span_processors(provider, caplog):
    provider.add_span_processor(processor := SpanProcessor())
    assert list(compat.span_processors(provider)) == [processor]
    assert (compat.span_processors(trace.NoOpTracerProvider()), caplog.text) == ((), "")
    del provider._active_span_processor._span_processors
    assert compat.span_processors(provider) == ()
    assert "no _span_processors" in caplog.text


def test_an_otlp_exporters_endpoint(provider, caplog):
    exporter = OTLPSpanExporter("http://127.0.0.1:1/v1/traces")
    assert (compat.otlp_endpoint(exporter), caplog.text) == ("http://127.0.0.1:1/v1/traces", "")
    processor = SpanProcessor()
    processor.exporter = exporter
    provider.add_span_processor(processor)
    del exporter._endpoint
    assert not app_exports_to(exporter, provider)
    assert "no OTLPSpanExporter._endpoint" in caplog.text


def test_instrumentation_is_suppressed(monkeypatch, caplog):
    thread = contextvars.copy_context()
    thread.run(compat.suppress_instrumentation)
    assert (thread.run(is_instrumentation_enabled), caplog.text) == (False, "")
    monkeypatch.delattr(context, "_SUPPRESS_INSTRUMENTATION_KEY")
    compat.suppress_instrumentation()
    assert "no _SUPPRESS_INSTRUMENTATION_KEY" in caplog.text
