"""Right, flagged and wrong turns on seeded random calls through the real frameworks.

    python benchmarks/frameworks.py [--calls 100] [--first-seed 0] [--keep FOLDER]

Half of the calls go through each framework. Each is traced live, and its framework's own spans are
then read offline. A call takes about 25 s, and `--at-once` of them run in separate processes.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Lock

TESTS = Path(__file__).parents[1] / "tests"
sys.path.insert(0, str(TESTS))

from support.scoring import score  # noqa: E402

STARTUP_S = 5
starting = Lock()


def otelvoice(*arguments):
    return [sys.executable, "-m", "otelvoice", *map(str, arguments)]


def records(path):
    lines = subprocess.run(otelvoice("records", path), capture_output=True, check=False).stdout
    return [json.loads(line) for line in lines.splitlines()]


def place(framework, seed, folder):
    if not (folder / "calls.json").exists():
        script = TESTS / "frameworks/random_calls.py"
        command = otelvoice(
            "run", "--out", folder / "run", "--", sys.executable, script, framework, folder, seed
        )
        with starting:  # loading a framework takes a whole core, and would stall the other calls
            process = subprocess.Popen(
                command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
            )
            time.sleep(STARTUP_S)
        process.wait()
    return framework, folder


def main(options, scratch):
    seeds = range(options.first_seed, options.first_seed + options.calls // 2)
    jobs = [
        (name, seed, scratch / f"{name}-{seed}")
        for seed in seeds
        for name in ("livekit", "pipecat")
    ]
    with ThreadPoolExecutor(options.at_once) as threads:
        placed = list(threads.map(lambda job: place(*job), jobs))
    counts = {
        (name, way): Counter() for name in ("livekit", "pipecat") for way in ("offline", "live")
    }
    for framework, folder in placed:
        (call,) = json.loads((folder / "calls.json").read_text())
        if call["turns"] is None:
            print(f"{folder.name} left its script, and is not scored: {call['about']}")
            continue
        for way, spans in (("offline", "spans.pb"), ("live", "run")):
            for verdict, reason in score(
                call["turns"], records(folder / spans), live=way == "live"
            ):
                counts[framework, way][verdict] += 1
                if verdict in ("wrong", "phantom"):
                    about = f"{call['about']}; stalled for {call['stall_ms']} ms"
                    print(f"{folder.name} {way} {verdict}, {reason} ({about})")
    for (framework, way), count in counts.items():
        verdicts = ", ".join(
            f"{count[name]} {name}" for name in ("right", "flagged", "wrong", "phantom")
        )
        print(f"{framework} {way}: {verdicts}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--calls", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--at-once", type=int, default=4)
    parser.add_argument(
        "--keep", type=Path, help="keep the calls here, and score any that are there already"
    )
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        main(given, given.keep or Path(temporary))
