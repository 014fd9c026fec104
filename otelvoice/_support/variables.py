"""OpenTelemetry's specification says to warn of an invalid setting and go on. Its SDK raises."""

import os
from collections.abc import Callable

from otelvoice._support.losses import warn_once


def _is_count(value: str) -> bool:
    return not value.strip() or int(value) >= 0


def _is_duration(value: str) -> bool:
    return float(value) > 0


def _is_installed(group: str) -> Callable[[str], bool]:
    def check(value: str) -> bool:
        from importlib.metadata import entry_points  # slow to import, and often not needed

        known = entry_points(group=f"opentelemetry_{group}").names
        if group != "propagator":
            return value in known
        names = [name.strip() for name in value.split(",")]
        return not value or all(name in known or name.lower() == "none" for name in names)

    return check


_COUNT = _is_count, "it must be a whole number, 0 or more"
_DURATION = _is_duration, "it must be a positive number of milliseconds"
_LIMITS = (
    *(f"{owner}ATTRIBUTE_COUNT" for owner in ("", "SPAN_", "EVENT_", "LINK_")),
    *(f"{owner}ATTRIBUTE_VALUE_LENGTH" for owner in ("", "SPAN_")),
    *("SPAN_EVENT_COUNT", "SPAN_LINK_COUNT"),
)
_RULES: dict[str, tuple[Callable[[str], bool], str]] = {
    **{f"OTEL_{limit}_LIMIT": _COUNT for limit in _LIMITS},
    "OTEL_METRIC_EXPORT_INTERVAL": _DURATION,
    "OTEL_METRICS_EXEMPLAR_FILTER": (
        lambda value: value in ("always_on", "always_off", "trace_based"),
        "it must be always_on, always_off or trace_based",
    ),
    "OTEL_PROPAGATORS": (_is_installed("propagator"), "it names one that is not installed"),
    "OTEL_PYTHON_METER_PROVIDER": (_is_installed("meter_provider"), "that is not installed"),
    "OTEL_PYTHON_TRACER_PROVIDER": (_is_installed("tracer_provider"), "that is not installed"),
}


def drop_invalid_variables() -> None:
    """Take them out of this process's environment, which is the only way past the SDK's checks."""
    for name, (is_valid, advice) in _RULES.items():
        if (value := os.environ.get(name)) is None:
            continue
        try:
            if is_valid(value):
                continue
        except ValueError:
            pass
        os.environ.pop(name, None)
        warn_once(name, f"{name}={value!r} is ignored: {advice}")
