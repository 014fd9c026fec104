"""`otelvoice load` against a queue whose every wait can be worked out, and against llama-server."""

import json
import queue
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from otelvoice._load.driver import schedule
from otelvoice.analysis._turns.statistics import Sample

from support.llama import llama_server
from support.programs import http_server

SERVICE_S, EVERY_S, DURATION_S = 0.1, 5, 10


def load(out, *options):
    command = [sys.executable, "-m", "otelvoice", "load", "--out", out, *map(str, options)]
    subprocess.run(command, check=False)
    return json.loads(Path(out, "load.json").read_text())["levels"]


def known_queue(out):
    free_at = queue.Queue()
    free_at.put(0)

    def speak(handler, body):
        if body:
            done = max(free_at.get(), time.perf_counter()) + SERVICE_S
            free_at.put(done)
            time.sleep(done - time.perf_counter())
        handler.send_response(200)
        handler.end_headers()
        handler.wfile.write(b"\1\2" * 24_000)

    with http_server(speak) as url:
        levels = load(out, "--speech", url, "--every", EVERY_S, "--duration", DURATION_S)
    for level in levels:
        done, waits = 0, []
        for due, _ in schedule(level["streams"], EVERY_S, DURATION_S, level["streams"]):
            done = max(done, due) + SERVICE_S
            waits.append(1000 * (done - due))
        true = Sample(waits).percentile(95)
        print(f"{level['streams']} streams: p95 {level['p95_ms']:.1f} ms, and truly {true:.1f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(sys.argv[1] if sys.argv[1:] else scratch)
        known_queue(out / "queue")
        with llama_server(Path(scratch)) as (url, _):
            load(out / "llama", "--chat", url, "--duration", 15, "--max-tokens", 20)
