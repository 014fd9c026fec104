"""Every use of OpenTelemetry's private names. Each falls back, with a warning, if it is gone."""

from collections.abc import Callable, Sequence

from opentelemetry import context, trace
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import SpanExporter

from otelvoice._support.losses import warn_once

_MAY_REPEAT = "a span may be exported twice, by the app and by otelvoice"
_SET_IT_FIRST = "the app must set its tracer provider before it calls otelvoice.configure()"


def set_replaceable_provider(provider: trace.TracerProvider) -> None:
    """`set_tracer_provider` works only once in a process, and that call is left for the app."""
    trace._TRACER_PROVIDER = provider
    if trace.get_tracer_provider() is not provider:
        _warn_gone("_TRACER_PROVIDER", _SET_IT_FIRST)
        trace.set_tracer_provider(provider)


def delegating_tracer(current: Callable[[], trace.Tracer]) -> trace.Tracer:
    """A tracer that hands each new span to `current()`, even when it is used as a decorator."""
    if hasattr(trace.ProxyTracer, "_tracer"):
        return _DelegatingTracer(current)
    _warn_gone("ProxyTracer._tracer", _SET_IT_FIRST)
    return current()


class _DelegatingTracer(trace.ProxyTracer):
    def __init__(self, current: Callable[[], trace.Tracer]) -> None:
        self._current = current

    @property
    def _tracer(self) -> trace.Tracer:
        return self._current()


def span_processors(provider: trace.TracerProvider) -> Sequence[SpanProcessor]:
    try:
        return provider._active_span_processor._span_processors  # type: ignore[attr-defined,no-any-return]
    except AttributeError:
        if isinstance(provider, TracerProvider):  # other makers' providers never had it
            _warn_gone("_span_processors", _MAY_REPEAT)
        return ()


def otlp_endpoint(exporter: SpanExporter) -> str | None:
    """A URL, or for gRPC `HOST:PORT`."""
    if isinstance(endpoint := getattr(exporter, "_endpoint", None), str):
        return endpoint
    _warn_gone("OTLPSpanExporter._endpoint", _MAY_REPEAT)
    return None


def suppress_instrumentation() -> None:
    """Keep this thread's HTTP requests from being traced, or each export would make more spans."""
    if key := getattr(context, "_SUPPRESS_INSTRUMENTATION_KEY", None):
        context.attach(context.set_value(key, True))
    else:
        _warn_gone("_SUPPRESS_INSTRUMENTATION_KEY", "otelvoice's own requests may be traced")


def _warn_gone(name: str, consequence: str) -> None:
    warn_once(name, f"this version of OpenTelemetry has no {name}, so {consequence}")
