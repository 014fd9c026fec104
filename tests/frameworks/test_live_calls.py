"""Scripted and random calls through the real frameworks, traced and recorded while they run.

The bound here allows for a busy machine: benchmarks/frameworks.py holds the calls to 40 ms.
"""

import json
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest
import soundfile

from support.cli import read_lines
from support.programs import ROOT, require
from support.scoring import faults

pytestmark = pytest.mark.realtime

BOUND_MS = 120
ATTEMPTS = 3
# These seeds give calls that do not block the event loop, which the calls of a process share.
CALLS = {
    "livekit": ["4", "22", "leading-silence", "openai-plugin", "gemini-plugin-no-vad"],
    "pipecat": ["1", "4", "leading-silence", "flux", "gemini"],
}


def start(framework, folder):
    script = ROOT / "tests/frameworks/random_calls.py"
    run = [sys.executable, "-m", "otelvoice", "run", "--record", "--out", folder / "run", "--"]
    command = [*run, sys.executable, script, framework, folder, *CALLS[framework]]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)


@pytest.fixture(scope="module")
def placed(tmp_path_factory):
    """Each framework's folder and calls. They are placed again if the machine stalled them."""
    done = {}
    for framework in CALLS:
        require(find_spec(framework), framework)
    for attempt in range(1, ATTEMPTS + 1):
        folders = {name: tmp_path_factory.mktemp(name) for name in CALLS if name not in done}
        for name, process in [(name, start(name, folder)) for name, folder in folders.items()]:
            errors = process.communicate(timeout=300)[1]
            assert (process.returncode, "otelvoice:" in errors) == (0, False), errors
            calls = json.loads((folders[name] / "calls.json").read_text())
            if attempt == ATTEMPTS or all(c["turns"] and c["stall_ms"] < BOUND_MS for c in calls):
                done[name] = folders[name], {call["seed"]: call for call in calls}
    return done


def own(records, call):
    return [record for record in records if record["trace_id"] == call["trace_id"]]


def bound_ms(call):
    return BOUND_MS + (call["stall_ms"] if call["stall_ms"] >= BOUND_MS else 0)


@pytest.mark.parametrize("framework", CALLS)
@pytest.mark.parametrize("spans", ["run", "spans.pb"])
def test_no_turn_is_wrong_and_none_is_invented(placed, cli, framework, spans):
    folder, calls = placed[framework]
    records = cli.records(folder / spans)
    for call in calls.values():
        found = faults(
            call["turns"], own(records, call), live=spans == "run", tolerance_ms=bound_ms(call)
        )
        assert found == [], call["about"]


@pytest.mark.parametrize("framework", CALLS)
def test_leading_silence_and_the_loops_lag_are_measured(placed, cli, framework):
    folder, calls = placed[framework]
    records = own(cli.records(folder / "run"), calls["leading-silence"])
    silences = [record["path"].get("leading_silence", 0) for record in records]
    assert silences == pytest.approx([0, 300, 0], abs=bound_ms(calls["leading-silence"]))
    assert all(record["loop_lag_ms"] is not None for record in records)
    assert not any(record["stages"]["retrieve"] for record in records if framework == "pipecat")


@pytest.mark.parametrize("framework", CALLS)
def test_the_recording_holds_the_same_waits(placed, cli, framework):
    folder, calls = placed[framework]
    records = own(cli.records(folder / "run"), calls["leading-silence"])
    stem = folder / "run/recordings" / records[0]["conversation_id"]
    about = json.loads(stem.with_suffix(".json").read_text())
    samples, rate = soundfile.read(stem.with_suffix(".wav"))
    caller, agent = (
        about["start_unix_ms"] + np.flatnonzero(np.abs(s) > 0.01) * 1000 / rate for s in samples.T
    )
    for record in records:
        sound = agent[agent > record["speech_end_unix_ms"]][0]
        speech_end = caller[caller < sound][-1]
        assert speech_end == pytest.approx(record["speech_end_unix_ms"], abs=30, rel=0)
        assert sound - speech_end == pytest.approx(record["heard_ms"], abs=30)
    from_audio = [r["heard_ms"] for r in cli.records(f"{stem}.wav") if r["status"] == "answered"]
    assert from_audio == pytest.approx([record["heard_ms"] for record in records], abs=30)


@pytest.mark.parametrize("framework", CALLS)
def test_the_folder_counts_each_turn_once_and_warns_of_nothing(placed, cli, framework):
    folder, _ = placed[framework]
    result = cli("records", folder / "run")
    assert result.err == ""
    assert cli.records(folder / "run") == cli.records(folder / "run/spans.jsonl")
    written = {(r["span_id"], r["position"]): r for r in read_lines(folder / "run/turns.jsonl")}
    assert all(written[r["span_id"], r["position"]] == r for r in cli.records(folder / "run"))
