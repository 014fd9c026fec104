"""Each vendor's stream, built with its own types, and given in every form that an app may have."""

import base64
import json
import struct
import typing
import zlib

import anthropic
import botocore.session
import cohere
import ollama
import pytest
from deepgram.speak.v1 import types as aura
from google.genai import interactions
from google.genai import types as gemini
from openai.types.chat import ChatCompletionChunk
from openai.types.realtime import RealtimeServerEvent
from openai.types.responses import ResponseStreamEvent
from pydantic import TypeAdapter

from otelvoice._tracing.items.classify import Item, classifier_for

from support.programs import http_server
from support.streams import SOUND, first_output, in_chunks

SILENCE = bytes(160)


def base64_of(audio):
    return base64.b64encode(audio).decode()


def members(union):
    """An SDK's event classes, by their types."""
    while typing.get_origin(union) is typing.Annotated:
        union = typing.get_args(union)[0]
    return {
        typing.get_args(kind.model_fields["type"].annotation)[0]: kind
        for kind in typing.get_args(union)
    }


def openai_events(union, *rows):
    """Built as the client builds them: without checking that every field is there."""
    return [members(union)[kind].construct(type=kind, **fields) for kind, fields in rows]


def openai_chat(*deltas):
    chunk = {"id": "c", "created": 1, "model": "m", "object": "chat.completion.chunk"}
    choices = [[], *([{"index": 0, "delta": delta}] for delta in deltas)]
    return [ChatCompletionChunk.model_validate(chunk | {"choices": each}) for each in choices]


def openai_realtime(*last):
    return openai_events(
        RealtimeServerEvent,
        ("session.created", {"session": {"type": "realtime", "instructions": "Be brief"}}),
        ("input_audio_buffer.speech_stopped", {"audio_end_ms": 900}),
        ("conversation.item.input_audio_transcription.delta", {"delta": "When"}),
        ("conversation.item.added", {"item": {"type": "message", "role": "user", "content": []}}),
        ("response.created", {"response": {"id": "r"}}),
        ("rate_limits.updated", {"rate_limits": []}),
        ("response.function_call_arguments.delta", {"delta": "{}"}),
        ("output_audio_buffer.started", {"response_id": "r"}),
        *last,
    )


def gemini_chunks(*parts):
    usage = gemini.GenerateContentResponseUsageMetadata(prompt_token_count=9)
    thought = gemini.Part(text="Let me see", thought=True)
    call = gemini.Part.from_function_call(name="hours", args={"text": "today"})
    contents = [
        [],
        [thought],
        [call],
        [gemini.Part(thought_signature=b"abc")],
        *([p] for p in parts),
    ]
    return [gemini.GenerateContentResponse(usage_metadata=usage, model_version="m")] + [
        gemini.GenerateContentResponse(
            candidates=[gemini.Candidate(content=gemini.Content(role="model", parts=each), index=0)]
        )
        for each in contents
    ]


def gemini_live(*contents):
    heard = gemini.LiveServerContent(input_transcription=gemini.Transcription(text="When"))
    return [
        gemini.LiveServerMessage(setup_complete=gemini.LiveServerSetupComplete()),
        gemini.LiveServerMessage(tool_call={"function_calls": [{"name": "hours"}]}),
        gemini.LiveServerMessage(session_resumption_update={"new_handle": "h"}),
        *(gemini.LiveServerMessage(server_content=each) for each in (heard, *contents)),
    ]


def gemini_audio(audio):
    return gemini.Part.from_bytes(data=audio, mime_type="audio/pcm;rate=24000")


def gemini_interaction(last):
    thought = {"type": "thought_summary", "content": {"type": "text", "text": "Let me see"}}
    return [
        interactions.StepStart.model_validate({"index": 0, "step": {"type": "thought"}}),
        *(interactions.StepDelta.model_validate({"index": 0, "delta": d}) for d in (thought, last)),
    ]


def cohere_events(union, *rows):
    return [TypeAdapter(union).validate_python(row) for row in rows]


def cohere_delta(kind, **message):
    return {"type": kind, "delta": {"message": message}}


def ollama_chat(**message):
    return ollama.ChatResponse(
        model="m", done=False, message=ollama.Message(role="assistant", **message)
    )


TEXT_DELTA = ("response.output_audio_transcript.delta", {"delta": "Hi"})
SILENT_DELTA, AUDIO_DELTA = (
    ("response.output_audio.delta", {"delta": base64_of(audio)}) for audio in (SILENCE, SOUND)
)
TOOL_CALL = {"index": 0, "function": {"name": "hours", "arguments": "{}"}}
SPOKEN = gemini.LiveServerContent(output_transcription=gemini.Transcription(text="Hi"))
SILENT_TURN, AUDIO_TURN = (
    gemini.LiveServerContent(model_turn=gemini.Content(parts=[gemini_audio(audio)]))
    for audio in (SILENCE, SOUND)
)
AURA_MESSAGES = [
    aura.SpeakV1Metadata(request_id="r", model_name="aura-2", model_version="1", model_uuid="u"),
    aura.SpeakV1Warning(description="slow down", code="W"),
    aura.SpeakV1Flushed(type="Flushed", sequence_id=0),
    aura.SpeakV1Cleared(type="Cleared", sequence_id=1),
]

# In each stream the last item is the first output.
STREAMS = {
    "llm openai chat": openai_chat(
        {"role": "assistant", "content": ""},
        {"reasoning_content": "Let me see"},
        {"tool_calls": [TOOL_CALL]},
        {"audio": {"data": base64_of(SOUND)}},
        {"content": "Hi"},
    ),
    "llm openai chat refusal": openai_chat({"role": "assistant"}, {"refusal": "No"}),
    "llm openai chat audio": openai_chat({"audio": {"id": "a"}}, {"audio": {"transcript": "Hi"}}),
    "tts openai chat audio": openai_chat(
        {"role": "assistant"},
        {"audio": {"transcript": "Hi"}},
        {"audio": {"data": base64_of(SOUND)}},
    ),
    "llm openai responses": openai_events(
        ResponseStreamEvent,
        ("response.created", {"response": {"id": "r", "instructions": "Be brief"}}),
        ("response.in_progress", {}),
        ("response.reasoning_summary_text.delta", {"delta": "Let me see"}),
        ("response.reasoning_text.done", {"text": "Let me see"}),
        ("response.web_search_call.searching", {}),
        ("response.function_call_arguments.delta", {"delta": "{}"}),
        ("response.content_part.added", {"part": {"type": "output_text", "text": ""}}),
        ("response.output_text.delta", {"delta": "Hi"}),
    ),
    "llm openai realtime": openai_realtime(AUDIO_DELTA, TEXT_DELTA),
    "tts openai realtime": openai_realtime(TEXT_DELTA, SILENT_DELTA, AUDIO_DELTA),
    "llm gemini": gemini_chunks(gemini_audio(SOUND), gemini.Part(text="Hi")),
    "tts gemini": gemini_chunks(gemini.Part(text="Hi"), gemini_audio(SILENCE), gemini_audio(SOUND)),
    "llm gemini live": gemini_live(AUDIO_TURN, SPOKEN),
    "tts gemini live": gemini_live(SPOKEN, SILENT_TURN, AUDIO_TURN),
    "llm gemini interactions": gemini_interaction({"type": "text", "text": "Hi"}),
    "tts gemini interactions": gemini_interaction({"type": "audio", "data": base64_of(SOUND)}),
    "llm cohere 2": cohere_events(
        cohere.V2ChatStreamResponse,
        cohere_delta("message-start", role="assistant"),
        cohere_delta("tool-plan-delta", tool_plan="I will look"),
        cohere_delta("tool-call-delta", tool_calls={"function": {"arguments": "{}"}}),
        cohere_delta("content-start", content={"type": "thinking", "thinking": ""}),
        cohere_delta("content-delta", content={"thinking": "Let me see"}),
        {"type": "content-end"},
        cohere_delta("content-delta", content={"text": "Hi"}),
    ),
    "llm cohere 1": cohere_events(
        cohere.StreamedChatResponse,
        {"event_type": "stream-start", "generation_id": "g"},
        {"event_type": "search-queries-generation", "search_queries": []},
        {"event_type": "tool-calls-chunk", "tool_call_delta": {}, "text": "I will look"},
        {"event_type": "text-generation", "text": "Hi"},
    ),
    "llm ollama chat": [
        ollama_chat(content=""),
        ollama_chat(thinking="Let me see"),
        ollama_chat(tool_calls=[{"function": {"name": "hours", "arguments": {}}}]),
        ollama_chat(content="Hi"),
    ],
    "llm ollama generate": [
        ollama.GenerateResponse(model="m", response="", thinking="Let me see"),
        ollama.GenerateResponse(model="m", response="Hi"),
    ],
}


def as_json(item, **options):
    return item.model_dump_json(by_alias=True, exclude_none=True, warnings=False, **options)


def as_event(item):
    return f": ping\n\nevent: update\r\nid: 1\r\ndata: {as_json(item)}\r\n\r\n"


# Each gives the items that one of the vendor's objects becomes.
FORMS = {
    "objects": lambda item: [item],
    "dicts": lambda item: [item.model_dump(warnings=False)],
    "dicts without nulls": lambda item: [item.model_dump(exclude_none=True, warnings=False)],
    "parsed json": lambda item: [json.loads(as_json(item))],
    "json text": lambda item: [as_json(item)],
    "json lines": lambda item: [as_json(item).encode() + b"\n"],
    "json array in pieces": lambda item: in_chunks(b"[" + as_json(item, indent=1).encode(), 9),
    "sse text": lambda item: [as_event(item)],
    "sse lines": lambda item: as_event(item).splitlines()[:-1],
    "sse lines as bytes": lambda item: as_event(item).encode().splitlines()[:-1],
    "sse byte by byte": lambda item: in_chunks(as_event(item).encode().rstrip(), 1),
    "sse library": lambda item: [
        {"event": getattr(item, "type", "message"), "data": as_json(item)}
    ],
}


@pytest.mark.parametrize("name", STREAMS)
def test_the_first_output_in_every_form(app, clock, name):
    for form, convert in FORMS.items():
        items = [piece for item in STREAMS[name] for piece in convert(item)]
        assert first_output(app, clock, name[:3], items) == (len(items), False), form


@pytest.mark.parametrize("union", [ResponseStreamEvent, RealtimeServerEvent])
def test_no_other_event_of_openais_is_taken_for_output(app, clock, union):
    fields = {"delta": "AAEC", "text": "AAEC"}
    events = openai_events(union, *((kind, fields) for kind in members(union)))
    for stage, words in (("llm", ("output_text", "refusal", "transcript.")), ("tts", ("audio.d",))):
        taken = [e.type for e in events if first_output(app, clock, stage, [e]) == (1, False)]
        assert taken
        assert [kind for kind in taken if not any(word in kind for word in words)] == []


@pytest.mark.parametrize("form", ["objects", "dicts", "json text"])
def test_deepgrams_aura(app, clock, form):
    messages = [piece for message in AURA_MESSAGES for piece in FORMS[form](message)]
    items = [messages[0], SILENCE, *messages[1:], SOUND]
    assert first_output(app, clock, "tts", items) == (len(items), False)


def aws_event(kind, payload):
    """One message in Amazon's binary event stream format."""
    headers = b"".join(
        struct.pack(f">B{len(key)}sBH{len(value)}s", len(key), key, 7, len(value), value)
        for key, value in ((b":message-type", b"event"), (b":event-type", kind.encode()))
    )
    body = json.dumps(payload).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(body), len(headers))
    message = prelude + struct.pack(">I", zlib.crc32(prelude)) + headers + body
    return message + struct.pack(">I", zlib.crc32(message))


def replying(body):
    def respond(handler, _):
        handler.send_response(200)
        handler.end_headers()
        handler.wfile.write(body)

    return http_server(respond)


def bedrock(url):
    keys = {"aws_access_key_id": "none", "aws_secret_access_key": "none"}
    session = botocore.session.Session()
    return session.create_client("bedrock-runtime", "us-east-1", endpoint_url=url, **keys)


def test_bedrocks_real_client_with_converse(app, clock):
    deltas = [{"reasoningContent": {"text": "Let me see"}}, {"toolUse": {"input": "{}"}}]
    events = [
        ("messageStart", {"role": "assistant"}),
        ("contentBlockStart", {"start": {"toolUse": {"toolUseId": "t", "name": "hours"}}}),
        *(("contentBlockDelta", {"delta": delta, "contentBlockIndex": 0}) for delta in deltas),
        ("contentBlockStop", {"contentBlockIndex": 0}),
        ("messageStop", {"stopReason": "tool_use"}),
        ("metadata", {"usage": {"inputTokens": 9}, "metrics": {"latencyMs": 5}}),
        ("contentBlockDelta", {"delta": {"text": "Hi"}, "contentBlockIndex": 1}),
    ]
    with replying(b"".join(aws_event(*event) for event in events)) as url:
        items = list(bedrock(url).converse_stream(modelId="m")["stream"])
    assert first_output(app, clock, "llm", items) == (len(events), False)


def anthropic_events():
    message = {"id": "m", "role": "assistant", "content": [], "usage": {"output_tokens": 0}}
    yield {"type": "message_start", "message": message}
    for index, kind in enumerate(("thinking", "text")):
        block, delta = {"type": kind, kind: ""}, {"type": f"{kind}_delta", kind: "a"}
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield {"type": "content_block_delta", "index": index, "delta": delta}


def test_bedrocks_real_client_with_invoke_model(app, clock):
    chunks = [{"bytes": base64_of(json.dumps(event).encode())} for event in anthropic_events()]
    with replying(b"".join(aws_event("chunk", chunk) for chunk in chunks)) as url:
        items = list(bedrock(url).invoke_model_with_response_stream(modelId="m", body="{}")["body"])
    assert first_output(app, clock, "llm", items) == (5, False)


def test_anthropics_real_client(app, clock):
    body = "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in anthropic_events())
    with replying(body.encode()) as url:
        messages = anthropic.Anthropic(base_url=url, api_key="none").messages
        request = {"model": "m", "max_tokens": 9, "messages": []}
        raw = list(messages.create(**request, stream=True))
        with messages.stream(**request) as helper:
            helped = list(helper)
    assert first_output(app, clock, "llm", raw) == (5, False)
    position, is_estimate = first_output(app, clock, "llm", helped)
    assert (helped[position - 1].delta.text, is_estimate) == ("a", False)


def test_base64_that_is_cut_after_one_character():
    assert classifier_for("tts", None)({"audio": "w=="}) is not Item.UNKNOWN
