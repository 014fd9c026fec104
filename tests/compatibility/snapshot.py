"""Stores what a release writes and what it offers, for the tests beside this file.

Run it once for each release, with that release's source first on the path:

    PYTHONPATH=RELEASE:tests python tests/compatibility/snapshot.py tests/compatibility/0.1.0.zip
"""

import json
import random
import re
import shutil
import sys
import tempfile
import time
from pathlib import Path

import tomllib
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import otelvoice
from otelvoice.exporters import OTLPJsonLinesExporter

from support import interface
from support.server import JSON, serving

RELEASE = Path(otelvoice.__file__).parents[1]
BUDGETS = {
    "loose": "max_no_reply_rate = 0.5\nmax_incomplete_rate = 0.5\n[p50]\nendpoint = 600\n"
    "[p99.9]\nwait_ms = 5000\n[max]\nllm_ttft_ms = 2000\n",
    "strict": "max_no_reply_rate = 0.01\n[p50]\nllm_first_token = 1\n[p95]\ne2e_ms = 100\n",
}


def slowly(seconds, *items):
    for item in items:
        time.sleep(seconds)
        yield item


def answered_turn(number, rng, slower_s):
    labels = {"conversation": f"call-{number % 8}", "language": ("en", "ko")[number % 2]}
    with otelvoice.turn(f"q{number}", **labels) as turn:
        turn.endpoint(silence_ms=rng.uniform(300, 340))
        with turn.stage("asr_final", model="small"):
            time.sleep(0.01)
        turn.transcript("¿A qué hora abren?")
        with turn.stage("retrieve") as search:
            time.sleep(0.005)
        if number % 5 == 0:
            turn.start_stage("llm").discard()
            with turn.stage("tool", tool="hours"), turn.stage("tts", filler=True):
                turn.mark("filler_start")
                time.sleep(0.01)
        tokens = turn.stream("llm", slowly(0.03 + slower_s, "", "At nine."), after=search)
        list(turn.stream("tts", (next(slowly(0.01, b"\x10\x20")) for t in tokens if t)))
        turn.reply("At nine.")
        turn.set(cache="generated")
        if number % 3:
            turn.mark("playback_start", estimated=number % 4 == 0)
    if number % 3 == 0:  # after the turn's own span has ended
        turn.mark("playback_start")
        turn.mark("barge_in")
        turn.mark("playback_stop", ago_ms=-120)


def unanswered_turns():
    with otelvoice.turn("greeting") as turn, turn.stage("tts") as tts:
        tts.first()
    with otelvoice.turn("failed") as turn:
        turn.endpoint(silence_ms=400)
        turn.start_stage("llm").end(TimeoutError("no reply"))
    with otelvoice.turn("went on") as turn:
        turn.endpoint(silence_ms=400)
        turn.mark("gave_up")
    otelvoice.start_turn("never ended").endpoint(silence_ms=400)


def write_run(folder, slower_s=0):
    otelvoice.configure(folder, transcripts=True)
    rng = random.Random(0)
    for number in range(24):
        answered_turn(number, rng, slower_s)
    unanswered_turns()
    otelvoice.shutdown()


def write_own_spans(path):
    """An app's own spans, as the release's examples/map.toml describes them."""
    provider = TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(OTLPJsonLinesExporter(path)))
    span = provider.get_tracer("app").start_as_current_span
    with span("handle_turn", attributes={"call.id": "c", "silence_ms": 500}):
        for name in ("transcribe", "chat small", "speak", "send_audio"):
            with span(name, attributes={"ttft": 0.01}) as current:
                time.sleep(0.02)
                current.add_event("first_byte")
    provider.shutdown()


def write_framework_call(folder, name):
    with tempfile.TemporaryDirectory() as own:
        driver = RELEASE / f"tests/frameworks/{name}_driver.py"
        app = [sys.executable, driver, own, "--seed", "7"]
        interface.command("run", "--out", folder, "--", *app).check_returncode()
    spans = folder / "spans.jsonl"  # its stack traces name the folders of the machine that made it
    spans.write_text(re.sub(r'(File \\")[^"]*/', r"\1", spans.read_text()))


def snapshot(folder):
    provider, memory = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(memory))
    trace.set_tracer_provider(provider)
    write_run(folder / "run")
    protobuf = encode_spans(memory.get_finished_spans()).SerializeToString()
    write_run(folder / "slower", slower_s=0.05)
    write_own_spans(folder / "own-spans.jsonl")
    shutil.copy(RELEASE / "examples/map.toml", folder)
    for name in ("pipecat", "livekit"):
        write_framework_call(folder / name, name)
    (folder / "budgets").mkdir()
    for name, text in BUDGETS.items():
        (folder / f"budgets/{name}.toml").write_text(text)

    def save(name, command_line):
        (folder / name).write_text(interface.command(*command_line.split(), cwd=folder).stdout)

    save("records.jsonl", "records run")
    save("records.csv", "records run --csv")
    save("own-records.jsonl", "records own-spans.jsonl --map map.toml")
    for name in BUDGETS:
        save(f"budgets/{name}.json", f"report run --budget budgets/{name}.toml --json")

    record = json.loads((folder / "records.jsonl").read_text().splitlines()[1])
    with serving(folder / "store", "--budget", folder / "budgets/strict.toml") as server:
        assert server.post(protobuf).ok
        for line in (folder / "slower/spans.jsonl").read_bytes().splitlines():
            assert server.post(line, JSON).ok
        (folder / "store.json").write_text(json.dumps(server.report()))
        routes = {path: interface.reply(server, path, record) for path in interface.PATHS}
    project = tomllib.loads((RELEASE / "pyproject.toml").read_text())["project"]
    offered = {
        "python": interface.python_names(),
        "flags": {name: interface.flags(*name.split()) for name in ("", *interface.commands())},
        "command_lines": {
            line: interface.outcome(line, folder) for line in interface.COMMAND_LINES
        },
        "routes": routes,
        "extras": list(project["optional-dependencies"]),
        "entry_points": {group: list(names) for group, names in project["entry-points"].items()},
    }
    (folder / "interface.json").write_text(json.dumps(offered, indent=1))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        snapshot(Path(scratch))
        shutil.make_archive(sys.argv[1].removesuffix(".zip"), "zip", scratch)
