"""Which spans are LiveKit's, and what is kept of each."""

import re
from collections.abc import Mapping
from typing import Any

from otelvoice._assembly import listener_spans
from otelvoice._assembly.calls import labels_of
from otelvoice._assembly.values import as_duration, as_flag, as_number, as_string
from otelvoice._model import names
from otelvoice._model.span import Span
from otelvoice._model.turn import NS_PER_MS

# Adapters and retries nest these to any depth below a node.
LLM_REQUESTS = ("llm_request", "llm_request_run", "llm_fallback_adapter")
TTS_REQUESTS = ("tts_request", "tts_request_run", "tts_stream_adapter", "tts_fallback_adapter")
PHONE_CALL_IDS = ("lk.sip.twilio.callSid", "lk.sip.callIDFull", "lk.sip.callID")

# Other programs use these names too, so such a span must also have an `lk.` attribute.
_COMMON_NAMES = frozenset(("agent_session", "agent_turn", "user_turn", "function_tool"))
_OWN_NAMES = frozenset(
    (
        *("agent_speaking", "user_speaking", "eou_wait", "eou_detection", "on_user_turn_completed"),
        *("llm_node", "tts_node", "realtime_inference", "realtime_metrics"),
        *("pause_agent_activity", "event_loop_blocked"),
        *LLM_REQUESTS,
        *TTS_REQUESTS,
        *listener_spans.SPAN_NAMES,
    )
)
SPAN_NAMES = tuple(sorted(_OWN_NAMES | _COMMON_NAMES))
_NOT_LABELS = ("lk.", "gen_ai.", "langfuse.", "error.", "exception.")
# Back ends may cut these JSON attributes short, so they are searched and not parsed.
_METRIC = re.compile(r'"(timestamp|duration|ttfb|ttft)(?:Ms)?"\s*:\s*([-+.\deE]+)\s*[,}]')
_MODEL = re.compile(r'"model_?[nN]ame"\s*:\s*"([^"\\]+)"')
_STT_EVENT = re.compile(r"\{[^{}]*final_transcript[^{}]*\}")
_STT_FIELD = re.compile(r'"(received_at|transcript_length)"\s*:\s*([\d.]+)')


def owns(span: Span) -> bool:
    if span.name in _COMMON_NAMES:
        return any(key.startswith("lk.") for key in span.attributes)
    return span.name in _OWN_NAMES and names.INDEX not in span.attributes


def call_ids(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """LiveKit gives the room's id as the conversation's, unless the app has set its own."""
    given = attributes.get(names.CONVERSATION)
    is_room = str(given).startswith("RM_") or given == attributes.get("lk.room_sid")
    return {
        "conversation": None if is_room else given,
        "phone_call": next(filter(None, map(attributes.get, PHONE_CALL_IDS)), None),
        "room": given,
    }


def extract(span: Span) -> dict[str, Any]:
    values = call_ids(span.attributes)
    values["model"] = span.attributes.get(names.GEN_AI_LABELS["model"])
    return values | _READERS.get(span.name, _step)(span)


def _content(span: Span, name: str) -> str | None:
    return as_string(span.attributes.get(f"lk.pii.{name}", span.attributes.get(f"lk.{name}")))


def _delay(span: Span, name: str) -> int | None:
    """Python's SDK writes these in seconds, and JavaScript's in milliseconds."""
    value = as_number(span.attributes.get(name)) or 0
    language = span.resource.get("telemetry.sdk.language")
    # A back end may have lost the language. No such delay is over 30 s, and few are under 30 ms.
    is_ms = language in ("nodejs", "webjs") if language else value >= 30
    return as_duration(value, NS_PER_MS) if is_ms else as_duration(value)


def _user_turn(span: Span) -> dict[str, Any]:
    events = map(_STT_FIELD.findall, _STT_EVENT.findall(str(span.attributes.get("lk.stt.events"))))
    finals = [e for e in map(dict, events) if as_number(e.get("transcript_length"))]
    return {
        "labels": labels_of(span, _NOT_LABELS),
        "committed": "lk.end_of_turn_delay" in span.attributes,
        "text": _content(span, "user_transcript"),
        "last_final": _unix_time(finals[-1].get("received_at")) if finals else None,
        "confidence": as_number(span.attributes.get("lk.transcript_confidence")),
        "endpoint_delay": _delay(span, "lk.end_of_turn_delay"),
        "transcript_delay": _delay(span, "lk.transcription_delay"),
    }


def _agent_turn(span: Span) -> dict[str, Any]:
    attribute = span.attributes.get
    discards = [e.time for e in span.events if e.name == "preemptive_generation_discarded"]
    return {
        "labels": labels_of(span, _NOT_LABELS),
        "speech": as_string(attribute("lk.speech_id")),
        "text": _content(span, "response.text"),
        "interrupted": as_flag(attribute("lk.interrupted")),
        "latency": as_duration(attribute("lk.e2e_latency")),
        "played": as_duration(attribute("lk.playout.position")),
        "restarted": max(discards, default=None),
    }


def _decision(span: Span) -> dict[str, Any]:
    return {
        "committed": span.attributes.get("lk.eou.outcome") == "committed",
        "trigger": span.attributes.get("lk.eou.source"),
        "timer": _delay(span, "lk.eou.endpointing_delay"),
    }


def _step(span: Span) -> dict[str, Any]:
    attribute = span.attributes.get
    kinds = ("lk.tts_metrics", "lk.llm_metrics", "lk.realtime_model_metrics")
    metrics = next(filter(None, map(attribute, kinds)), None)
    return {
        "tool": attribute("lk.function_tool.name"),
        "in_room": "lk.participant_id" in span.attributes,
        "ttft": as_duration(attribute("lk.response.ttft")),
        "first_chunk": as_duration(attribute(names.TIME_TO_FIRST_CHUNK)),
        "is_probe": as_flag(attribute("lk.fallback.recovery")),
        "declined": any(event.name == "stop_response" for event in span.events),
        **(_request(str(metrics)) if metrics else {}),
    }


def _request(metrics: str) -> dict[str, Any]:
    """When a request was sent, when its first output came, and which model gave it."""
    found = dict(_METRIC.findall(metrics))
    unit = NS_PER_MS if '"durationMs"' in metrics else 10**9
    stamp, duration = _unix_time(found.get("timestamp")), as_duration(found.get("duration"), unit)
    first = as_duration(found.get("ttfb", found.get("ttft")), unit)
    values: dict[str, Any] = {"model": model[1]} if (model := _MODEL.search(metrics)) else {}
    if stamp and first and "realtime_model_metrics" in metrics:  # these are stamped at their start
        return values | {"model_audio": stamp + first}
    if stamp and first and duration:
        return values | {"request": (stamp - duration, stamp - duration + first)}
    return values


def _unix_time(value: Any) -> int | None:
    """Of seconds or milliseconds."""
    number = as_number(value)
    return None if number is None else round(number * (10**9 if number < 1e11 else NS_PER_MS))


_READERS = {
    "user_turn": _user_turn,
    "agent_turn": _agent_turn,
    "eou_wait": _decision,
    "eou_detection": _decision,
    **dict.fromkeys(listener_spans.SPAN_NAMES, listener_spans.extract),
}
