"""Which spans are LiveKit's, and what is kept of each."""

import re
from typing import Any

from otelvoice._assembly.framework import labels_of
from otelvoice._assembly.values import as_duration, as_flag, as_number, as_string
from otelvoice._model import names
from otelvoice._model.span import Span

# These may have no attribute at all, and their names are LiveKit's alone.
_KNOWN_BY_NAME = frozenset(
    (
        "agent_speaking",
        "user_speaking",
        "eou_wait",
        "on_user_turn_completed",
        "llm_node",
        "tts_node",
        "realtime_inference",
    )
)
_KNOWN_BY_ATTRIBUTE = frozenset(
    (
        "agent_session",
        "agent_turn",
        "user_turn",
        "function_tool",
        "llm_request",
        "tts_request",
        "tts_stream_adapter",
        "tts_fallback_adapter",
    )
)
SPAN_NAMES = tuple(sorted(_KNOWN_BY_NAME | _KNOWN_BY_ATTRIBUTE))
_NOT_LABELS = ("lk.", "gen_ai.", "langfuse.", "error.", "exception.")
_METRIC = re.compile(r'"(timestamp|duration|ttfb|ttft)"\s*:\s*([-+.\deE]+)\s*[,}]')


def owns(span: Span) -> bool:
    if span.name in _KNOWN_BY_ATTRIBUTE:
        return any(key.startswith("lk.") for key in span.attributes)
    return span.name in _KNOWN_BY_NAME


def extract(span: Span) -> dict[str, Any]:
    attribute = span.attributes.get

    def content(name: str) -> str | None:
        return as_string(attribute(f"lk.pii.{name}", attribute(f"lk.{name}")))

    values = {
        "conversation": attribute(names.CONVERSATION),
        "model": attribute(names.GEN_AI_LABELS["model"]),
    }
    if span.name == "user_turn":
        return values | {
            "labels": labels_of(span, _NOT_LABELS),
            "committed": "lk.end_of_turn_delay" in span.attributes,
            "text": content("user_transcript"),
            "endpoint_delay": as_duration(attribute("lk.end_of_turn_delay")),
            "transcript_delay": as_duration(attribute("lk.transcription_delay")),
        }
    if span.name == "agent_turn":
        discards = [e.time for e in span.events if e.name == "preemptive_generation_discarded"]
        return values | {
            "labels": labels_of(span, _NOT_LABELS),
            "speech": as_string(attribute("lk.speech_id")),
            "text": content("response.text"),
            "interrupted": as_flag(attribute("lk.interrupted")),
            "latency": as_duration(attribute("lk.e2e_latency")),
            "played": as_duration(attribute("lk.playout.position")),
            "restarted": max(discards, default=None),
        }
    return values | {
        "committed": attribute("lk.eou.outcome") == "committed",
        "by_vad": attribute("lk.eou.source") == "vad",
        "in_room": "lk.participant_id" in span.attributes,
        "ttft": as_duration(attribute("lk.response.ttft")),
        "request": _request(attribute("lk.tts_metrics") or attribute("lk.llm_metrics")),
    }


def _request(metrics: Any) -> tuple[int, int] | None:
    """When a request was sent, and when its first output came. Back ends may truncate the JSON."""
    found = dict(_METRIC.findall(metrics)) if isinstance(metrics, str) else {}
    finished, duration = as_number(found.get("timestamp")), as_duration(found.get("duration"))
    first = as_duration(found.get("ttfb", found.get("ttft")))
    if finished is None or duration is None or first is None:
        return None
    sent = round(finished * 1e9) - duration
    return sent, sent + first
