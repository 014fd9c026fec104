"""Frameworks put what was said on their spans. Ours go out without it, unless it was asked for."""

from collections.abc import Mapping
from typing import Any

from opentelemetry.sdk.trace import Event, ReadableSpan

from otelvoice._configure.spans import changed_span
from otelvoice._frameworks import FRAMEWORKS
from otelvoice._frameworks.framework import Framework
from otelvoice._model import names

_BY_SCOPE = {framework.scope: framework for framework in FRAMEWORKS}
# Only text that is known to hold no speech is kept, so that a new attribute cannot leak.
_HARMLESS_TEXT = frozenset((names.CONVERSATION, names.OPERATION, *names.GEN_AI_LABELS.values()))


def without_words(span: ReadableSpan) -> ReadableSpan:
    scope = span.instrumentation_scope
    if scope is None or (framework := _BY_SCOPE.get(scope.name)) is None:
        return span
    events = [
        Event(event.name, _kept(event.attributes, framework), event.timestamp)
        for event in span.events
        if not event.name.startswith("gen_ai.")  # each is a chat message
    ]
    return changed_span(span, _kept(span.attributes, framework), events)


def _kept(attributes: Mapping[str, Any] | None, framework: Framework) -> dict[str, Any]:
    return {
        key: value
        for key, value in (attributes or {}).items()
        if isinstance(value, int | float)
        or key in _HARMLESS_TEXT
        or key in framework.harmless_text
        or not key.startswith(framework.own_prefixes)  # the app's labels
    }
