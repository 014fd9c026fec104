"""Living beside the app's tracer provider. The only module that touches the SDK's internals."""

import os
import random

from opentelemetry import trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SpanExporter
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator

from otelvoice._model import names
from otelvoice._model.process import on_fork

_WRAPPER_DEPTH = 4


class UnseededIds(RandomIdGenerator):
    """The SDK draws from `random`, so an app that seeds it would repeat its ids in every run."""

    def __init__(self) -> None:
        self._random = random.Random()
        on_fork(self._random.seed)

    def generate_span_id(self) -> int:
        return self._random.getrandbits(64) or 1

    def generate_trace_id(self) -> int:
        return self._random.getrandbits(128) or 1


def ensure_provider(service: str | None) -> trace.TracerProvider:
    """The app's provider or, until it sets one, a stand-in."""
    if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
        named = (
            {names.SERVICE: service} if service and "OTEL_SERVICE_NAME" not in os.environ else {}
        )
        provider = TracerProvider(resource=Resource.create(named), id_generator=UnseededIds())
        # `set_tracer_provider` works once only, and that once belongs to the app.
        trace._TRACER_PROVIDER = provider
        if trace.get_tracer_provider() is not provider:
            trace.set_tracer_provider(provider)
    return trace.get_tracer_provider()


def app_exporters() -> list[SpanExporter]:
    """The exporters on the global provider, found through whatever wraps them."""
    multiplexer = getattr(trace.get_tracer_provider(), "_active_span_processor", None)
    level = list(getattr(multiplexer, "_span_processors", ()))
    exporters = []
    for _ in range(_WRAPPER_DEPTH):
        level = [
            value
            for owner in level
            for value in list(getattr(owner, "__dict__", {}).values())
            if hasattr(type(value), "shutdown")
        ]
        exporters += [value for value in level if isinstance(value, SpanExporter)]
    return exporters


def app_has_twin(exporter: SpanExporter) -> bool:
    """Whether the app already sends its spans where `exporter` would."""
    return _destination(exporter) in map(_destination, app_exporters())


def _destination(exporter: SpanExporter) -> object:
    if "otlp" in type(exporter).__module__.split("."):
        return "a collector"
    return type(exporter), getattr(exporter, "_path", None)
