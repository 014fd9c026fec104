"""Plants faults in real bots, follows the first piece of advice, and measures what it bought.

    python benchmarks/advice.py [--only TEXT] [--calls 1] [--at-once 2] [--keep FOLDER]

The bots are Pipecat's and LiveKit's, with their real OpenAI clients and providers on loopback. Each
wait is the one that `otelvoice call` heard. A fault takes two calls of about a minute.
"""

import argparse
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

from otelvoice import analysis

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from advice.faults import FAULTS, HERE, cured, phone, providers
from advice.knobs import Knobs


def mean_wait(report):
    return report["metrics"]["wait_ms"]["mean"]


def is_close(predicted, measured):
    return abs(predicted - measured) <= max(0.2 * measured, 40)


def trial(port, folder, calls, case):
    framework, fault = case

    def measured(knobs, name):
        out = folder / f"{framework} {fault.name}".replace(" ", "-") / name
        if not (out / "turns.jsonl").exists():
            phone(framework, knobs, port, out, "--calls", calls, "--pause", 1)
        return out

    knobs = Knobs(**fault.knobs)
    before = measured(knobs, "before")
    report = analysis.report(before)
    if not report["advice"]:
        return framework, fault, None, None, None, None
    first, whatif = report["advice"][0], None
    gain = mean_wait(report) - mean_wait(analysis.report(measured(cured(knobs, first), "after")))
    if fault.cut:
        kind, ms = fault.cut.split("=")
        whatif = mean_wait(report) - mean_wait(analysis.whatif(before, cut={kind: float(ms)}))
    return framework, fault, first["setting"], first["gain_ms"], whatif, gain


def guide(folder):
    """The three runs of docs/guides/under-one-second.md."""
    slow = {"vad_silence_s": 0.8, "turn_delay_s": 0.1, "short_first_sentence": False}
    first = Knobs(llm=200, tts=100, tts_speed=1.5, **slow)
    second = replace(first, short_first_sentence=True, chunk_s=0.2)
    runs = {"first": first, "second": second, "third": replace(second, vad_silence_s=0.2)}
    flags = "--script", HERE / "pausing_caller.toml", "--calls=8", "--concurrency=2"
    with providers() as port:
        for name, knobs in runs.items():
            print(phone("pipecat", knobs, port, folder / name, *flags, rounds=0))


def main(options, folder):
    cases = [
        (framework, fault)
        for framework in ("pipecat", "livekit")
        for fault in FAULTS
        if framework in fault.frameworks and options.only in f"{framework} {fault.name}"
    ]
    print("| Framework | Fault | First advice | Predicted (ms) | `whatif` (ms) | Measured (ms) |")
    print("|---|---|---|--:|--:|--:|")
    named, advised, replayed = [], [], []
    with providers() as port, ThreadPoolExecutor(options.at_once) as threads:
        for row in threads.map(partial(trial, port, folder, options.calls), cases):
            framework, fault, setting, predicted, whatif, gain = row
            figures = ["-" if ms is None else f"{ms:.0f}" for ms in (predicted, whatif, gain)]
            cells = [framework, fault.name, f"`{setting}`" if setting else "none", *figures]
            print(f"| {' | '.join(cells)} |", flush=True)
            named.append(setting == fault.setting)
            advised += [is_close(predicted, gain)] if setting else []
            replayed += [is_close(whatif, gain)] if whatif is not None else []
    print(f"\nThe first advice was right, or rightly absent, in {sum(named)} of {len(named)}.")
    print(f"Within 20% or 40 ms: {sum(advised)} of {len(advised)} gains of advice, ", end="")
    print(f"and {sum(replayed)} of {len(replayed)} of whatif.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--only", default="", help='such as "pipecat" or "livekit slow LLM"')
    parser.add_argument("--calls", type=int, default=1)
    parser.add_argument("--at-once", type=int, default=2)
    parser.add_argument("--keep", type=Path, help="keep the calls here, and reuse any that are")
    parser.add_argument("--guide", type=Path, help="only place the guide's calls, in this folder")
    with tempfile.TemporaryDirectory() as scratch:
        given = parser.parse_args()
        guide(given.guide) if given.guide else main(given, given.keep or Path(scratch))
