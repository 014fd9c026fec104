"""Which item of a stream is the first output."""

import io
import json
import wave
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import otelvoice

from support.streams import SOUND, first_output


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
        ("llm", ["<think>", "so", ":\n", "data:", "</think>", "Hi"]),
        ("llm", ["", '{"']),
        ("llm", [b"\n", b"d", b"o"]),
        ("llm", [SimpleNamespace(content=[{"type": "reasoning"}]), SimpleNamespace(content="Hi")]),
        ("tts", [b"\x80" * 160, "AAAA", "keep-alive", {"audio": None, "isFinal": False}, SOUND]),
        ("tts", [SimpleNamespace(frame=SimpleNamespace(data=memoryview(x))) for x in (b"", SOUND)]),
        ("tts", ['{"type": "timestamps"}', '{"type": "chunk", "data": "AAEC"}']),
        ("tts", [b": \xa5\xb3\x9c" * 40]),
        ("tts", [None, b"", wav(b""), SOUND]),
        ("tts", [wav(b"")[:38], wav(b"")[38:42], wav(b"")[42:], SOUND]),
        ("tts", [wav(SOUND)]),
        ("tts", [b"data"]),
        ("tts", [bytes(160), b"\xff" * 160, b"\xd5" * 160, SOUND]),
        ("tts", [np.zeros(0), np.zeros(80), np.full(80, 3, np.int16), np.full(80, -0.2)]),
        ("tts", [(8000, np.zeros(0)), {"audio": None}, {"audio": "AAEC"}]),
        ("tts", [b"", bytes(160)]),
    ],
)
def test_the_last_of_these_is_the_first_output(app, clock, kind, items):
    assert first_output(app, clock, kind, items) == (len(items), False)


def test_a_stream_with_no_text_has_no_first_token(app, clock):
    items = [delta(role="assistant"), "data: [DONE]"]
    assert first_output(app, clock, "llm", items) == (None, False)


def test_pipecats_frames(app, clock):
    frames = pytest.importorskip("pipecat.frames.frames")
    items = [frames.LLMFullResponseStartFrame(), frames.LLMThoughtTextFrame("so")]
    assert first_output(app, clock, "llm", [*items, frames.LLMTextFrame("Hi")]) == (3, False)


def test_a_callers_own_test(app, clock):
    items = [object(), "b", "c"]
    assert first_output(app, clock, "llm", items, first=lambda item: item == "b") == (2, False)


@pytest.mark.parametrize("kind", ["llm", "tts"])
@pytest.mark.parametrize(
    "item",
    [
        object(),
        7,
        [0.1, 0.2],
        SimpleNamespace(piece="Hi"),
        {"token_id": 7},
        {"role": "assistant", "piece": "Hi"},
        {"type": "content_v9", "text": "Hi", "audio": SOUND},
        {"type": "response.new_kind.delta", "delta": "Hi"},
        {"choices": [{"delta": {"piece": "Hi"}}]},
        {"message": "still working"},
        {"chunk": "AAEC"},
        {"type": "chunk", "piece": "Hi"},
        {"event": "message", "data": "still working"},
        '{"piece": "Hi"}',
        b'data: {"piece": "Hi"}\n\n',
        "data: Hi",
    ],
    ids=lambda item: type(item).__name__,
)
def test_an_item_of_unknown_shape_gives_an_estimate(app, clock, kind, item):
    assert first_output(app, clock, kind, [None, item, item]) == (2, True)


def test_a_message_too_long_to_follow_gives_an_estimate(app, clock):
    items = [b'{"choices": [', *[b"{}," * 1000] * 200, b'{"text": "Hi"}]}']
    assert first_output(app, clock, "llm", items) == (len(items), True)


def test_known_output_after_an_unknown_item_is_the_better_estimate(app, clock):
    assert first_output(app, clock, "llm", [object(), "", "Hi", "there"]) == (3, True)
    assert first_output(app, clock, "tts", [bytes(80), object(), bytes(80), SOUND]) == (4, True)
    assert first_output(app, clock, "llm", ["Hi", object()]) == (1, False)


def test_every_figure_that_rests_on_an_estimate_is_named(app, clock, cli, tmp_path):
    with otelvoice.turn() as turn:
        turn.endpoint(silence_ms=300)
        list(turn.stream("llm", clock.items(100)))
        list(turn.stream("tts", clock.items(50, item=object())))
    (stored,) = cli.records(app.save(tmp_path / "spans.jsonl"))
    fields = {"first_audio", "first_audio_ms", "tts_ttfa_ms", "e2e_ms", "first_audio_after_token"}
    assert set(stored["inferred"]) == set(app.span("voice.turn").attributes["voice.inferred"])
    assert (set(stored["inferred"]), stored["e2e_ms"]) == (fields, 450)


def test_the_apps_own_word_replaces_an_estimate(app, clock):
    with otelvoice.turn() as turn, turn.stage("llm") as llm:
        for position, _ in enumerate(llm.stream(clock.items(10, 10, 10, 10, item=object()))):
            if position >= 1:
                llm.first()
    assert (app.record()["llm_ttft_ms"], app.record()["inferred"]) == (20, [])


STARTS = (b"RIFF", b"OggS", b"ID3", b"\x1a\x45\xdf\xa3", b"\xff\xe3", b"fLaC", b"data: {", b"")
NAMES = st.sampled_from(["type", "data", "bytes", "delta", "audio", "text", "choices", "x"])
JUNK = st.recursive(
    st.none()
    | st.integers()
    | st.text('{}[]":data \n=A')
    | st.builds(bytes.__add__, st.sampled_from(STARTS), st.binary(max_size=60)),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=3),
    max_leaves=4,
)


@given(st.sampled_from(["llm", "tts"]), st.lists(JUNK, max_size=5))
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
def test_any_items_pass_through_without_a_fault(app, clock, kind, items):
    position, _ = first_output(app, clock, kind, items)
    assert position is None or 1 <= position <= len(items)
