"""Holds `otelvoice serve` at 10,000 spans a second, asks for its dashboard, and then kills it.

Usage: server.py [SECONDS]. The sender shares the machine's cores with the server.
"""

import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import psutil
from traffic import copies_of, sample_spans

from support.server import serving

RATE = 10_000


def timed(call):
    began = time.perf_counter()
    return call(), time.perf_counter() - began


def hold(server, spans, seconds):
    pages, memory, behind, done = [], [], [], threading.Event()
    processes = [own := psutil.Process(server.process.pid), *(server.metrics() and own.children())]

    def watch():
        while not done.wait(2):
            reply, taken = timed(lambda: server.get("/"))
            assert reply.ok
            pages.append(taken)
            memory.append(sum(process.memory_info().rss for process in processes) / 2**20)
            behind.append(server.total("otelvoice_index_behind_bytes") / 2**20)

    watcher = threading.Thread(target=watch)
    watcher.start()
    began, sent, refused = time.perf_counter(), 0, 0
    for number, body in zip(
        range(round(seconds * RATE / len(spans))), copies_of(spans), strict=False
    ):
        time.sleep(max(began + number * len(spans) / RATE - time.perf_counter(), 0))
        is_ok = server.post(body).ok
        sent, refused = sent + is_ok, refused + (not is_ok)
    taken = time.perf_counter() - began
    done.set()
    watcher.join()
    cpu = [round(100 * sum(process.cpu_times()[:2]) / taken) for process in processes]
    thirds = [f"{max(part):.0f}" for part in np.array_split(memory, 3)]
    print(
        f"{sent * len(spans):,} spans, {sent * len(spans) / taken:,.0f} a second; {refused} refused"
    )
    print(f"dashboard: median {np.median(pages):.2f} s, worst {max(pages):.2f} s")
    print(
        f"memory by thirds: {', '.join(thirds)} MB; CPU {cpu} %; index behind {max(behind):.1f} MB"
    )
    return sent


if __name__ == "__main__":
    spans = sample_spans(16)
    turns = sum(span.name == "voice.turn" for span in spans)
    with tempfile.TemporaryDirectory() as data:
        with serving(data, "--budget", "sub-second") as server:
            sent = hold(server, spans, float(sys.argv[1]) if sys.argv[1:] else 300)
        began = time.perf_counter()
        with serving(data) as server:
            assert server.get("/").ok
            print(f"after kill -9, the dashboard was back in {time.perf_counter() - began:.1f} s")
            report, taken = timed(server.report)
            print(f"/api/report on all {report['turns']['total']:,} turns: {taken:.1f} s")
            assert (report["turns"]["total"], report["turns"]["incomplete"]) == (sent * turns, 0)
        print(
            f"{sum(f.stat().st_size for f in Path(data).glob('spans/*')) / 2**20:,.0f} MB of spans"
        )
        print(
            f"{sum(f.stat().st_size for f in Path(data).glob('.index/*')) / 2**20:,.0f} MB of index"
        )
