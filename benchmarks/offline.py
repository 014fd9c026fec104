"""What analysis costs, as whole processes, each against a baseline from the same run.

Usage: offline.py [FOLDER [NAME ...]]. The files are made in FOLDER, and kept there.
"""

import gzip
import json
import random
import re
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path
from statistics import median

import numpy as np
import polars as pl
import psutil
from traffic import copies_of, sample_spans

from otelvoice import analysis
from otelvoice._model.record import METRICS
from otelvoice.exporters import OTLPJsonLinesExporter

from support.stored import DATA

SPANS, ROUNDS = 1_000_000, 3
REPORT = ("-m", "otelvoice", "report", "--json")
LOADS = "import json, sys\nfor line in open(sys.argv[1], 'rb'): json.loads(line)"
POLARS = """
import sys, polars as pl
turns = pl.scan_parquet(sys.argv[1]).filter(pl.col("status") == "answered")
names = turns.collect_schema().names()
names = [n for n in names if n.removeprefix("stages.") in sys.argv[2:] or n.startswith("path.")]
figures = (pl.col(names).quantile(q).name.suffix(str(q)) for q in (0.5, 0.95, 0.99))
print(turns.select(*figures).collect())
"""


def run(*arguments):
    """Seconds, and the peak MB of the process and its children together."""
    began, peak, has_ended = time.perf_counter(), [0], threading.Event()
    process = subprocess.Popen(
        [sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL, cwd="/"
    )

    def watch(parent):
        while not has_ended.wait(0.2):
            with suppress(psutil.Error):
                peak.append(sum(p.memory_full_info().pss for p in (parent, *parent.children())))

    threading.Thread(target=watch, args=(psutil.Process(process.pid),)).start()
    code, taken = process.wait(), time.perf_counter() - began
    has_ended.set()
    assert code in (0, 1), arguments
    return taken, max(peak) / 2**20


def report(*paths):
    return run(*REPORT, *paths)


def lines_file(path, template, spans):
    """Copies of `template`, each with trace ids and conversations of its own."""
    if not path.exists():
        pieces = re.split(rb'(?<="traceId":")\w{8}|(?<=call-0\.)\d{8}', template)
        with path.open("wb") as file:
            for number in range(spans // template.count(b'"startTimeUnixNano"')):
                file.write((b"%08d" % number).join(pieces))
    return path


def sample_file(folder):
    if not (path := folder / "sample.jsonl").exists():
        OTLPJsonLinesExporter(path).export(sample_spans(100))
    return path


def own_file(folder, spans):
    return lines_file(folder / f"own-{spans}.jsonl", sample_file(folder).read_bytes(), spans)


def against(name, path, baseline_name, *baseline):
    """The two take turns, and the median ratio counts, since the machine's speed wanders."""
    rounds = [(run(*baseline)[0], *report(path)) for _ in range(ROUNDS)]
    bases, times, peaks = zip(*rounds, strict=True)
    ratio = median(ours / base for base, ours, _ in rounds)
    print(
        f"{name}: {median(times):.1f} s, {ratio:.2f} times {baseline_name} "
        f"({median(bases):.1f} s); {max(peaks):.0f} MB",
        flush=True,
    )


def own(folder):
    path = own_file(folder, SPANS)
    against("a million of otelvoice's spans", path, "json.loads", "-c", LOADS, path)


def frameworks(folder):
    for name in ("pipecat", "livekit"):
        lines = gzip.decompress((DATA / f"{name}-seed1/spans.jsonl.gz").read_bytes()).splitlines()
        compact = (json.dumps(json.loads(line), separators=(",", ":")) + "\n" for line in lines)
        path = lines_file(folder / f"{name}.jsonl", "".join(compact).encode(), SPANS // 4)
        against(f"250,000 of {name}'s", path, "json.loads", "-c", LOADS, path)


def protobuf(folder):
    path, spans = folder / "own.pb", sample_spans(16)
    if not path.exists():
        with path.open("wb") as file:
            for _, body in zip(range(SPANS // len(spans)), copies_of(spans), strict=False):
                file.write(len(body).to_bytes(4, "big") + body)
    against("a million as protobuf", path, "the JSON", *REPORT, own_file(folder, SPANS))


def parquet(folder):
    path, count = folder / "turns.parquet", 1_000_000
    if not path.exists():
        sample = pl.DataFrame(analysis.table(sample_file(folder)))
        row = pl.int_range(count)
        pace = pl.lit(np.random.default_rng(0).uniform(0.8, 1.25, count))
        durations = pl.col(r"^(.*_ms|at\..*|stages\..*|path\..*)$").exclude("^.*unix.*$")
        ids = {"id": row, "span_id": row, "trace_id": row, "conversation_id": row // 5}
        sample[np.arange(count) % len(sample)].with_columns(
            (durations.cast(pl.Float64) * pace).round(3),
            pl.col("^.*unix_ms$") + row // len(sample) * 50.001,
            **{name: each.hash().cast(pl.String).str.slice(0, 16) for name, each in ids.items()},
        ).write_parquet(path)
    against("a million records as Parquet", path, "polars", "-c", POLARS, path, *METRICS)


def growth(folder):
    whole, tenth = (report(own_file(folder, spans))[0] for spans in (SPANS, SPANS // 10))
    print(f"ten times the input: {whole / tenth:.1f} times")


def comparing(folder):
    turns, rng = analysis.records(own_file(folder, SPANS // 100)), random.Random(0)
    paths = [folder / f"{side}.jsonl" for side in "ab"]
    for path in (path for path in paths if not path.exists()):
        with path.open("w") as file:
            for number in range(100_000):
                ids = {"span_id": f"{path.stem}{number:015}", "conversation_id": str(number // 5)}
                file.write(json.dumps(rng.choice(turns) | ids, separators=(",", ":")) + "\n")
    (base, _), (ours, _) = report(*paths), run("-m", "otelvoice", "compare", *paths)
    print(f"compare, 100,000 a side: {ours:.1f} s, {ours / base:.2f} times `report` on both")


def starting(folder):
    ten = folder / "ten.jsonl"
    if not ten.exists():
        OTLPJsonLinesExporter(ten).export(sample_spans(2))
    commands = (
        ["-c", "import numpy"],
        ["-m", "otelvoice", "--help"],
        ["-m", "otelvoice", "report", ten],
    )
    times = zip(*([run(*command)[0] for command in commands] for _ in range(15)), strict=True)
    base, helping, reporting = map(median, times)
    print(f"--help: {helping / base:.2f}, ten turns: {reporting / base:.2f} times numpy")


def one_trace(folder):
    whole, one = own_file(folder, SPANS), folder / "one-trace.jsonl"
    lines_a_copy = len(sample_file(folder).read_bytes().splitlines())
    with whole.open("rb") as source, one.open("wb") as file:
        for number, line in enumerate(source):
            line = re.sub(rb'(?<="traceId":")\w{32}', b"1" * 32, line)
            file.write(re.sub(rb'(?<=panId":")\w{8}', b"%08d" % (number // lines_a_copy), line))
    print("a million spans in one trace: {:.1f} s; {:.0f} MB".format(*report(one)))


if __name__ == "__main__":
    parts = (own, protobuf, frameworks, parquet, growth, comparing, starting, one_trace)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(sys.argv[1] if sys.argv[1:] else scratch).resolve()
        folder.mkdir(exist_ok=True)
        for name in sys.argv[2:] or [part.__name__ for part in parts]:
            globals()[name](folder)
