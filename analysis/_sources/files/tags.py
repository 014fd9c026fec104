"""What the formats other than OTLP have in common."""

from collections.abc import Mapping
from typing import Any

# Exporters put the scope, the status and the resource among a span's own tags.
_ADDED_BY_EXPORTERS = ("otel.", "telemetry.", "service.", "internal.", "sampler.", "w3c.")
_ALSO_ADDED = ("span.kind", "error", "deployment.environment")


def hex_id(text: str, digits: int = 16) -> str:
    return text.lower().removeprefix("0x").zfill(digits)


def own_attributes(tags: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: value
        for key, value in tags.items()
        if not key.startswith(_ADDED_BY_EXPORTERS) and key not in _ALSO_ADDED
    }


def status_of(tags: Mapping[str, Any]) -> tuple[bool, str]:
    """Whether the span failed, and the message. Zipkin has that in the `error` tag itself."""
    error = tags.get("error", False)
    failed = error not in (False, "false") or tags.get("otel.status_code") == "ERROR"
    message = tags.get("otel.status_description") or (error not in (True, "true") and error)
    return failed, str(message) if failed and message else ""
