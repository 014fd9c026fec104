"""The client for OpenAI-compatible servers, against small ones on loopback."""

import json
import threading
from contextlib import suppress

import pytest

from otelvoice._clients import openai_api
from otelvoice._clients.openai_api import RemoteModel
from otelvoice._support.errors import UserError

from support.programs import free_port, http_server


def event(delta, **choice):
    return f"data: {json.dumps({'choices': [{'delta': delta, **choice}]})}\n\n"


def serving(*parts, status=200):
    """Each part is text to send, or something to wait for."""

    def respond(handler, _):
        handler.send_response(status)
        handler.end_headers()
        with suppress(ConnectionError):  # the client has given up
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
        (["data: " + "x" * 2**21], 200, "exceeded"),
        (['data: {"choices": [1]}\n\n'], 200, "it sent"),
        (["data: " + "[" * 100_000 + "\n\n"], 200, "it sent"),
        (["<html>"], 200, "not a complete stream"),
        ([lambda: threading.Event().wait(2)], 200, "timed out"),
    ],
)
def test_a_servers_failure_is_named(monkeypatch, parts, status, message):
    monkeypatch.setattr(openai_api, "READ_TIMEOUT_S", 1)
    with serving(*parts, status=status) as url, pytest.raises(UserError, match=message):
        list(RemoteModel(url).stream([], 60))


@pytest.mark.parametrize("newline", ["\n", "\r", "\r\n"])
def test_events_in_any_pieces(newline):
    stream = "\ufeff" + event({"content": "a"}) + ": ping\n\nid: 1\n" + event({"content": "b"})
    with serving(*(stream + "data: [DONE]\n\n").replace("\n", newline)) as url:
        assert list(RemoteModel(url).stream([], 60)) == ["a", "b"]


def test_keep_alives_do_not_put_off_the_timeout(monkeypatch):
    monkeypatch.setattr(openai_api, "ANSWER_TIMEOUT_S", 0.1)
    parts = [": ping\n\n", lambda: threading.Event().wait(0.1)] * 5
    with serving(*parts) as url, pytest.raises(UserError, match="timed out"):
        list(RemoteModel(url).stream([], 60))


def test_a_wrong_url(cli, tmp_path):
    demo = ("demo", "--out", tmp_path, "--llm-url")
    assert "must look like" in cli(*demo, "localhost:8080").err
    result = cli(*demo, f"http://user:secret@127.0.0.1:{free_port()}")
    assert (result.code, "cannot connect" in result.err, "secret" in result.err) == (2, True, False)


def reasoning_model(bodies, reasoning_tokens=0):
    """Refuses one option at a time, with the errors that OpenAI's API gives."""
    refusals = {
        "max_tokens": "Unsupported parameter: 'max_tokens' is not supported with this model. "
        "Use 'max_completion_tokens' instead.",
        "stop": "Unsupported parameter: 'stop' is not supported with this model.",
        "temperature": "Unsupported value: 'temperature' does not support 0 with this model. "
        "Only the default (1) value is supported.",
    }

    def respond(handler, body):
        asked = json.loads(body or "{}")
        bodies.append(asked)
        refused = next((name for name in refusals if name in asked), None)
        handler.send_response(400 if refused else 200)
        handler.end_headers()
        if refused:
            error = {"message": refusals[refused], "type": "invalid_request_error"}
            reply = json.dumps({"error": error | {"param": refused}}, indent=2)
        elif asked.get("max_completion_tokens", 0) <= reasoning_tokens:
            reply = event({}, finish_reason="length") + "data: [DONE]\n\n"
        else:
            reply = event({"content": "Hi"}) + "data: [DONE]\n\n"
        handler.wfile.write(reply.encode())

    return http_server(respond)


def test_options_that_a_model_refuses_are_sent_only_once():
    with reasoning_model(bodies := []) as url:
        model = RemoteModel(url, "gpt")
        assert list(model.stream([], 40)) == ["Hi"]
        bodies.clear()
        assert list(model.stream([], 40)) == ["Hi"]
    assert bodies == [{"model": "gpt", "messages": [], "max_completion_tokens": 40, "stream": True}]


def test_a_model_that_reasons_until_its_limit():
    with reasoning_model([], 100) as url, pytest.raises(UserError, match="raise --max-tokens"):
        list(RemoteModel(url, "gpt").stream([], 40))


def test_a_complaint_about_an_options_value_is_not_retried():
    complaint = "max_tokens is too large: 99999"
    with serving(complaint, status=400) as url, pytest.raises(UserError, match=complaint):
        list(RemoteModel(url).stream([], 99_999))
