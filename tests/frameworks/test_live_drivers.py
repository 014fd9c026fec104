"""The real frameworks, and the examples, traced while they run.

The bound here allows for a busy machine: benchmarks/frameworks.py measures the real errors.
"""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from support.cli import read_lines
from support.programs import ROOT, free_port, require, running
from support.truth import errors_ms, load_truth

pytestmark = pytest.mark.realtime

BOUND_MS = 100
RUN = [sys.executable, "-m", "otelvoice", "run", "--out", "run", "--", sys.executable]
DRIVERS = {"pipecat": ["--metrics-off"], "livekit": []}


def finish(folder, command, **environment):
    result = subprocess.run(
        command,
        cwd=folder,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=180,
    )
    assert result.returncode == 0, result.stderr
    assert "otelvoice:" not in result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def calls(tmp_path_factory):
    """Both drivers, which have their own tracing on. A call is a minute of mostly waiting."""
    folder, drivers = tmp_path_factory.mktemp("calls"), []
    for name, options in DRIVERS.items():
        require(find_spec(name), name)
        (folder / name).mkdir()
        command = [
            *RUN,
            ROOT / f"tests/frameworks/{name}_driver.py",
            "own",
            "--seed",
            "7",
            *options,
        ]
        drivers.append(subprocess.Popen(command, cwd=folder / name, stdout=subprocess.DEVNULL))
    assert [driver.wait(300) for driver in drivers] == [0, 0]
    return folder


@pytest.mark.parametrize("name", DRIVERS)
def test_every_instant_of_every_turn_once(calls, cli, name):
    records, truth = cli.records(calls / name / "run"), load_truth(calls / name / "own")
    errors = list(errors_ms(records, truth))
    assert [error for error in errors if abs(error[2]) > BOUND_MS] == []
    happened = sum(when is not None for turn in truth[1:] for when in turn["times"].values())
    assert len(errors) == happened - len(truth[1:])  # all but when each utterance began
    written = {record["span_id"]: record for record in read_lines(calls / name / "run/turns.jsonl")}
    assert written == {record["span_id"]: record for record in records}


@pytest.mark.parametrize("name", DRIVERS)
def test_tools_retrieval_and_playback_have_spans(calls, cli, name):
    kinds = [turn["kind"] for turn in load_truth(calls / name / "own")]
    records = dict(zip(kinds, cli.records(calls / name / "run"), strict=True))
    assert 250 <= records["tool"]["path"]["tool"] <= 600 + BOUND_MS
    assert 290 <= records["retrieval"]["path"]["retrieve"] <= 400 + BOUND_MS
    answered = [record for record in records.values() if record["status"] == "answered"]
    untraced = sum(record["path"].get("untraced", 0) for record in answered)
    assert untraced < 0.05 * sum(record["heard_ms"] for record in answered)
    assert ("heard_ms" in records["plain"]["inferred"]) == (name == "pipecat")


@pytest.mark.parametrize("name", DRIVERS)
def test_the_apps_own_export_is_whole_and_ours_has_no_words(calls, cli, name):
    own = calls / name / "own/spans.otlp.jsonl"
    assert "warranty" in own.read_text()
    assert "warranty" not in (calls / name / "run/spans.jsonl").read_text()
    assert cli.report(own, calls / name / "run")["turns"]["total"] == 10


def test_the_pipecat_example_under_opentelemetry_instrument(tmp_path, cli):
    require(find_spec("pipecat"), "pipecat")
    wrapper = Path(sys.executable).with_name("opentelemetry-instrument")
    off = dict.fromkeys(("OTEL_METRICS_EXPORTER", "OTEL_LOGS_EXPORTER"), "none")
    command = [wrapper, sys.executable, ROOT / "examples/pipecat_bot.py"]
    finish(tmp_path, command, OTEL_TRACES_EXPORTER="otelvoice_spans", **off)
    records = cli.records(tmp_path / "otelvoice-run")
    assert [r["llm_ttft_ms"] for r in records] == pytest.approx([300] * 3, abs=BOUND_MS)


def test_the_livekit_example_with_no_tracing_of_its_own(tmp_path, cli):
    require(find_spec("livekit"), "livekit")
    finish(tmp_path, [sys.executable, ROOT / "examples/livekit_agent.py"])
    records = cli.records(tmp_path / "run")
    assert [r["tts_ttfa_ms"] for r in records] == pytest.approx([150] * 3, abs=BOUND_MS)
    assert all("speech_end" in record["inferred"] for record in records)  # it has no VAD


def test_the_phone_agent_against_the_caller(tmp_path, cli, monkeypatch):
    """The agent exports to the caller's folder too, and no turn may count twice for that."""
    monkeypatch.chdir(tmp_path)
    folder, tts_port, port = ROOT / "examples/phone_agent", free_port(), free_port()
    agent = [sys.executable, folder / "agent.py", port, f"ws://127.0.0.1:{tts_port}"]
    options = ["--script", folder / "script.toml", "--out", "run", "--greeting", 0, "--pause", 0.5]
    with running([sys.executable, folder / "tts_service.py", tts_port], tts_port) as tts:
        assert cli("call", f"ws://127.0.0.1:{port}", *options, "--", *agent).code == 0
        tts.terminate()
        tts.wait()
    heard, traced = cli.records("run"), cli.records("run/agent")
    assert [record["status"] for record in traced] == ["answered", "superseded", "answered"]
    for ours, theirs in zip(heard, traced[::2], strict=True):
        assert ours["span_id"] == theirs["span_id"]
        assert ours["heard_ms"] == pytest.approx(theirs["heard_ms"], abs=BOUND_MS)
    assert heard[0]["barge_in_ms"] == pytest.approx(traced[0]["barge_in_ms"], abs=BOUND_MS)
    assert cli("perfetto", "run/spans.jsonl").out.count('"synthesise"') == 2
