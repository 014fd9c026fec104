"""Which item of a stream is the first output."""

import io
import json
import wave

import numpy as np
import pytest

import otelvoice

from support.programs import http_server

SOUND = b"\x10\x20" * 80


def position_of_first(clock, kind, items, **options):
    def slowly():
        for item in items:
            clock.sleep(10)
            yield item

    turn = otelvoice.start_turn()
    passed = list(turn.stream(kind, slowly(), **options))
    assert list(map(id, passed)) == list(map(id, items))
    ms = turn.record()["llm_ttft_ms" if kind == "llm" else "tts_ttfa_ms"]
    return ms and round(ms / 10)


def delta(**fields):
    return {"choices": [{"delta": fields}]}


def wav(samples):
    file = io.BytesIO()
    with wave.open(file, "wb") as writer:
        writer.setparams((1, 2, 8000, 0, "NONE", ""))
        writer.writeframes(samples)
    return file.getvalue()


@pytest.mark.parametrize(
    ("kind", "items"),
    [
        ("llm", [None, "", "\n ", "Hi"]),
        (
            "llm",
            [{"choices": []}, delta(role="assistant"), delta(reasoning="hm"), delta(content="a")],
        ),
        ("llm", [delta(tool_calls=[{}], content=None), {"choices": [{"text": "Hi"}]}]),
        ("llm", [b": ping", b"", b"event: x", f"data: {json.dumps(delta(content='Hi'))}".encode()]),
        ("llm", ["<th", "ink>", "so…", "</thi", "nk>", "\n\n", "Hi"]),
        (
            "llm",
            [{"type": "response.created"}, {"type": "response.output_text.delta", "delta": "a"}],
        ),
        ("llm", [{"message": {"content": "", "thinking": "hm"}}, {"message": {"content": "Hi"}}]),
        ("llm", [object()]),
        ("llm", [0]),
        ("tts", [None, b"", wav(b""), SOUND]),
        ("tts", [wav(b"")[:38], wav(b"")[38:42], wav(b"")[42:], SOUND]),
        ("tts", [wav(SOUND)]),
        ("tts", [bytes(160), b"\xff" * 160, b"\xd5" * 160, SOUND]),
        ("tts", [np.zeros(0), np.zeros(80), np.full(80, 3, np.int16), np.full(80, -0.2)]),
        ("tts", [(8000, np.zeros(0)), {"audio": None}, {"audio": "AAEC"}]),
        ("tts", [b"", bytes(160)]),
    ],
)
def test_the_last_of_these_is_the_first_output(app, clock, kind, items):
    assert position_of_first(clock, kind, items) == len(items)


def test_a_stream_with_no_text_has_no_first_token(app, clock):
    assert position_of_first(clock, "llm", [delta(role="assistant"), "data: [DONE]"]) is None


def test_a_callers_own_test(app, clock):
    assert position_of_first(clock, "llm", ["a", "b", "c"], first=lambda item: item == "b") == 2


def test_anthropics_real_client(app, clock):
    anthropic = pytest.importorskip("anthropic")
    message = {"id": "m", "role": "assistant", "content": [], "usage": {"output_tokens": 0}}
    events = [{"type": "message_start", "message": message}]
    for index, kind in enumerate(("thinking", "text")):
        events += [
            {
                "type": "content_block_start",
                "index": index,
                "content_block": {"type": kind, kind: ""},
            },
            {
                "type": "content_block_delta",
                "index": index,
                "delta": {"type": f"{kind}_delta", kind: "a"},
            },
        ]

    def respond(handler, _):
        handler.send_response(200)
        handler.end_headers()
        for event in events:
            handler.wfile.write(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode())

    with http_server(respond) as url:
        messages = anthropic.Anthropic(base_url=url, api_key="none").messages
        request = {"model": "m", "max_tokens": 9, "messages": []}
        raw = list(messages.create(**request, stream=True))
        with messages.stream(**request) as helper:
            helped = list(helper)
    assert position_of_first(clock, "llm", raw) == 5
    assert helped[position_of_first(clock, "llm", helped) - 1].delta.text == "a"
