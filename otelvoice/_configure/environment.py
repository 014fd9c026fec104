"""The exporters that the standard OTEL_* variables ask for."""

import os
from collections.abc import Callable, Sequence
from typing import Any

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult

from otelvoice._support.losses import warn_once

_OTLP_BY_PROTOCOL = {"grpc": "otlp_proto_grpc", "http/protobuf": "otlp_proto_http"}


def requested_exporters(signal: str = "traces") -> list[str]:
    """Entry point names. As the specification says, OTLP is over HTTP unless told otherwise."""
    # The general endpoint is often one that takes only spans, as `otelvoice serve` is.
    own_endpoint = os.environ.get(f"OTEL_EXPORTER_OTLP_{signal.upper()}_ENDPOINT")
    default = (
        "otlp"
        if own_endpoint or (signal == "traces" and _otlp_setting(signal, "ENDPOINT"))
        else "none"
    )
    listed = os.environ.get(f"OTEL_{signal.upper()}_EXPORTER", "").strip().lower() or default
    names = [name.strip() for name in listed.split(",")]
    return list(
        dict.fromkeys(_otlp(signal) if n == "otlp" else n for n in names if n not in ("", "none"))
    )


def load_exporter(name: str, signal: str = "traces") -> Any:
    from importlib.metadata import entry_points  # slow to import, and often not needed

    try:
        for entry_point in entry_points(group=f"opentelemetry_{signal}_exporter", name=name):
            return entry_point.load()()
    except Exception as error:
        warn_once(name, f"the exporter {name!r} could not be set up: {error}")
        return None
    package = "opentelemetry-exporter-" + name.replace("_", "-")
    advice = f": pip install {package}" if name.startswith("otlp_") else ""
    warn_once(name, f"the exporter {name!r} is not installed{advice}")
    return None


class Unless(SpanExporter):
    """Passes spans on except while `redundant()`, which the app can make true at any time."""

    def __init__(self, exporter: SpanExporter, redundant: Callable[[], bool]) -> None:
        self._exporter = exporter
        self._redundant = redundant

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        return SpanExportResult.SUCCESS if self._redundant() else self._exporter.export(spans)

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return bool(self._exporter.force_flush(timeout_millis))

    def shutdown(self) -> None:
        self._exporter.shutdown()


def _otlp(signal: str) -> str:
    protocol = _otlp_setting(signal, "PROTOCOL") or "http/protobuf"
    if protocol not in _OTLP_BY_PROTOCOL:
        warn_once(protocol, f"the OTLP protocol {protocol!r} is not supported: using http/protobuf")
    return _OTLP_BY_PROTOCOL.get(protocol, "otlp_proto_http")


def _otlp_setting(signal: str, name: str) -> str:
    own = os.environ.get(f"OTEL_EXPORTER_OTLP_{signal.upper()}_{name}")
    return (own or os.environ.get(f"OTEL_EXPORTER_OTLP_{name}", "")).strip()
