"""Which spans are LiveKit's, and what is kept of each."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from otelvoice._assembly import listener_spans
from otelvoice._assembly.readings import EVENTS, RESOURCE, Keys, Reading, always
from otelvoice._assembly.values import as_duration, as_flag, as_number, as_string
from otelvoice._model import names
from otelvoice._model.span import Event, Span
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
_ROOM = "lk.room_sid"
_METRICS = ("lk.tts_metrics", "lk.llm_metrics", "lk.realtime_model_metrics")
_NOT_LABELS = ("lk.", "gen_ai.", "langfuse.", "error.", "exception.")
# Back ends may cut these JSON attributes short, so they are searched and not parsed.
_METRIC = re.compile(r'"(timestamp|duration|ttfb|ttft)(?:Ms)?"\s*:\s*([-+.\deE]+)\s*[,}]')
_MODEL = re.compile(r'"model_?[nN]ame"\s*:\s*"([^"\\]+)"')
_STT_EVENT = re.compile(r"\{[^{}]*\}")
_STT_FIELD = re.compile(r'"(received_at|transcript_length)"\s*:\s*([\d.]+)')


def owns(span: Span) -> bool:
    if span.name in _COMMON_NAMES:
        return any(key.startswith("lk.") for key in span.attributes)
    return span.name in _OWN_NAMES and names.INDEX not in span.attributes


def call_ids(attributes: Mapping[str, Any]) -> dict[str, Any]:
    given = attributes.get(names.CONVERSATION)
    return {
        "conversation": _own_conversation(given, attributes.get(_ROOM)),
        "phone_call": _first_set(*map(attributes.get, PHONE_CALL_IDS)),
        "room": given,
    }


def _own_conversation(given: Any, room: Any = None) -> Any:
    """LiveKit gives the room's id as the conversation's, unless the app has set its own."""
    return None if str(given).startswith("RM_") or given == room else given


def _first_set(*values: Any) -> Any:
    return next(filter(None, values), None)


def readings(name: str, keys: Keys) -> Iterator[Reading | None]:
    if names.CONVERSATION in keys.all:
        yield keys.every("conversation", names.CONVERSATION, _ROOM, make=_own_conversation)
    yield keys.every("phone_call", *PHONE_CALL_IDS, make=_first_set)
    yield keys.first("room", names.CONVERSATION)
    yield keys.first("model", names.GEN_AI_LABELS["model"])
    yield from _READINGS.get(name, _step)(keys)


def _text(keys: Keys, name: str) -> Reading | None:
    return keys.first("text", f"lk.pii.{name}", f"lk.{name}", make=as_string)


def _delay(value: Any, resource: Mapping[str, Any]) -> int | None:
    """Python's SDK writes these in seconds, and JavaScript's in milliseconds."""
    value, language = as_number(value) or 0, resource.get("telemetry.sdk.language")
    # A back end may have lost the language. No such delay is over 30 s, and few are under 30 ms.
    is_ms = language in ("nodejs", "webjs") if language else value >= 30
    return as_duration(value, NS_PER_MS) if is_ms else as_duration(value)


def _user_turn(keys: Keys) -> Iterator[Reading | None]:
    yield keys.labels(_NOT_LABELS)
    yield keys.flag("committed", "lk.end_of_turn_delay")
    yield _text(keys, "user_transcript")
    yield keys.first("last_final", "lk.stt.events", make=_last_final)
    yield keys.every("endpoint_delay", "lk.end_of_turn_delay", RESOURCE, make=_delay)
    yield keys.every("transcript_delay", "lk.transcription_delay", RESOURCE, make=_delay)


def _last_final(events: Any) -> int | None:
    for event in reversed(_STT_EVENT.findall(str(events))):
        if "final_transcript" in event:
            fields = dict(_STT_FIELD.findall(event))
            if as_number(fields.get("transcript_length")):
                return _unix_time(fields.get("received_at"))
    return None


def _agent_turn(keys: Keys) -> Iterator[Reading | None]:
    yield keys.labels(_NOT_LABELS)
    yield keys.first("speech", "lk.speech_id", make=as_string)
    yield _text(keys, "response.text")
    yield keys.first("interrupted", "lk.interrupted", make=as_flag)
    yield keys.first("latency", "lk.e2e_latency", make=as_duration)
    yield keys.first("played", "lk.playout.position", make=as_duration)
    if "preemptive_generation_discarded" in keys.events:
        yield Reading("restarted", (EVENTS,), _last_discard)


def _last_discard(events: Sequence[Event]) -> int:
    return max(event.time for event in events if event.name == "preemptive_generation_discarded")


def _decision(keys: Keys) -> Iterator[Reading | None]:
    yield keys.first("committed", "lk.eou.outcome", make=lambda outcome: outcome == "committed")
    yield keys.first("trigger", "lk.eou.source")
    yield keys.every("timer", "lk.eou.endpointing_delay", RESOURCE, make=_delay)


def _step(keys: Keys) -> Iterator[Reading | None]:
    yield keys.first("tool", "lk.function_tool.name")
    yield keys.flag("in_room", "lk.participant_id")
    yield keys.first("ttft", "lk.response.ttft", make=as_duration)
    yield keys.first("first_chunk", names.TIME_TO_FIRST_CHUNK, make=as_duration)
    yield keys.first("is_probe", "lk.fallback.recovery", make=as_flag)
    yield always("declined") if "stop_response" in keys.events else None
    yield keys.every(None, *_METRICS, make=lambda *given: _request(str(_first_set(*given))))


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


_READINGS = {
    "user_turn": _user_turn,
    "agent_turn": _agent_turn,
    "eou_wait": _decision,
    "eou_detection": _decision,
    **dict.fromkeys(listener_spans.SPAN_NAMES, listener_spans.readings),
}
