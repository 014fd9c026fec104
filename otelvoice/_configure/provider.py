"""The tracer provider that is used until the app sets one of its own."""

import os
import random
from collections.abc import Callable
from functools import cache
from typing import Any

from opentelemetry import trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator

from otelvoice._configure.compat import delegating_tracer, set_replaceable_provider
from otelvoice._model import names
from otelvoice._support.process import on_fork
from otelvoice._support.settings import settings
from otelvoice._tracing.limits import has_attribute_limits

OnProvider = Callable[[trace.TracerProvider], None]


class UnseededIds(RandomIdGenerator):
    """The SDK draws ids from `random`, so an app that seeds it would repeat them in every run."""

    def __init__(self) -> None:
        self._random = random.Random()
        on_fork(self._random.seed)

    def generate_span_id(self) -> int:
        return self._random.getrandbits(64) or 1

    def generate_trace_id(self) -> int:
        return self._random.getrandbits(128) or 1


class FallbackProvider(TracerProvider):
    """Libraries keep their tracers, so this one's switch to the app's provider once it is set."""

    def __init__(self, resource: Resource, on_app_provider: OnProvider) -> None:
        super().__init__(resource=resource, id_generator=UnseededIds())
        self._on_app_provider = on_app_provider
        self._processors = 0

    def add_span_processor(self, span_processor: SpanProcessor) -> None:
        super().add_span_processor(span_processor)
        self._processors += 1
        settings.adds_totals_later = None

    def take_totals_late(self) -> None:
        """Only while ours is the one processor, as any other would see spans without totals."""
        if self._processors == 1 and not has_attribute_limits():
            settings.adds_totals_later = self

    def get_tracer(self, *args: Any, **kwargs: Any) -> trace.Tracer:
        own = super().get_tracer(*args, **kwargs)
        if args[:1] == ("otelvoice",):  # ours is asked for again when the provider changes
            return own

        @cache
        def tracer_of(provider: trace.TracerProvider) -> trace.Tracer:
            if provider is self or isinstance(provider, trace.ProxyTracerProvider):
                return own
            self._on_app_provider(provider)
            return provider.get_tracer(*args, **kwargs)

        return delegating_tracer(lambda: tracer_of(trace.get_tracer_provider()))


def ensure_provider(service: str | None, on_app_provider: OnProvider) -> trace.TracerProvider:
    """The app's provider or, if it has not set one yet, a fallback."""
    if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
        is_named = service and "OTEL_SERVICE_NAME" not in os.environ
        resource = Resource.create({names.SERVICE: str(service)} if is_named else {})
        set_replaceable_provider(FallbackProvider(resource, on_app_provider))
    return trace.get_tracer_provider()
