"""What is done only for large input must change no result."""

import json
import random
import signal
import subprocess
import sys

import psutil
import pytest

from otelvoice._model.span import Span
from otelvoice.analysis._sources import loader, parallel, query, small_files
from otelvoice.analysis._sources.spans import store
from otelvoice.analysis._turns import turn_store
from otelvoice.exporters import OTLPJsonLinesExporter

from support.programs import wait_until
from support.server import varied_calls
from support.stored import DATA, assemble, stored_spans


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("processes", [1, 3])
def test_packing_and_sharing_change_nothing(app, clock, cli, tmp_path, monkeypatch, processes):
    varied_calls(clock, random.Random(5), 20)
    spans = app.spans
    OTLPJsonLinesExporter(tmp_path / "spans.jsonl").export(spans[::2] + spans[1::2] + spans[::7])
    with (tmp_path / "spans.jsonl").open("a") as file:
        file.write(
            'torn\n{"id": "b", "e2e_ms": 5}\n{"id": "a", "e2e_ms": 7, "n": 1' + "0" * 30 + "}\n"
        )
    commands = (["records"], ["report", "--json", "--by=language"], ["whatif", "--json"])
    expected = [cli(*command, tmp_path, DATA) for command in commands]
    monkeypatch.setattr(store, "_SPANS_WORTH_PROCESSES", 100)
    monkeypatch.setattr(store, "_TURNS_A_JOB", 40)
    monkeypatch.setattr(parallel, "_BLOCK_TEXTS", 3)
    monkeypatch.setattr(turn_store, "_TURNS_REMEMBERED", 0)
    monkeypatch.setattr(query, "usable_processes", lambda: processes)
    assert [cli(*command, tmp_path, DATA) for command in commands] == expected


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_file_for_each_call(app, clock, cli, tmp_path, monkeypatch):
    for number in range(30):
        varied_calls(clock, random.Random(number), 1, turns=2)
        app.save(tmp_path / f"{number}.jsonl")
        app.clear()
    (tmp_path / "7.jsonl").write_bytes((tmp_path / "7.jsonl").read_bytes() + b'{"resourceSp')
    (tmp_path / "notes.txt").write_text("a bad day")
    monkeypatch.setattr(small_files, "BLOCK_BYTES", 30_000)
    opened, read = [], loader.read
    monkeypatch.setattr(loader, "read", lambda file: opened.append(file) or read(file))
    shared = cli("records", tmp_path, tmp_path / "3.jsonl")
    assert len(opened) < 10
    assert "7.jsonl: line 2 skipped" in shared.err
    assert len(shared.out.splitlines()) == 60
    monkeypatch.setattr(small_files, "_FEWEST_FILES", 100)
    assert cli("records", tmp_path, tmp_path / "3.jsonl") == shared


def test_ctrl_c_ends_every_process_quietly(app, clock, tmp_path):
    varied_calls(clock, random.Random(5), 10)
    path = app.save(tmp_path / "spans.jsonl")
    path.write_bytes(path.read_bytes() * 500)
    if parallel.usable_processes() == 1:
        pytest.skip("one core")
    command = [sys.executable, "-m", "otelvoice", "report", path]
    process = psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    wait_until(process.children)
    children = process.children()
    process.send_signal(signal.SIGINT)
    assert (*process.communicate(), process.returncode) == (b"", b"", 130)
    assert not any(child.is_running() for child in children)


def test_a_chain_of_100_000_parents(cli, tmp_path):
    spans = stored_spans("livekit-seed1")
    root, start = spans[0], spans[0].start
    chain = [
        Span(root.trace_id, f"{n + 1:016x}", f"{n:016x}", "llm_node", start, start, {}, (), {})
        for n in range(100_000)
    ]
    assert len(assemble(spans + chain)) >= len(assemble(spans))
    turn = {"key": "voice.format", "value": {"intValue": 1}}
    times = {"startTimeUnixNano": start, "endTimeUnixNano": start, "traceId": root.trace_id}
    nested = [
        times | {"spanId": s.span_id, "parentSpanId": s.parent_id, "name": "x"} for s in chain
    ]
    nested[0] |= {"name": "voice.turn", "attributes": [turn]}
    (tmp_path / "f").write_text(
        json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": nested}]}]})
    )
    assert cli("perfetto", tmp_path / "f").out.count('"name":"x"') == 99_999
