"""The worst error of each instant against the drivers' truth, offline and live.

python benchmarks/frameworks.py [SEED ...]

Offline is the stored calls in tests/data. Live, each seed is a new call through each real
framework, of about a minute. `~` marks an estimate.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

TESTS = Path(__file__).parents[1] / "tests"
sys.path.insert(0, str(TESTS))

from support.truth import errors_ms, load_truth, worst_errors_ms  # noqa: E402


def otelvoice(*arguments):
    command = [sys.executable, "-m", "otelvoice", *arguments]
    return subprocess.run(command, capture_output=True, check=True).stdout


def records(spans):
    return [json.loads(line) for line in otelvoice("records", spans).splitlines()]


def measure(name, seeds, scratch):
    offline, live, untraced = [], [], []
    for call in sorted(TESTS.glob(f"data/{name}-*")):
        offline += errors_ms(records(call / "spans.jsonl.gz"), load_truth(call))
    for seed in seeds:
        own, run = (scratch / f"{name}-{seed}-{part}" for part in ("own", "run"))
        driver = TESTS / f"frameworks/{name}_driver.py"
        otelvoice("run", "--out", run, "--", sys.executable, driver, own, "--seed", seed)
        traced = records(run)
        live += errors_ms(traced, load_truth(own))
        untraced += [r["path"].get("untraced", 0) / r["heard_ms"] for r in traced if r["heard_ms"]]
    print(name, "offline", worst_errors_ms(offline))
    print(name, "live", worst_errors_ms(live), f"untraced at most {max(untraced):.1%}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for framework in ("pipecat", "livekit"):
            measure(framework, sys.argv[1:] or ["11", "12", "13"], Path(folder))
