"""Living beside the app's tracer provider. The only module that touches the SDK's internals."""

import os
import random
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any
from urllib.parse import urlsplit

from opentelemetry import trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SpanExporter
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator
from opentelemetry.sdk.trace.sampling import DEFAULT_ON
from opentelemetry.sdk.util.instrumentation import InstrumentationScope

from otelvoice._configure.quick_span import QuickSpan, QuickTracer
from otelvoice._model import names
from otelvoice._support.process import on_fork
from otelvoice._support.version import VERSION

_WRAPPER_DEPTH = 4
_SCOPE = InstrumentationScope("otelvoice", VERSION)


class UnseededIds(RandomIdGenerator):
    """The SDK draws from `random`, so an app that seeds it would repeat its ids in every run."""

    def __init__(self) -> None:
        self._random = random.Random()
        on_fork(self._random.seed)

    def generate_span_id(self) -> int:
        return self._random.getrandbits(64) or 1

    def generate_trace_id(self) -> int:
        return self._random.getrandbits(128) or 1


def _changes_spans(variable: str) -> bool:
    return variable.startswith("OTEL_") and variable.endswith("_LIMIT")


class StandIn(TracerProvider):
    """Its tracers, which libraries keep, move to the app's provider once there is one."""

    def __init__(
        self, resource: Resource, on_handover: Callable[[trace.TracerProvider], None]
    ) -> None:
        super().__init__(resource=resource, id_generator=UnseededIds())
        self._on_handover = on_handover
        self._is_plain = not any(_changes_spans(name) for name in os.environ)

    def quick_tracer(self, on_end: Callable[[QuickSpan], None]) -> QuickTracer | None:
        """Unless the app has a processor, a sampler or limits of its own, which need SDK spans."""
        is_ours_alone = len(self._active_span_processor._span_processors) == 1
        if not (self._is_plain and is_ours_alone and self.sampler is DEFAULT_ON):
            return None
        return QuickTracer(self, _SCOPE, on_end)

    def get_tracer(self, *args: Any, **kwargs: Any) -> trace.Tracer:
        own = super().get_tracer(*args, **kwargs)

        @cache
        def tracer_of(provider: trace.TracerProvider) -> trace.Tracer:
            if provider is self or isinstance(provider, trace.ProxyTracerProvider):
                return own
            self._on_handover(provider)
            return provider.get_tracer(*args, **kwargs)

        return _FollowingTracer(lambda: tracer_of(trace.get_tracer_provider()))


class _FollowingTracer(trace.ProxyTracer):
    """The API's proxy, except that it never settles on a tracer."""

    def __init__(self, current: Callable[[], trace.Tracer]) -> None:
        self._current = current

    @property
    def _tracer(self) -> trace.Tracer:
        return self._current()


def ensure_provider(
    service: str | None, on_handover: Callable[[trace.TracerProvider], None]
) -> trace.TracerProvider:
    """The app's provider or, until it sets one, a stand-in."""
    if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
        named = (
            {names.SERVICE: service} if service and "OTEL_SERVICE_NAME" not in os.environ else {}
        )
        provider = StandIn(Resource.create(named), on_handover)
        # `set_tracer_provider` works once only, and that once belongs to the app.
        trace._TRACER_PROVIDER = provider
        if trace.get_tracer_provider() is not provider:
            trace.set_tracer_provider(provider)
    return trace.get_tracer_provider()


def _exporters_on(providers: Iterable[trace.TracerProvider]) -> list[SpanExporter]:
    """Found through whatever wraps them."""
    multiplexers = (getattr(provider, "_active_span_processor", None) for provider in providers)
    level = [p for each in multiplexers for p in getattr(each, "_span_processors", ())]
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


def app_has_twin(exporter: SpanExporter, providers: Iterable[trace.TracerProvider]) -> bool:
    """Whether the app already sends its spans where `exporter` would."""
    return _destination(exporter) in map(_destination, _exporters_on(providers))


def _destination(exporter: SpanExporter) -> object:
    if "otlp" in type(exporter).__module__.split("."):
        endpoint = str(getattr(exporter, "_endpoint", ""))  # gRPC's has no scheme
        return urlsplit(endpoint if "//" in endpoint else f"//{endpoint}").hostname
    return type(exporter), getattr(exporter, "_path", None)
