"""Finds out whether the app already exports to a place, so that no span arrives there twice."""

from collections.abc import Iterator
from urllib.parse import urlsplit

from opentelemetry import trace
from opentelemetry.sdk.trace.export import SpanExporter

from otelvoice._configure.compat import otlp_endpoint, span_processors
from otelvoice._support.losses import warn_once

_MAX_WRAPPERS = 4
_GRPC_PORT, _HTTP_PORT = 4317, 4318  # one collector listens on both


def app_exports_to(exporter: SpanExporter, provider: trace.TracerProvider) -> bool:
    """Whether `provider` already sends its spans where `exporter` would. False if unsure."""
    ours = _destination(exporter)
    if ours is None or ours not in map(_destination, _exporters_on(provider)):
        return False
    warn_once(ours, f"the app already exports its spans to {ours}, so they are not sent again")
    return True


def _exporters_on(provider: trace.TracerProvider) -> Iterator[SpanExporter]:
    """Looks inside batch processors, and whatever else wraps an exporter."""
    level: list[object] = list(span_processors(provider))
    for _ in range(_MAX_WRAPPERS):
        level = [
            value
            for owner in level
            for value in list(getattr(owner, "__dict__", {}).values())
            if hasattr(type(value), "shutdown")
        ]
        yield from (value for value in level if isinstance(value, SpanExporter))


def _destination(exporter: SpanExporter) -> str | None:
    kind = type(exporter)
    if any(base.__module__.startswith("opentelemetry.exporter.otlp.proto") for base in kind.mro()):
        return _address(otlp_endpoint(exporter))
    if path := getattr(exporter, "_path", None):  # one of our file exporters
        return str(path)
    return _address(getattr(exporter, "endpoint", None)) or f"{kind.__module__}.{kind.__name__}"


def _address(endpoint: object) -> str | None:
    """Host, port and path. Any password in the URL is left out, since this is logged."""
    if not isinstance(endpoint, str):
        return None
    try:
        url = urlsplit(endpoint if "//" in endpoint else f"//{endpoint}")
        port = url.port or (80 if url.scheme == "http" else 443)
    except ValueError:
        return None
    ports = f"{_GRPC_PORT} or {_HTTP_PORT}" if port in (_GRPC_PORT, _HTTP_PORT) else port
    return f"{url.hostname}{url.path.rstrip('/').removesuffix('/v1/traces')}, port {ports}"
