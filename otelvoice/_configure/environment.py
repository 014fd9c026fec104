"""The exporters that the standard OTEL_* variables ask for."""

import os
from typing import Any

from otelvoice._support.losses import warn_once

_OTLP_BY_PROTOCOL = {"grpc": "otlp_proto_grpc", "http/protobuf": "otlp_proto_http"}


def requested_exporters(signal: str = "traces") -> list[str]:
    """Entry point names. As the specification says, OTLP is over HTTP unless told otherwise."""
    # The general endpoint turns on only traces: many, such as `otelvoice serve`, take no metrics.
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


def _otlp(signal: str) -> str:
    protocol = _otlp_setting(signal, "PROTOCOL") or "http/protobuf"
    if protocol not in _OTLP_BY_PROTOCOL:
        warn_once(protocol, f"the OTLP protocol {protocol!r} is not supported: using http/protobuf")
    return _OTLP_BY_PROTOCOL.get(protocol, "otlp_proto_http")


def _otlp_setting(signal: str, name: str) -> str:
    own = os.environ.get(f"OTEL_EXPORTER_OTLP_{signal.upper()}_{name}")
    return (own or os.environ.get(f"OTEL_EXPORTER_OTLP_{name}", "")).strip()
