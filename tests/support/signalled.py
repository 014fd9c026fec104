"""Signals a traced app at a random moment, and compares its files with the turns that it ended."""

import json
import os
import random
import signal
import time
from dataclasses import dataclass

from otelvoice.analysis._sources.loader import read_exported

from support.programs import start_app

BUSY_S = 0.4  # each app then exits by itself, so some signals come during its last flush

_COMMON = f"""
import asyncio, itertools, multiprocessing, threading
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job would ignore it
numbers, is_draining = itertools.count(), False

def turns(pause_s):
    until = time.monotonic() + {BUSY_S}
    while time.monotonic() < until and not is_draining:
        name = f"{{os.getpid()}}-{{next(numbers)}}"
        with otelvoice.turn(name) as turn:
            turn.endpoint(silence_ms=300)
            with turn.stage("tts") as stage:
                pause_s and time.sleep(pause_s)
                stage.first()
        os.write(1, f"{{name}} {{time.time()}}\\n".encode())
        yield

def work(pause_s=0):
    list(turns(pause_s))

def drain(*_):
    global is_draining
    is_draining = True

def start():
    otelvoice.configure("run")
    os.write(1, b"ready\\n")

async def calls(handler_first):
    handler_first or otelvoice.configure("run")
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, drain)
    start() if handler_first else os.write(1, b"ready\\n")
    async def call():
        for _ in turns(0):
            await asyncio.sleep(0.005)
    await asyncio.gather(call(), call(), call())
"""

APPS = {
    "a busy loop": "start(); work()",
    "threads": """
start()
for _ in range(4):
    threading.Thread(target=work, args=[0.002], daemon=True).start()
work(0.002)
""",
    "asyncio, handler first": "asyncio.run(calls(True))",
    "asyncio, handler last": "asyncio.run(calls(False))",
    "a handler that exits": """
otelvoice.configure("run")
signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
os.write(1, b"ready\\n")
work()
""",
    "a server that drains and then signals itself": """
default = signal.signal(signal.SIGTERM, drain)
start(); work(0.002)
signal.signal(signal.SIGTERM, default)
signal.raise_signal(signal.SIGTERM)
""",
    "a pool": """
os.setpgrp()
start()
with multiprocessing.get_context("fork").Pool(2) as pool:
    pool.map(work, [0.001, 0.001])
""",
}


@dataclass
class Trial:
    ended: int
    not_in_spans: list[float]  # for each turn that is missing, how long before the signal it ended
    not_in_records: list[float]
    damaged: list[str]


def signal_at_random(folder, app_name, number, seed):
    """Half of the time, a second signal follows within 0.1 s."""
    rng = random.Random(f"{app_name} {number} {seed}")
    app = start_app(folder, _COMMON + APPS[app_name])
    assert os.read(app.stdout.fileno(), 6) == b"ready\n", app.stderr.read()
    send = os.killpg if app_name == "a pool" else os.kill
    time.sleep(rng.uniform(0, 1.5 * BUSY_S))
    signalled_at = time.time()
    send(app.pid, number)  # the app has not been waited for, so the id is still its own
    if number != signal.SIGKILL and rng.random() < 0.5:
        time.sleep(rng.uniform(0, 0.1))
        send(app.pid, rng.choice([signal.SIGTERM, signal.SIGINT]))
    out, _ = app.communicate(timeout=60)
    ended = {name: float(at) for name, at in map(str.split, out.splitlines())}
    damaged = []

    def missing_from(name):
        path = folder / "run" / name
        if not path.exists() or not path.stat().st_size:
            records = []
        elif name == "turns.jsonl":
            records = [(r["id"], r["status"]) for r in map(json.loads, path.open())]
        else:
            records = [(r.id, r.status) for r, _ in read_exported(path.parent, damaged.append)]
        kept = {id for id, status in dict(records).items() if status == "answered"}
        return [signalled_at - at for id, at in ended.items() if id not in kept]

    for trace in folder.glob("run/trace*.json"):
        json.loads(trace.read_text())
    return Trial(len(ended), missing_from("spans.jsonl"), missing_from("turns.jsonl"), damaged)
