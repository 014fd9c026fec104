"""The demo's other forms, with real models, on a question and paragraphs that are new to it."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys

import psutil
import pytest
import soundfile
import soxr

from support.calls import RATE, Call
from support.programs import heed_ctrl_c, require

pytestmark = [pytest.mark.models, pytest.mark.slow]


@pytest.fixture
def demo(tmp_path):
    """Starts it."""
    for name in ("queries", "kb"):
        (tmp_path / name).mkdir()
    call = Call(now=0)
    call.place(0, "Can I bring my dog?", 0.2)
    audio = soxr.resample(call.samples(tail=0.1)[:, 0], RATE, 44_100)
    soundfile.write(tmp_path / "queries/dog.flac", audio, 44_100)
    (tmp_path / "queries/facts.tsv").write_text("dog\twelcome\r\n", encoding="utf-16")
    paragraphs = (
        "# Our hotel\r\n\r\nDogs are\r\nwelcome in every room.\r\n\r\nBreakfast is at seven."
    )
    (tmp_path / "kb/hotel.md").write_text(paragraphs, encoding="utf-8-sig")

    def start(*options):
        command = [sys.executable, "-m", "otelvoice", "demo", "--out=out", "--queries=queries"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        command += ["--kb=kb", *options]
        return subprocess.Popen(command, cwd=tmp_path, preexec_fn=heed_ctrl_c, **pipes)

    return start


def test_the_levers(demo, tmp_path):
    process = demo("--levers")
    out, err = process.communicate(timeout=600)
    assert process.returncode == 0, err
    found = json.loads((tmp_path / "out/levers.json").read_text())
    levers = {each["lever"]: each for each in found["levers"]}
    cached = ("caches, empty", "text cache", "both caches", "both, new policy", "both, new voice")
    assert [(*levers[name]["paths"], levers[name]["llm_calls"]) for name in cached] == [
        *(("generated", 1), ("text_hit", 0), ("audio_hit", 0), ("audio_hit", 1), ("text_hit", 0))
    ]
    stops = [levers[f"buffer of 1,000 ms, {how}"]["p50_ms"] for how in ("emptied", "played out")]
    assert stops[0] < stops[1]
    assert max(found["tts_character_error_rate"].values()) < 0.3
    assert all(name in out for name in levers)


def test_production_names_the_slow_stage_and_leaves_nothing_running(demo):
    require(shutil.which("prometheus"), "prometheus")
    process = demo("--production", "--turns=8")
    lines = [process.stdout.readline() for _ in range(5)]
    services = psutil.Process(process.pid).children(recursive=True) if all(lines) else []
    os.kill(process.pid, signal.SIGINT)
    err = process.communicate(timeout=60)[1]
    assert re.fullmatch(r"The alert says: .* rose most: retrieve.\n", lines[3]), err
    assert "ms more on retrieval than the others" in lines[4]
    _, alive = psutil.wait_procs(services, timeout=5)
    assert [each for each in alive if each.status() != psutil.STATUS_ZOMBIE] == []
