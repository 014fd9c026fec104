"""`otelvoice call` against an agent with known delays: its error, and its lateness under load.

python benchmarks/caller.py [errors] [frameworks] [load] [streamdouble]

`streamdouble` needs that program on PATH, or named in $STREAMDOUBLE.
"""

import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import soundfile

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from otelvoice._caller.clips import BUILT_IN
from otelvoice._caller.transports import PROTOCOLS

from support.cli import read_lines
from support.programs import ROOT, free_port, running

AGENTS = ROOT / "tests/caller"
MOCK = [sys.executable, AGENTS / "mock_agent.py"]
DELAY_MS, LEAD_MS = 733, 150
MANNER = f"delay={DELAY_MS}&lead={LEAD_MS}&chunk=37&greeting=300"
TWENTY_TURNS = [word for name in [*BUILT_IN] * 4 for word in ("--say", name)]


def call(out, *arguments, core=None):
    command = [sys.executable, "-m", "otelvoice", "call", "--out", out, *arguments]
    pin = None if core is None else lambda: os.sched_setaffinity(0, {core})
    subprocess.run(list(map(str, command)), check=True, capture_output=True, preexec_fn=pin)
    return [
        record for record in read_lines(out / "turns.jsonl") if record["status"] != "unprompted"
    ]


def describe(errors):
    size = np.abs(errors)
    return f"median {np.median(size):.1f} ms, worst {size.max():.1f} ms, in {len(size)} turns"


def errors(folder):
    """Against the delay that the agent was told to keep, so its own lateness counts too."""

    def error_over(protocol):
        port = free_port()
        is_websocket = protocol not in ("webrtc", "livekit")
        url = f"127.0.0.1:{port}" + f"/{protocol}?{MANNER}" * is_websocket
        agent = [*MOCK, port, *(() if is_websocket else (protocol, MANNER))]
        options = [url, "--protocol", protocol, *TWENTY_TURNS, "--pause", 0.3]
        turns = call(folder / protocol, *options, "--", *agent)
        return f"{protocol}: {describe([turn['heard_ms'] - DELAY_MS for turn in turns])}"

    with ThreadPoolExecutor(4) as pool:  # a call mostly waits
        print(*pool.map(error_over, PROTOCOLS), sep="\n")


def frameworks(folder):
    """What the spans of a real bot cannot see, on loopback."""
    paths = {"pipecat": "/ws-client", "pcm": "/pcm", "webrtc": "", "livekit": ""}
    for protocol in PROTOCOLS:
        port = free_port()
        bot = [AGENTS / "pipecat_bot.py", port]
        if protocol == "livekit":
            bot = ["-m", "livekit.agents", "console", AGENTS / "livekit_agent.py"]
        if protocol != "realtime":
            url = f"127.0.0.1:{port}{paths.get(protocol, '/ws')}"
            options = [url, "--protocol", protocol, *TWENTY_TURNS[:10], "--pause", 0.5]
            turns = call(folder / f"real-{protocol}", *options, "--", sys.executable, *bot)
            unseen = [turn["transport_ms"] for turn in turns]
            print(f"{protocol}: transport is {min(unseen):.0f} to {max(unseen):.0f} ms")


def load(folder, calls=100):
    """The caller has one core, and the agent another."""
    port, cores = free_port(), sorted(os.sched_getaffinity(0))
    with running([*MOCK, port], port) as agent:
        os.sched_setaffinity(agent.pid, {cores[-1]})
        url = f"ws://127.0.0.1:{port}/twilio?delay={DELAY_MS}&reply=4000&chunk=20&greeting=300"
        began = time.monotonic(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        psutil.cpu_percent()
        options = [url, *TWENTY_TURNS[:16], "--concurrency", calls]
        turns = call(folder / "load", *options, core=cores[0])
        cpu_s = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - began[1]
        share = cpu_s / (time.monotonic() - began[0])
        agent_share = sum(psutil.Process(agent.pid).cpu_times()[:2]) * share / cpu_s
        other = max(psutil.cpu_percent() / 100 * psutil.cpu_count() - share - agent_share, 0)
    summary = json.loads((folder / "load/caller.json").read_text())
    print(
        f"{calls} calls on one core: frames were {summary['late_p99_ms']:.1f} ms late at p99 and "
        f"{summary['late_max_ms']:.1f} ms at worst, using {share:.0%} "
        f"of it. Error: {describe([turn['heard_ms'] - DELAY_MS for turn in turns])}. "
        f"Other work took {other:.0%} of a core"
    )


def streamdouble(folder):
    """It says one clip a call. Each clip here is the speech alone, with silence after it."""
    program, port = os.environ.get("STREAMDOUBLE") or shutil.which("streamdouble"), free_port()
    with running([*MOCK, port], port):
        for lead in (0, LEAD_MS):
            url, theirs, ours = f"ws://127.0.0.1:{port}/twilio?delay={DELAY_MS}&lead={lead}", [], []
            for name, path in [*BUILT_IN.items()] * 2:
                speech, rate = soundfile.read(path)
                soundfile.write(folder / "clip.wav", np.pad(speech, (0, 2 * rate)), rate)
                command = [program, "call", url, "--audio", folder / "clip.wav", "--json"]
                found = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
                # Its time counts from the stream's start, so the speech's length is taken off.
                theirs.append(
                    found["time_to_first_audio_ms"] - 1000 * len(speech) / rate - DELAY_MS
                )
                out = folder / f"beside-{lead}-{name}-{len(ours)}"
                (turn,) = call(
                    out, url, "--say", folder / "clip.wav", "--greeting", 0, "--pause", 0.3
                )
                ours.append(turn["heard_ms"] - DELAY_MS)
            print(f"{lead} ms of leading silence: streamdouble {describe(theirs)}")
            print(f"{lead} ms of leading silence: otelvoice {describe(ours)}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for part in sys.argv[1:] or ("errors", "frameworks", "load"):
            {f.__name__: f for f in (errors, frameworks, load, streamdouble)}[part](Path(scratch))
