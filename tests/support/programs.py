"""Outside programs, and apps in processes of their own."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import textwrap
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared"

_PRELUDE = """
import os, signal, sys, time
import otelvoice

def one_turn(id="t", **labels):
    with otelvoice.turn(id, **labels) as turn:
        turn.endpoint(silence_ms=300)
        with turn.stage("asr_final"):
            pass
        list(turn.stream("llm", ["Hello", "."]))
        list(turn.stream("tts", [b"audio"]))
    return turn
"""


def require(found, what):
    """Skip for want of an outside program, except in CI, which installs them all."""
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{what} is not installed")
    return found


def shared(path):
    if not (SHARED / path).exists():
        pytest.skip(f"../shared/{path} is absent")
    return SHARED / path


def start_app(folder, code, *arguments, **environment):
    return subprocess.Popen(
        [sys.executable, "-c", _PRELUDE + textwrap.dedent(code), *map(str, arguments)],
        cwd=folder,
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def run_app(folder, code, *arguments, **environment):
    app = start_app(folder, code, *arguments, **environment)
    out, err = app.communicate(timeout=120)
    assert app.returncode == 0, err
    return out, err


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def running(command, port, **options):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(list(map(str, command)), **quiet | options)
    try:
        wait_until(lambda: is_listening(port) or process.poll() is not None)
        assert process.poll() is None, f"{command[0]} exited with {process.returncode}"
        yield process
    finally:
        process.kill()
        process.wait()


@contextmanager
def http_server(respond):
    """Calls `respond(handler, body)` for each request, and yields the server's URL."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            respond(self, self.rfile.read(int(self.headers.get("Content-Length", 0))))

        do_GET = do_HEAD = do_POST

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@contextmanager
def collector(sink):
    """Rotel, forwarding to `sink`. Yields its URL for each protocol, and its process."""
    program = Path(require(find_spec("rotel"), "rotel").origin).with_name("rotel-agent")
    ports = {"http/protobuf": free_port(), "grpc": free_port()}
    options = {
        "otlp-http-endpoint": f"127.0.0.1:{ports['http/protobuf']}",
        "otlp-grpc-endpoint": f"127.0.0.1:{ports['grpc']}",
        "otlp-exporter-endpoint": sink,
        "otlp-exporter-protocol": "http",
        "otlp-exporter-compression": "gzip",
    }
    command = [program, "start", *(f"--{name}={value}" for name, value in options.items())]
    with running(command, ports["http/protobuf"]) as process:
        yield {name: f"http://127.0.0.1:{port}" for name, port in ports.items()}, process


def chromium():
    return require(os.environ.get("CHROMIUM") or shutil.which("chromium"), "chromium")


def query_perfetto(trace, sql):
    """Rows from Perfetto's own importer, which must have reported no error."""
    tool = shared("tools/perfetto_slices.py")
    chromium()
    require(find_spec("viztracer") and find_spec("playwright"), "viztracer or playwright")
    code = "import sys, perfetto_slices as p; p.SLICES = sys.argv[2]; p.main(sys.argv[1])"
    result = subprocess.run(
        [sys.executable, "-B", "-c", code, trace, sql],
        cwd=tool.parent,
        capture_output=True,
        text=True,
        timeout=180,
    )
    assert result.returncode == 0, result.stderr
    found = json.loads(result.stdout)
    assert found["errors"] == []
    return found["slices"]


def heed_ctrl_c():
    """A `preexec_fn`: the children of a background job would ignore SIGINT."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
