"""How far exported records are from a stopwatch kept by the app, with 64 turns at once.

python benchmarks/stopwatch.py
"""

import asyncio
import json
import random
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import otelvoice

AT_ONCE, ROUNDS = 64, 10


def turn_steps(name, readings):
    """Yields the seconds to sleep, so that one turn serves for threads and for tasks."""
    draw = random.Random(name).uniform
    with otelvoice.turn(name) as turn:
        readings["endpoint"] = time.perf_counter()
        turn.endpoint(silence_ms=500)
        for kind, instant in (("asr_final", "transcript"), ("retrieve", "retrieved")):
            with turn.stage(kind):
                yield draw(0.02, 0.1)
                readings[instant] = time.perf_counter()
        for kind, instant in (("llm", "first_token"), ("tts", "first_audio")):
            with turn.stream(kind, "abc") as stream:
                yield draw(0.05, 0.2)
                readings[instant] = time.perf_counter()
                list(stream)
        yield draw(0.02, 0.05)
        readings["playback_start"] = time.perf_counter()
        turn.mark("playback_start")


def in_threads(turns):
    with ThreadPoolExecutor(len(turns)) as pool:
        list(pool.map(lambda turn: [time.sleep(seconds) for seconds in turn], turns))


def in_tasks(turns):
    async def run(turn):
        for seconds in turn:
            await asyncio.sleep(seconds)

    async def run_all():
        await asyncio.gather(*map(run, turns))

    asyncio.run(run_all())


def errors_ms(run_all):
    readings = {}
    with tempfile.TemporaryDirectory() as folder:
        otelvoice.configure(folder)
        for round_number in range(ROUNDS):
            names = [f"{round_number}-{number}" for number in range(AT_ONCE)]
            run_all([turn_steps(name, readings.setdefault(name, {})) for name in names])
        otelvoice.shutdown()
        lines = Path(folder, "turns.jsonl").read_text().splitlines()
    return sorted(
        abs(record["at"][instant] - 500 - (reading - readings[record["id"]]["endpoint"]) * 1000)
        for record in map(json.loads, lines)
        for instant, reading in readings[record["id"]].items()
    )


if __name__ == "__main__":
    for run_all in (in_threads, in_tasks):
        errors = errors_ms(run_all)
        print(
            f"{run_all.__name__}: {len(errors):,} instants, "
            f"median error {errors[len(errors) // 2]:.3f} ms, worst {errors[-1]:.3f} ms"
        )
