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


def observer_hub(worker_module: Any) -> type | None:
    """The class that hands frames to observers. Without it, ours is an observer like any other."""
    hub = getattr(worker_module, "WorkerObserver", None)
    return hub if hasattr(hub, "on_process_frame") and hasattr(hub, "on_push_frame") else None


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
    timeouts = [getattr(each, "_user_speech_timeout", None) for each in _stops(aggregator)]
    return timeouts[0] if len(timeouts) == 1 else None


def turn_settings(aggregator: Any) -> dict[str, Any]:
    strategies = _stops(aggregator)
    kinds = [type(each).__name__.removesuffix("UserTurnStopStrategy") for each in strategies]
    analyzer = getattr(strategies[0], "_turn_analyzer", None) if len(strategies) == 1 else None
    settings = {
        "turn_strategy": "+".join(kinds) or None,
        "user_speech_timeout": speech_timeout_s(aggregator),
        "smart_turn_stop_secs": getattr(getattr(analyzer, "params", None), "stop_secs", None),
        "preemptive_generation": "Eager" in kinds if kinds else None,
    }
    return {name: value for name, value in settings.items() if value is not None}


def _stops(aggregator: Any) -> list[Any]:
    controller = getattr(aggregator, "_user_turn_controller", None)
    strategies = getattr(controller, "user_turn_strategies", None)
    strategies = strategies or getattr(controller, "_user_turn_strategies", None)
    if strategies is None:
        _warn_gone(
            "_user_turn_controller", "the split between endpoint and asr_final is an estimate"
        )
    return list(getattr(strategies, "stop", None) or ())


def aggregation_mode(tts: Any) -> str | None:
    if (mode := getattr(tts, "_text_aggregation_mode", None)) is not None:
        return str(mode.value)
    by_sentence = getattr(tts, "_aggregate_sentences", None)  # the older setting
    return None if by_sentence is None else "sentence" if by_sentence else "token"


def request_hooks(service: Any) -> list[Any] | None:
    """What httpx calls before each request, if the service has a client like OpenAI's."""
    http = getattr(getattr(service, "_client", None), "_client", None)
    hooks = getattr(http, "event_hooks", None)
    return hooks.get("request") if isinstance(hooks, dict) and hasattr(http, "aclose") else None


def is_retry(service: Any, request: Any) -> bool:
    """The client numbers its own attempts. One that Pipecat makes after a timeout looks new."""
    attempt = request.headers.get("x-stainless-retry-count", "0")
    return attempt != "0" or bool(getattr(service, "_retry_on_timeout", False))


def _warn_gone(name: str, consequence: str) -> None:
    warn_once(name, f"this version of Pipecat has no {name}, so {consequence}")
