"""The parts of the agent and its harness that need no model."""

import json
import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from otelvoice._agent.text import speakable_chunks, strip_fillers
from otelvoice._clients import openai_api, sse
from otelvoice._clients.openai_api import RemoteModel
from otelvoice._demo.harness import play
from otelvoice._support.errors import UserError

from support.app import FakeClock
from support.programs import free_port, http_server


@pytest.mark.parametrize(
    "chunks",
    [
        ["Yes, we do.", "Really!", "Anything else?"],
        ["One two three four five, six,", "seven"],
        ["a b c d e f g h i j k twelve", "thirteen."],
        ["It costs 3.5 or 1,000.", "Fine."],
    ],
)
def test_chunks(chunks):
    text = " ".join(chunks)
    assert list(speakable_chunks(text)) == list(speakable_chunks([text])) == chunks


def test_a_sentence_is_handed_over_without_waiting_for_the_next_token():
    tokens = iter(["Yes", ".", " More"])
    assert (next(speakable_chunks(tokens)), list(tokens)) == ("Yes.", [" More"])


@given(st.lists(st.text("ab1 .,?\n", max_size=5)))
def test_chunks_lose_no_character(tokens):
    assert "".join("".join(speakable_chunks(tokens)).split()) == "".join("".join(tokens).split())


def test_fillers():
    assert strip_fillers("Um, so is the umbrella uh well made") == "is the umbrella well made"


@pytest.mark.parametrize(("hearing_ms", "late_ms"), [(30, 0), (150, 150)])
def test_audio_comes_at_the_pace_of_speech_and_a_slow_asr_is_not_hidden(hearing_ms, late_ms):
    clock, frames, late = FakeClock(), [], []
    clock.monotonic = 0

    def hear(frame):
        frames.append((len(frame), round(clock.monotonic / 1e6)))
        clock.sleep(hearing_ms)

    def sleep(seconds):
        clock.sleep(seconds * 1000)

    play(np.zeros(5600), hear, late.append, lambda: clock.monotonic / 1e9, sleep)
    assert [size for size, _ in frames] == [1600, 1600, 1600, 800]
    assert all(heard >= due for (_, heard), due in zip(frames, (100, 200, 300, 350), strict=True))
    assert late == [pytest.approx((frames[-1][1] - 350) / 1000)]
    assert late[0] * 1000 >= late_ms


@given(st.sampled_from(["\n", "\r", "\r\n"]), st.integers(1, 20))
def test_sse_in_any_pieces(newline, size):
    lines = ["\ufeffdata:é", "", ": ping", "", "id: 1", "event: error", "data:  a", "data", ""]
    stream = newline.join([*lines, "data: unfinished", ""]).encode()
    pieces = [stream[start : start + size] for start in range(0, len(stream), size)]
    assert list(sse.events(pieces)) == [("message", "é"), ("error", " a\n")]


def event(delta, **choice):
    return f"data: {json.dumps({'choices': [{'delta': delta, **choice}]})}\n\n"


def serving(*parts, status=200):
    """Each part is text to send, or something to wait for."""

    def respond(handler, _):
        handler.send_response(status)
        handler.end_headers()
        for part in parts if handler.command == "POST" else ():
            part() if callable(part) else handler.wfile.write(part.encode())

    return http_server(respond)


def test_the_first_token_is_the_first_text_and_is_not_held_back():
    received = threading.Event()
    before = event({"role": "assistant", "content": ""}) + event({"reasoning_content": "hm"})
    ending = event({}, finish_reason="stop") + 'data: {"choices": []}\n\ndata: [DONE]\n\n'

    def wait_for_client():
        assert received.wait(20)

    with serving(before, event({"content": "Hi"}), wait_for_client, ending) as url:
        tokens = RemoteModel(url).stream([], 60)
        assert next(tokens) == "Hi"
        received.set()
        assert list(tokens) == []


@pytest.mark.parametrize(
    ("parts", "status", "message"),
    [
        (["no such model"], 404, "answered 404: no such model"),
        (['data: {"error": "overloaded"}\n\n'], 200, "overloaded"),
        ([event({"content": "Hi"})], 200, "not a complete stream"),
        (["<html>"], 200, "not a complete stream"),
        ([lambda: threading.Event().wait(2)], 200, "timed out"),
    ],
)
def test_a_servers_failure_is_named(monkeypatch, parts, status, message):
    monkeypatch.setattr(openai_api, "READ_TIMEOUT_S", 1)
    with serving(*parts, status=status) as url, pytest.raises(UserError, match=message):
        list(RemoteModel(url).stream([], 60))


def test_a_wrong_url(cli, tmp_path):
    demo = ("demo", "--out", tmp_path, "--llm-url")
    assert "must look like" in cli(*demo, "localhost:8080").err
    result = cli(*demo, f"http://user:secret@127.0.0.1:{free_port()}")
    assert (result.code, "cannot connect" in result.err, "secret" in result.err) == (2, True, False)
