"""`otelvoice demo --serve`, with real models, phoned by `otelvoice call`."""

import json
import signal
import socket
import subprocess
import sys

import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from support.programs import free_port, heed_ctrl_c, running

pytestmark = pytest.mark.models

OTELVOICE = [sys.executable, "-m", "otelvoice"]
SCRIPT = """
[[step]]
say = "delivery"

[[step]]
say = "rent"
barge_in_ms = 800
"""


@pytest.mark.realtime
def test_a_call_is_understood_and_joined_to_the_agents_spans(tmp_path, cli):
    (tmp_path / "script.toml").write_text(SCRIPT)
    port = str(free_port())
    call = ["call", f"ws://127.0.0.1:{port}/ws", "--script", "script.toml", "--out", "run"]
    call += ["--start-timeout", "400", "--timeout", "60", "--pause", "3"]
    agent = [*OTELVOICE, "demo", "--serve", "--port", port]
    subprocess.run([*OTELVOICE, *call, "--", *agent], cwd=tmp_path, check=True, timeout=600)
    greeting, delivery, rent = cli.records(tmp_path / "run")
    assert [r["status"] for r in (greeting, delivery, rent)] == ["unprompted", *["answered"] * 2]
    assert ("delivery" in delivery["text"], "twenty dollars" in rent["reply"]) == (True, True)
    assert delivery["barge_in_ms"] > 0
    for record in (delivery, rent):
        assert {"endpoint", "transport"} <= record["path"].keys()
        assert record["llm_ttft_ms"] > 0
    assert "LLM" in cli("show", tmp_path / "run", "--turn", 2).words  # a step from the spans
    assert "Traceback" not in (tmp_path / "run/agent.log").read_text()


def test_a_caller_with_another_protocol_is_told_and_ctrl_c_ends_a_call():
    port = free_port()
    start = {"event": "start", "start": {"streamSid": "MZ1", "callSid": "CA1"}}
    command = [*OTELVOICE, "demo", "--serve", "--port", port]
    with running(command, port, preexec_fn=heed_ctrl_c) as agent:
        for message in (b"\xff\x00", "[]", '{"event": "start"}'):
            with connect(f"ws://127.0.0.1:{port}", proxy=None) as line:
                line.send(message)
                with pytest.raises(ConnectionClosed, match="Twilio"):
                    line.recv(30)
        with connect(f"ws://127.0.0.1:{port}", proxy=None) as line:
            line.send(json.dumps(start))
            assert json.loads(line.recv(30))["streamSid"] == "MZ1"
            agent.send_signal(signal.SIGINT)
            assert agent.wait(30) == 130


def test_options_that_cannot_work(cli):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        assert "another --port" in cli.error("demo", "--serve", "--port", busy.getsockname()[1])
    assert "--out" in cli.error("demo")
    assert "--say" in cli.error("demo", "--serve", "--queries", "mine")
