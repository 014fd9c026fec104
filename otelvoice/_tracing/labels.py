"""Turns the app's values into valid span attributes."""

import math
from collections.abc import Mapping
from enum import Enum
from typing import Any

from otelvoice._model import names
from otelvoice._support.losses import count_dropped, warn_once

MAX_TEXT = 16_384
# Past 128 attributes or events on a span the SDK drops some, which could be our own.
MAX_LABELS = 64
MAX_MARKS = 64


def as_text(value: object) -> str:
    if type(value) is str and value.isascii() and len(value) <= MAX_TEXT:
        return value
    try:
        text = str(value)[:MAX_TEXT]
    except Exception:
        return f"<{type(value).__name__}>"
    # A lone surrogate would make every encoder refuse the whole batch.
    return text if text.isascii() else text.encode(errors="replace").decode()


def add_labels(labels: dict[str, Any], new: Mapping[str, object]) -> dict[str, Any]:
    """Add to `labels` those of `new` that can be kept, and return them."""
    added = {}
    for key, value in new.items():
        if value is None:
            continue
        if key.startswith(names.PREFIX) or (len(labels) >= MAX_LABELS and key not in labels):
            count_dropped("labels")
            warn_once(
                "labels",
                f"label {key!r} was dropped: a span takes {MAX_LABELS} labels, "
                f"and none may begin with {names.PREFIX!r}",
            )
            continue
        key = as_text(key)
        labels[key] = added[key] = as_text(value) if type(value) is str else _as_attribute(value)
    return added


def _as_attribute(value: Any) -> object:
    if isinstance(value, Enum):
        value = value.value
    elif type(value).__module__ == "numpy" and getattr(value, "shape", None) == ():
        value = value.item()
    if type(value) is bool or (type(value) is int and -(2**63) <= value < 2**63):
        return value
    if type(value) is float and math.isfinite(value):
        return value
    return as_text(value)
