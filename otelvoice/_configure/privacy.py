"""Frameworks put what was said on their spans. Ours go out without it, unless it was asked for."""

from collections.abc import Mapping
from typing import Any

from opentelemetry.sdk.trace import Event, ReadableSpan

from otelvoice._model import names

_SCOPES = ("livekit-agents", "pipecat")
# Only text that is known to hold no speech is kept, so that a new attribute cannot leak.
_HARMLESS_TEXT = frozenset(
    (
        names.CONVERSATION,
        names.OPERATION,
        *names.GEN_AI_LABELS.values(),
        "lk.agent_label",
        "lk.eou.outcome",
        "lk.eou.source",
        "lk.function_tool.name",
        "lk.generation_id",
        "lk.job_id",
        "lk.llm_metrics",
        "lk.participant_id",
        "lk.room_sid",
        "lk.speech_id",
        "lk.tts_metrics",
        "voice_id",
    )
)
_LIVEKITS_OWN = ("lk.", "gen_ai.", "langfuse.")


def without_words(span: ReadableSpan) -> ReadableSpan:
    scope = span.instrumentation_scope
    if scope is None or scope.name not in _SCOPES:
        return span
    events = [
        Event(event.name, _kept(event.attributes, scope.name), event.timestamp)
        for event in span.events
        if not event.name.startswith("gen_ai.")  # each is a chat message
    ]
    return ReadableSpan(
        span.name,
        span.context,
        span.parent,
        span.resource,
        _kept(span.attributes, scope.name),
        events,
        span.links,
        span.kind,
        status=span.status,
        start_time=span.start_time,
        end_time=span.end_time,
        instrumentation_scope=scope,
    )


def _kept(attributes: Mapping[str, Any] | None, scope: str) -> dict[str, Any]:
    return {
        key: value
        for key, value in (attributes or {}).items()
        if isinstance(value, int | float)
        or key in _HARMLESS_TEXT
        or (scope == "livekit-agents" and not key.startswith(_LIVEKITS_OWN))  # the app's labels
    }
