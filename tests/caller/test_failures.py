"""Calls that cannot be placed: each is one line, and exit code 2."""

import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from support.programs import free_port, http_server, require, running


@pytest.fixture(scope="module")
def agent():
    require(find_spec("pipecat"), "pipecat")
    port = free_port()
    with running([sys.executable, Path(__file__).with_name("mock_agent.py"), port], port):
        yield f"ws://127.0.0.1:{port}"


@pytest.fixture
def refusal(cli, tmp_path):
    return lambda *arguments: cli.error("call", "--out", tmp_path / "run", *arguments)


@pytest.mark.parametrize("protocol", ["twilio", "realtime", "webrtc"])
def test_a_refused_connection(refusal, protocol):
    port = free_port()
    line = refusal(f"me:secret@127.0.0.1:{port}/ws?key=secret", "--protocol", protocol)
    assert line.endswith(f"127.0.0.1:{port}: connection refused. Is the agent running?")
    assert "secret" not in line


@pytest.mark.parametrize(
    ("speaks", "asked", "message"),
    [
        ("twilio", "pipecat", "hung up at once (code 1011). Is pipecat the right"),
        ("twilio", "plivo", "hung up at once"),
        ("plivo", "twilio", "hung up at once"),
        ("pipecat", "twilio", "hung up at once"),
        ("pipecat", "pcm", "hung up at once"),
        ("realtime", "twilio", "try --protocol realtime"),
        ("realtime", "pcm", "try --protocol realtime"),
        ("nothing", "twilio", "HTTP 404, and not a websocket"),
    ],
)
def test_a_wrong_protocol(refusal, agent, speaks, asked, message):
    assert message in refusal(f"{agent}/{speaks}", "--protocol", asked, "--concurrency", 3)


@pytest.mark.parametrize(
    ("protocol", "status", "message"),
    [
        ("twilio", 200, "HTTP 200, and not a websocket"),
        ("twilio", 401, "Give a token"),
        ("webrtc", 200, "gave no WebRTC answer"),
        ("webrtc", 404, "Check the URL's path"),
    ],
)
def test_a_web_server_that_is_no_agent(refusal, protocol, status, message):
    def respond(handler, _):
        handler.send_response(status)
        handler.end_headers()

    with http_server(respond) as url:
        assert message in refusal(url, "--protocol", protocol)


def test_an_agent_that_does_not_start(refusal):
    url = f"ws://127.0.0.1:{free_port()}"
    assert "code 1: no key (see " in refusal(url, "--", sys.executable, "-c", "exit('no key')")
    assert "cannot run no-such-program" in refusal(url, "--", "no-such-program")
    assert "after 0.3 s, cannot connect" in refusal(url, "--start-timeout", 0.3, "--", "sleep", 60)


def test_livekit_on_a_port_that_is_taken(refusal, agent):
    assert "address already in use" in refusal(agent, "--protocol", "livekit")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--protocol", "twillio"], "did you mean twilio"),
        (["--protocol", "webrtc"], "starts with http://"),
        (["--rate", "16000"], "only at 8000 Hz"),
        (["--protocol", "pcm", "--rate", "0"], "--rate must be"),
        (["--codec", "opus"], "--codec must be mulaw"),
        (["--calls", "0"], "1 or more"),
        (["--concurrency", "1,x"], "takes numbers"),
        (["--concurrency", "5000"], "limits are"),
        (["--timeout", "nan"], "--timeout must be"),
        (["--header", "secret"], "a name, a colon and a value"),
        (["--param", "secret"], "KEY=VALUE"),
        (["--say", "missing.wav"], "cannot read the clip"),
        (["--say", "hours", "--script", "s.toml"], "not both"),
        (["--budget", "subsecond"], "did you mean sub-second"),
        (["--confidence", "0.9"], "goes with --budget"),
    ],
)
def test_bad_arguments_are_refused_before_any_call(refusal, arguments, message):
    line = refusal(f"ws://127.0.0.1:{free_port()}", *arguments)
    assert (message in line, "secret" in line) == (True, False)


def test_a_folder_of_other_turns_is_left_alone(refusal, tmp_path):
    (tmp_path / "run").mkdir()
    (tmp_path / "run/turns.jsonl").write_text("mine")
    assert "name another --out" in refusal(f"ws://127.0.0.1:{free_port()}")
    assert (tmp_path / "run/turns.jsonl").read_text() == "mine"
