"""`otelvoice load`, against queues whose latency is known."""

import json
import subprocess
import sys
import threading
import time
from xml.etree import ElementTree

import pytest

from otelvoice._load.driver import schedule

from support.programs import free_port, http_server

pytestmark = pytest.mark.realtime

SLACK_MS = 120  # for a busy machine; benchmarks/load.py gives the real error


def load(folder, *arguments):
    command = [sys.executable, "-m", "otelvoice", "load", "--out", "out", "--json"]
    result = subprocess.run(
        [*command, *map(str, arguments)], cwd=folder, capture_output=True, text=True
    )
    return result.returncode, json.loads(result.stdout) if result.stdout else result.stderr


def test_a_queue_that_falls_behind_cannot_hide_it(tmp_path, cli):
    one_at_a_time, service_s = threading.Lock(), 0.1

    def speak(handler, body):
        if body:
            with one_at_a_time:
                time.sleep(service_s)
        handler.send_response(200)
        handler.end_headers()
        handler.wfile.write(b"\1\2" * 24_000)

    with http_server(speak) as url:
        code, found = load(
            tmp_path,
            "--speech",
            url,
            "--streams=1,8",
            "--every=0.5",
            "--duration=2",
            "--within-ms=500",
        )
    assert (code, found["streams_that_fit"]) == (0, 1)
    for level in found["levels"]:
        free_at, waits = 0, []
        for due, _ in schedule(level["streams"], 0.5, 2, level["streams"]):
            free_at = max(free_at, due) + service_s
            waits.append(1000 * (free_at - due))
        assert max(waits) <= level["p99_ms"] <= max(waits) + 2 * SLACK_MS
        assert level["real_time_factor_p50"] == pytest.approx(level["p50_ms"] / 1000, abs=0.1)
        report = cli.report(tmp_path / "out", "--where", f"streams={level['streams']}")
        assert report["metrics"]["e2e_ms"]["p95"] == level["p95_ms"]
    assert found["verdict"] in "".join(
        ElementTree.parse(tmp_path / "out/load.svg").getroot().itertext()
    )


def test_errors_and_timeouts_rank_as_the_slowest(tmp_path):
    (tmp_path / "bot.py").write_text("""
import asyncio, itertools
numbers = itertools.count()
async def answer(turn):
    number = next(numbers)
    with turn.stage("tts") as tts:
        await asyncio.sleep(60 if number == 3 else 0.05)
        assert number not in (5, 6), "out of credit"
        tts.first()
""")
    options = ("--streams=5", "--every=0.25", "--duration=1", "--timeout=1")
    code, found = load(tmp_path, "--function=bot.py:answer", *options)
    (level,) = found["levels"]
    assert (code, level["turns"], level["errors"], level["timeouts"]) == (1, 20, 2, 1)
    assert (level["p50_ms"], level["p95_ms"]) == (pytest.approx(50, abs=SLACK_MS), None)
    assert "out of credit" in found["warnings"][-1]


def test_it_says_when_it_is_itself_the_limit(tmp_path):
    (tmp_path / "bot.py").write_text("""
def answer(turn):
    with turn.stage("tts"):
        sum(range(5_000_000))
""")
    _, found = load(
        tmp_path, "--function=bot:answer", "--streams=8", "--every=0.1", "--duration=0.3"
    )
    assert "the load generator is itself a limit" in found["warnings"][0]


def test_a_budget_that_cannot_be_judged_is_refused_before_the_run(tmp_path):
    (tmp_path / "bot.py").write_text("def answer(turn): turn.mark('text_shown')")
    code, err = load(tmp_path, "--function=bot:answer", "--budget=sub-second")
    assert (code, "never measured" in err, "running" in err) == (2, True, False)


def test_what_cannot_be_run_is_refused(tmp_path, cli):
    command = ("load", "--out", tmp_path, "--chat", f"http://127.0.0.1:{free_port()}")
    assert "cannot connect" in cli.error(*command)
    assert "--streams" in cli.error(*command, "--streams", "0,8")
    assert "limit" in cli.error(*command, "--streams", "100000")
