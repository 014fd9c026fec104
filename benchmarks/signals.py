"""Turns lost when an app is signalled at a random moment. Usage: signals.py [TRIALS]

Each kind of app in tests/support/signalled.py gets each signal so many times (default 20).
"""

import signal
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.signalled import APPS, signal_at_random


def trial(app, number, seed):
    with tempfile.TemporaryDirectory() as folder:
        found = signal_at_random(Path(folder), app, number, seed)
    if number != signal.SIGKILL and (found.not_in_spans or found.not_in_records):
        print(f"  lost turns: {app}, seed {seed}: {found}")
    return found


if __name__ == "__main__":
    seeds = range(int(sys.argv[1]) if sys.argv[1:] else 20)
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGKILL):
        trials = [trial(app, number, seed) for app in APPS for seed in seeds]
        spans = [ago for each in trials for ago in each.not_in_spans]
        records = [ago for each in trials for ago in each.not_in_records]
        print(
            f"{number.name}: {len(trials)} apps ended {sum(each.ended for each in trials):,} turns."
            f" {len(spans):,} are not in spans.jsonl (the oldest by {max(spans, default=0):.2f} s),"
            f" and {len(records):,} are not in turns.jsonl."
            f" {sum(bool(each.damaged) for each in trials)} apps left a damaged file."
        )
