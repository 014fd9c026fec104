"""Which spans are Pipecat's, and what is kept of each."""

import re
from collections.abc import Iterator
from typing import Any

from otelvoice._assembly.readings import Keys, Reading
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


def readings(name: str, keys: Keys) -> Iterator[Reading | None]:
    yield keys.first("conversation", "conversation.id")
    yield keys.first("number", "turn.number", make=as_count)
    yield keys.first("latency", "turn.user_bot_latency_seconds", make=as_duration)
    yield keys.first("interrupted", "turn.was_interrupted", "tts.interrupted", make=as_flag)
    yield keys.first("ttfb", "metrics.ttfb", make=as_duration)
    yield keys.first("text", "transcript", "output", "text", make=as_string)
    yield keys.first("final", "is_final", make=as_flag)
    yield keys.first("closed_late", "stt.incomplete", make=as_flag)
    yield keys.first("cancelled", "response.status", make=lambda status: status == "cancelled")
    yield keys.first("model", names.GEN_AI_LABELS["model"])
    if name == "conversation":
        yield keys.labels(("conversation.",))
    if name == "llm":
        yield keys.first("asked_afresh", "input", make=_is_no_tool_result)


def _is_no_tool_result(messages: Any) -> bool:
    """Whether the last message is known, and is something else."""
    if not isinstance(messages, str) or not messages.endswith("]"):
        return False
    last = messages.rfind('{"role"')
    last = max(last, messages.rfind('{"parts"', max(last, 0)))
    return last >= 0 and not _TOOL_RESULT.search(messages, last)
