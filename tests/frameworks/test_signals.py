"""A call that is in progress when its process is told to end."""

import signal
import subprocess
import sys
import time
import wave
from importlib.util import find_spec

import numpy as np
import pytest

from support.cli import read_lines
from support.programs import ROOT, require

# Each example, which says when its second answer starts to play. That lasts half a second.
APP = """
import asyncio, runpy, signal, sys, time
signal.signal(signal.SIGINT, signal.default_int_handler)
example = runpy.run_path(sys.argv[1])
owner, name = (example["Line"], "write_audio_frame") if "Line" in example else (
    example["Speaker"], "capture_frame")
play, times = getattr(owner, name), [0]
async def announce(self, frame):
    if time.time() - times[-1] > 1.5:
        times.append(time.time())
        print(flush=True)
    return await play(self, frame)
setattr(owner, name, announce)
asyncio.run(example["main"]())
"""


@pytest.mark.realtime
@pytest.mark.parametrize(("name", "example"), [("pipecat", "bot"), ("livekit", "agent")])
def test_its_turns_and_its_recording_are_kept(tmp_path, cli, name, example):
    require(find_spec(name), name)
    command = [sys.executable, "-m", "otelvoice", "run", "--record", "--out", "run", "--"]
    command += [sys.executable, "-c", APP, ROOT / f"examples/{name}_{example}.py"]
    for number in (signal.SIGTERM, signal.SIGINT):
        (folder := tmp_path / number.name).mkdir()
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        app = subprocess.Popen(command, cwd=folder, start_new_session=True, **pipes)
        assert app.stdout.readline() == app.stdout.readline() == "\n"
        time.sleep(0.25)
        app.send_signal(number)
        assert "otelvoice:" not in app.communicate(timeout=60)[1]
        for records in (cli.records(folder / "run"), read_lines(folder / "run/turns.jsonl")):
            statuses = {(r["span_id"], r["position"]): r["status"] for r in records}
            assert list(statuses.values()) == ["answered", "answered"]
        (path,) = folder.glob("run/recordings/*.wav")
        with wave.open(str(path)) as file:
            agent = np.frombuffer(file.readframes(file.getnframes()), "<i2")[1::2]
        assert 0.6 < np.count_nonzero(agent > 1000) / 16_000 < 1.1
