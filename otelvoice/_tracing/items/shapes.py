"""Where each provider's stream items hold their text or audio. To add a provider, add its names.

Items may be an SDK's objects or the same data as dicts, with keys in snake_case or camelCase.
"""

import json
import re
from array import array
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

UNKNOWN = object()  # given in place of a payload, for an item whose shape is not known
BYTES = (bytes, bytearray, memoryview, array)

_ABSENT = object()
_MAX_DEPTH = 12
_TYPE_FIELDS = ("type", "event_type", "event", "kind")
_REASONING_CLASS = re.compile("Thinking|Thought|Reasoning")  # as in Pipecat's LLMThoughtTextFrame

# Types of event that hold none of the answer, unless `Shapes.events` lists them.
_OTHER_EVENTS = re.compile(
    r"""reason|think|thought|signature|tool|function|argument|[._]call|citation|annotation|input
    |logprobs|usage|metadata|timestamps|^search-|error|warning|keep.?alive|heartbeat
    |(start(ed)?|stop(ped)?|[._-]end|done|created|added|updated?|deleted|completed?|failed|closed
      |incomplete|in_progress|queued|cleared|truncated|retrieved|compacting|interrupted)$
    |^(ping|pong|debug|info|message_delta|flushed|connected|configure(success|failure))$""",
    re.VERBOSE | re.IGNORECASE,
)
# An item that has a value under no other keys than these holds none of the answer.
_OTHER_FIELDS = """
    id name index object model created created_at role usage metadata extra logprobs finish_reason
    done_reason system_fingerprint service_tier obfuscation expires_at request_id context_id
    tool_calls function_call function_response tool_call tool_call_cancellation tool_use tool_result
    reasoning reasoning_content reasoning_details thinking thought_signature citation annotations
    message_start message_stop content_block_start content_block_stop
    usage_metadata model_version response_id create_time prompt_feedback safety_ratings
    sdk_http_response grounding_metadata executable_code code_execution_result setup_complete
    go_away session_resumption_update voice_activity input_transcription interim_input_transcription
    alignment normalized_alignment text transcript output_transcription refusal audio inline_data
"""
_STRUCTURES = ("choices", "candidates", "parts", "message", "chunk", "frame")


def _spellings(names: str) -> tuple[str, ...]:
    camel_case = re.sub(r"_(\w)", lambda match: match[1].upper(), names)
    return tuple(dict.fromkeys([*names.split(), *camel_case.split()]))


def _groups(*groups: str) -> tuple[tuple[str, ...], ...]:
    return tuple(map(_spellings, groups))


@dataclass(frozen=True)
class Shapes:
    events: Mapping[str, str]  # for an item that names its type: the fields that lead to a payload
    groups: tuple[tuple[str, ...], ...]  # for other items: the first group of fields that it has
    structures: tuple[str, ...]  # of those fields, the ones in which a string is not a payload

    def payloads(self, item: Any, depth: int = 0) -> Iterator[Any]:
        """Each string, run of bytes or array in `item`, or `UNKNOWN`."""
        if _REASONING_CLASS.search(type(item).__name__):
            return
        if hasattr(type(item), "model_extra"):  # pydantic is slow to say that a field is absent
            item = vars(item) | (item.model_extra or {})
        if item is UNKNOWN or isinstance(item, (str, *BYTES)) or hasattr(item, "shape"):
            yield item
        elif depth > _MAX_DEPTH:
            yield UNKNOWN
        elif isinstance(item, list | tuple) and not hasattr(item, "_fields"):
            arrays = [part for part in item if hasattr(part, "shape")]  # as in (rate, samples)
            for part in arrays or item[:64]:
                yield from self.payloads(part, depth + 1)
        elif item is None or _field(item, "thought") is True:  # Gemini's reasoning
            return
        elif (fields := self._fields_to_follow(item)) is None:
            yield UNKNOWN
        else:
            for name in fields:
                if (value := _field(item, name)) is not _ABSENT:
                    yield from self.payloads(_unwrapped(name, value), depth + 1)

    def _fields_to_follow(self, item: Any) -> tuple[str, ...] | None:
        """None if the item's shape is not known."""
        is_sse_event = all(isinstance(_field(item, name), str) for name in ("event", "data"))
        for name in () if is_sse_event else _TYPE_FIELDS:
            if isinstance(kind := _field(item, name), str) and kind:
                if fields := self.events.get(kind, "").split():
                    return tuple(f for f in fields if _field(item, f) is not _ABSENT) or None
                is_other = kind in TEXT.events or kind in AUDIO.events or _OTHER_EVENTS.search(kind)
                return () if is_other else None
        for group in self.groups:
            found = {name: value for name in group if (value := _field(item, name)) is not _ABSENT}
            if found:
                is_odd = any(_is_words(found.get(name)) for name in self.structures)
                return None if is_odd else group
        values = item if isinstance(item, Mapping) else getattr(item, "__dict__", None) or None
        if values is None:
            return None
        filled = (key for key, value in values.items() if not _is_blank(value))
        return () if _KNOWN_FIELDS.issuperset(filled) else None


def _unwrapped(name: str, value: Any) -> Any:
    # Bedrock's InvokeModel, and the events of SSE libraries, wrap a message that is still JSON.
    is_wrapper = name == "bytes" or (name == "data" and isinstance(value, str))
    if is_wrapper and isinstance(value, str | bytes) and value[:1] in ("{", b"{", "["):
        try:
            return None if value == "[DONE]" else json.loads(value)
        except ValueError:
            return UNKNOWN
    return value


def _field(item: Any, name: str) -> Any:
    if "." in name:
        outer, _, name = name.partition(".")
        item = _field(item, outer)
    if type(item) is dict or isinstance(item, Mapping):
        return item.get(name, _ABSENT)
    return getattr(item, name, _ABSENT)


def _is_words(value: Any) -> bool:
    return isinstance(value, str) and value.strip()[:1] not in ("", "{", "[")


def _is_blank(value: Any) -> bool:
    is_empty = isinstance(value, str | bytes | list | dict) and not value
    return is_empty or value is None or isinstance(value, bool)


TEXT = Shapes(
    events={
        # OpenAI's Responses and Realtime, with the names of Realtime's beta
        "response.output_text.delta": "delta",
        "response.output_text.done": "text",
        "response.text.delta": "delta",
        "response.refusal.delta": "delta",
        "response.output_audio_transcript.delta": "delta",
        "response.audio_transcript.delta": "delta",
        "response.audio.transcript.delta": "delta",
        # OpenAI's helper for chat streams
        "chunk": "chunk text",
        "content.delta": "delta",
        "refusal.delta": "delta",
        # Anthropic
        "content_block_delta": "delta",
        "text_delta": "text",
        "text": "text",
        # Cohere, versions 2 and 1
        "content-delta": "delta",
        "text-generation": "text",
        # Gemini's Interactions
        "step.delta": "delta",
        # LangChain
        "AIMessageChunk": "content",
        "ai": "content",
    },
    groups=_groups(
        "choices candidates server_content content_block_delta",
        "model_turn output_transcription",
        "delta",
        "message",
        "parts",
        "content refusal audio.transcript",
        "text",
        "response",
        "chunk bytes data",
    ),
    structures=(*_STRUCTURES, "bytes", "data"),
)
AUDIO = Shapes(
    events={
        # OpenAI's Realtime, Responses and speech
        "response.output_audio.delta": "delta",
        "response.audio.delta": "delta",
        "speech.audio.delta": "audio",
        # Gemini's Interactions
        "step.delta": "delta",
        "audio": "audio data",
        # Cartesia and Rime
        "chunk": "audio data chunk",
    },
    groups=_groups(
        "audio_float_array",  # Piper
        "choices candidates server_content",
        "model_turn parts inline_data",
        "audio audio_base64 audio_base_64 audio_content",
        "frame",
        "data",
        "delta",
        "content",
    ),
    structures=(*_STRUCTURES, "delta", "content"),
)
_KNOWN_FIELDS = frozenset(_spellings(_OTHER_FIELDS))
