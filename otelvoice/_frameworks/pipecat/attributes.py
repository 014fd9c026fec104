"""Which spans are Pipecat's, and what is kept of each."""

import re
from typing import Any

from otelvoice._assembly.calls import labels_of
from otelvoice._assembly.values import as_count, as_duration, as_flag, as_string
from otelvoice._model import names
from otelvoice._model.span import Span

# Other apps use these span names too, so each is known by an attribute that Pipecat always sets.
_SIGNATURES = {
    "conversation": "conversation.type",
    "turn": "turn.number",
    "stt": "vad_enabled",
    "llm": "stream",
    "tts": "voice_id",
    "llm_setup": "service.operation",  # these two are a speech-to-speech service's
    "llm_response": "service.operation",
    names.CALL_SPAN: names.REPLACES,
}
SPAN_NAMES = tuple(_SIGNATURES)
# How OpenAI's, Anthropic's, Google's and Bedrock's messages hold a tool's result.
_TOOL_RESULT = re.compile(r'"role": "tool"|"tool_result"|"function_response"|"toolResult"')


def owns(span: Span) -> bool:
    return _SIGNATURES.get(span.name) in span.attributes and names.INDEX not in span.attributes


def extract(span: Span) -> dict[str, Any]:
    attribute = span.attributes.get
    return {
        "conversation": attribute("conversation.id"),
        "labels": span.name == "conversation" and labels_of(span, ("conversation.",)),
        "number": as_count(attribute("turn.number")),
        "latency": as_duration(attribute("turn.user_bot_latency_seconds")),
        "interrupted": as_flag(attribute("turn.was_interrupted", attribute("tts.interrupted"))),
        "ttfb": as_duration(attribute("metrics.ttfb")),
        "text": as_string(attribute("transcript", attribute("output", attribute("text")))),
        "final": as_flag(attribute("is_final")),
        "closed_late": as_flag(attribute("stt.incomplete")),
        "cancelled": attribute("response.status") == "cancelled",
        "asked_afresh": span.name == "llm" and _is_no_tool_result(attribute("input")),
        "model": attribute(names.GEN_AI_LABELS["model"]),
    }


def _is_no_tool_result(messages: Any) -> bool:
    """Whether the last message is known, and is something else."""
    if not isinstance(messages, str) or not messages.endswith("]"):
        return False
    last = max(messages.rfind('{"role"'), messages.rfind('{"parts"'))
    return last >= 0 and not _TOOL_RESULT.search(messages, last)
