"""The share of one core that listening to a call takes, with and without recording it.

    python benchmarks/listening.py

Twenty calls run in real time for 15 s, with 20 ms frames in both directions, once with a listener
each and once with none. The figure is the difference in CPU time over the calls' length.
"""

import asyncio
import tempfile
import time
from pathlib import Path

import numpy as np

from otelvoice._live.audio import Audio
from otelvoice._live.listener import Listener
from otelvoice._live.recorder import finish_recordings
from otelvoice._support.settings import settings

CALLS, SECONDS, FRAME_S = 20, 15, 0.02


def frames(rate):
    """Two seconds of voice and two of hiss, in turn."""
    times = np.arange(SECONDS * rate) / rate
    voice = sum(np.cos(2 * np.pi * 130 * n * times + n) / n for n in range(1, 5)) * 4000
    samples = voice * (times % 4 < 2) + np.random.default_rng(0).normal(0, 20, len(times))
    return [row.tobytes() for row in samples.astype("<i2").reshape(-1, round(rate * FRAME_S))]


async def call(pcm, rate, listens):
    listener = Listener(time.time_ns, lambda: "call", lambda *_: None)
    if listens:
        listener.start()
    began, start = time.monotonic(), time.time_ns()
    for number, frame in enumerate(pcm, 1):
        await asyncio.sleep(began + number * FRAME_S - time.monotonic())
        if listens:
            listener.caller_sent(Audio(time.time_ns(), frame, rate, 1))
            played = Audio(start + number * 20_000_000, frame, rate, 1)
            played.sound()
            listener.agent_played(played)
    listener.close()


async def cpu_s(rate, listens):
    pcm, began = frames(rate), time.process_time()
    await asyncio.gather(*(call(pcm, rate, listens) for _ in range(CALLS)))
    finish_recordings()
    return time.process_time() - began


if __name__ == "__main__":
    for rate in (8_000, 24_000, 48_000):
        settings.recordings_folder = None
        bare, listening = asyncio.run(cpu_s(rate, False)), asyncio.run(cpu_s(rate, True))
        with tempfile.TemporaryDirectory() as folder:
            settings.recordings_folder = Path(folder)
            recording = asyncio.run(cpu_s(rate, True))
        shares = [(cpu - bare) / (CALLS * SECONDS) for cpu in (listening, recording)]
        print(
            f"{rate} Hz: listening {shares[0]:.2%} of a core a call; with recording {shares[1]:.2%}"
        )
