"""Every difference between Pipecat's releases, and every use of its private names."""

import inspect
from typing import Any

from opentelemetry.context import Context
from opentelemetry.trace import set_span_in_context
from pipecat.observers.base_observer import BaseObserver

from otelvoice._support.losses import warn_once

OLDEST_RELEASE = (0, 0, 100)
# Before 1.12, an observer is told of a frame at every processor that passes it on.
CAN_SKIP_REPEATS = "observe_every_push" in inspect.signature(BaseObserver.__init__).parameters

# Twilio's and Exotel's serializers, Telnyx's, and Plivo's.
_CALL_IDS = ("_call_sid", "_call_control_id", "_call_id")


def model_of(service: Any) -> str | None:
    settings = getattr(service, "settings", None) or getattr(service, "_settings", None)
    model = getattr(settings, "model", None) or getattr(service, "model_name", None)
    return model if isinstance(model, str) else None


def is_speech_to_speech(llm: Any) -> bool:
    """Older releases do not say. There, such a service is known by its first audio."""
    describe = getattr(llm, "service_metadata_frame", None)
    return bool(describe and getattr(describe(), "is_realtime_service", False))


def phone_call_id(transport: Any) -> str | None:
    serializer = getattr(getattr(transport, "_params", None), "serializer", None)
    return next(filter(None, (getattr(serializer, name, None) for name in _CALL_IDS)), None)


def own_conversation(worker: Any) -> tuple[Context, str | None] | None:
    """The context and the id of Pipecat's `conversation` span, once it has started one."""
    tracing = getattr(worker, "_tracing_context", None)
    if tracing is None:
        observer = worker.turn_trace_observer  # before 0.0.104, the context was a global
        if span := getattr(observer, "_conversation_span", None):
            return set_span_in_context(span), span.attributes.get("conversation.id")
        if observer and not hasattr(observer, "_conversation_span"):
            _warn_gone(
                "_tracing_context", "each turn is counted twice while Pipecat's own tracing is on"
            )
        return None
    parent = tracing.get_conversation_context()
    return (parent, tracing.conversation_id) if parent else None


def speech_timeout_s(aggregator: Any) -> float | None:
    """How long after the VAD's stop a turn ends, if a plain timer alone decides that."""
    controller = getattr(aggregator, "_user_turn_controller", None)
    strategies = getattr(controller, "user_turn_strategies", None)
    strategies = strategies or getattr(controller, "_user_turn_strategies", None)
    if strategies is None:
        _warn_gone(
            "_user_turn_controller", "the split between endpoint and asr_final is an estimate"
        )
    timeouts = [
        getattr(each, "_user_speech_timeout", None)
        for each in getattr(strategies, "stop", None) or ()
    ]
    return timeouts[0] if len(timeouts) == 1 else None


def _warn_gone(name: str, consequence: str) -> None:
    warn_once(name, f"this version of Pipecat has no {name}, so {consequence}")
