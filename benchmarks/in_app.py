"""What tracing costs the app. Each figure has its baseline from the same run, in a fresh process.

Usage: in_app.py [NAME ...]. `writing` needs opentelemetry-exporter-otlp-json-file. `memory` runs
200,000 turns, or as many thousands as $THOUSANDS says.
"""

import asyncio
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import psutil
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter

import otelvoice

STAGES = ("asr_final", "retrieve", "llm", "tts")


class Nowhere(SpanExporter):
    def export(self, spans):
        pass


def best_of(rounds, *jobs):
    """Seconds of this thread's own time. The jobs take turns, so that a busy spell slows both."""

    def timed(job):
        began = time.thread_time()
        job()
        return time.thread_time() - began

    return [
        min(times)
        for times in zip(*([timed(job) for job in jobs] for _ in range(rounds)), strict=True)
    ]


def one_turn(number=0):
    with otelvoice.turn(number, conversation="call", language="en") as turn:
        turn.endpoint(silence_ms=400)
        for kind in STAGES:
            with turn.stage(kind) as stage:
                stage.first()
        turn.mark("playback_start")


def turn_with_own_provider():
    return turn(is_apps=True)


def turn(is_apps=False):
    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(Nowhere(), max_queue_size=10**6))
    folder = tempfile.TemporaryDirectory()
    trace.set_tracer_provider(provider) if is_apps else otelvoice.configure(folder.name)
    tracer = provider.get_tracer("bare")

    def bare():
        with tracer.start_as_current_span("turn"):
            for kind in ("endpoint", *STAGES):
                with tracer.start_as_current_span(kind):
                    pass

    ours, base = best_of(
        40, *(lambda job=job: [job() for _ in range(100)] for job in (one_turn, bare))
    )
    otelvoice.shutdown()
    return (
        f"a turn: {ours * 1e4:.0f} µs, {ours / base:.2f} times six bare spans ({base * 1e4:.0f} µs)"
    )


def item():
    otelvoice.configure()
    count, open_turn = 100_000, otelvoice.start_turn()

    def tokens():
        for _ in range(count):
            yield "word"

    async def async_tokens():
        for _ in range(count):
            yield "word"

    def drain(items):
        for _ in items:
            pass

    async def drain_async(items):
        async for _ in items:
            pass

    ours, base, ours_async, base_async = best_of(
        15,
        lambda: drain(open_turn.stream("llm", tokens())),
        lambda: drain(tokens()),
        lambda: asyncio.run(drain_async(open_turn.stream("llm", async_tokens()))),
        lambda: asyncio.run(drain_async(async_tokens())),
    )
    extra, extra_async = (1e6 * s / count for s in (ours - base, ours_async - base_async))
    return f"a stream's item: {extra:.2f} µs more than a generator's; async, {extra_async:.2f} µs"


def disabled():
    os.environ["OTEL_SDK_DISABLED"] = "true"
    otelvoice.configure()

    def stages():
        with otelvoice.turn() as turn:
            for _ in range(1_000):
                with turn.stage("llm"):
                    pass

    return f"a stage with tracing off: {best_of(200, stages)[0] * 1e3:.2f} µs"


def lateness():
    async def call(is_traced, rng):
        await asyncio.sleep(rng.uniform(0, 3))
        while True:
            turn = otelvoice.start_turn(conversation=id(rng)) if is_traced else None
            turn and turn.endpoint(silence_ms=400)
            for kind in STAGES:
                stage = turn and turn.start_stage(kind)
                await asyncio.sleep(rng.uniform(0.05, 0.3))
                stage and (stage.first(), stage.end())
            turn and (turn.mark("playback_start"), turn.end())
            await asyncio.sleep(rng.uniform(1, 4))

    async def audio_loop(is_traced):
        calls = [asyncio.create_task(call(is_traced, random.Random(n))) for n in range(64)]
        late, began = [], time.perf_counter()
        for tick in range(1, 751):
            await asyncio.sleep(began + tick * 0.02 - time.perf_counter())
            late.append(time.perf_counter() - began - tick * 0.02)
        for task in calls:
            task.cancel()
        return late

    found = {False: [], True: []}
    with tempfile.TemporaryDirectory() as folder:
        for is_traced in (False, True, False, True):
            is_traced and otelvoice.configure(folder)
            found[is_traced] += asyncio.run(audio_loop(is_traced))
            otelvoice.shutdown()
    base, ours = (1000 * sorted(late)[round(0.99 * len(late))] for late in found.values())
    return f"a loop's p99 lateness: {ours:.2f} ms with 64 calls traced, {base:.2f} ms untraced"


def writing():
    from opentelemetry.exporter.otlp.json.file.trace_exporter import FileSpanExporter
    from traffic import sample_spans

    from otelvoice.exporters import OTLPJsonLinesExporter

    spans = sample_spans(16)
    with tempfile.TemporaryDirectory() as folder:
        exporters = OTLPJsonLinesExporter(Path(folder, "a")), FileSpanExporter(f"{folder}/b")
        ours, base = best_of(20, *(lambda each=each: each.export(spans) for each in exporters))
    return f"writing: {ours / len(spans) * 1e6:.0f} µs a span, {base / ours:.1f} times as fast"


def importing():
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    codes = (
        "import opentelemetry.sdk.trace",
        "import otelvoice",
        "from otelvoice import configure",
    )
    times = {code: [] for code in codes}
    for code in codes * 15:
        began = time.perf_counter()
        subprocess.run([sys.executable, "-c", code], check=True, cwd="/")
        times[code].append(time.perf_counter() - began)
    base, bare, used = map(median, times.values())
    return f"import: {bare / base:.2f} times the SDK's; with its first use, {used / base:.2f}"


def memory():
    sizes = []
    with tempfile.TemporaryDirectory() as folder:
        otelvoice.configure(folder)
        for thousand in range(1, int(os.environ.get("THOUSANDS", 200)) + 1):
            for number in range(1_000):
                one_turn(number)
            trace.get_tracer_provider().force_flush() if thousand % 5 == 0 else None
            if thousand % 5 == 0:
                sizes.append(psutil.Process().memory_info().rss / 2**20)
                for rotated in Path(folder).glob("*.2*"):
                    rotated.unlink()
        otelvoice.shutdown()
    tenths = ", ".join(f"{size:.0f}" for size in sizes[len(sizes) // 10 - 1 :: len(sizes) // 10])
    return f"MB after each tenth of {thousand:,},000 turns: {tenths}; dropped {otelvoice.dropped()}"


if __name__ == "__main__":
    names = sys.argv[1:] or [
        "turn",
        "turn_with_own_provider",
        "item",
        "disabled",
        "lateness",
        "writing",
        "importing",
        "memory",
    ]
    if len(names) == 1:
        print(globals()[names[0]](), flush=True)
    else:
        for name in names:
            subprocess.run([sys.executable, __file__, name], check=False)
