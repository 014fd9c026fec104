"""The error in `heard_ms` on calls whose every position is known, and the speed on an hour."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from otelvoice.analysis import records

from support.calls import ANSWERS, Call
from support.sounds import livekit, notes, talkers, with_ambience, with_thinking

LINES = {
    "clean, 16 kHz WAV": ("wav", {}),
    "clean, 44.1 kHz MP3": ("mp3", {"rate": 44_100}),
    "noise at -40 dBFS, 8 kHz mu-law": ("wav", {"rate": 8_000, "subtype": "ULAW", "noise": -40}),
    "the same, and echo at -12 dB": (
        "wav",
        {"rate": 8_000, "subtype": "ULAW", "noise": -40, "echo": (0.18, -12)},
    ),
}
BACKGROUNDS = {
    "typing before each answer": (with_thinking, livekit("keyboard-typing")),
    "hold music before each answer": (with_thinking, livekit("hold_music")),
    "a tune with drums at -26 dBFS, the same": (with_thinking, notes(-26, drums=True)),
    "an office": (with_ambience, livekit("office-ambience")),
    "a city": (with_ambience, livekit("city-ambience")),
    "four talkers at -34 dBFS": (with_ambience, talkers(-34, 4)),
    "a crowded room at -28 dBFS": (with_ambience, livekit("crowded-room")),
}
VOICES = (("john", "ljspeech"), ("ljspeech", "john"))
MEASURED = """
import re, sys
from otelvoice._cli.main import main
main()
status = open("/proc/self/status").read()
print(int(re.search(r"VmHWM:\\s*(\\d+)", status)[1]) // 1024, file=sys.stderr)
"""


def errors(folder, suffix, options, trim):
    found, wrong = [], 0
    for seed, (user, agent) in enumerate(VOICES):
        call = Call(user, agent, trim).talk(20, seed)
        turns = records(call.save(folder / f"call.{suffix}", **options))
        wrong += abs(len(turns) - len(call.waits))
        for turn, (end, reply) in zip(turns, call.waits, strict=False):
            found.append(abs(turn["heard_ms"] - 1000 * (reply - end)))
    return f"median {np.median(found):5.1f}  worst {max(found):5.1f}  missed or invented {wrong}"


def errors_over(folder, add, sound):
    found, unmarked = [], 0
    for seed, (user, agent) in enumerate(VOICES, 900):
        call = Call(user, agent, 0.01)
        call.place(1, ANSWERS[3], 0.5)
        turns = records(add(call.talk(20, seed), sound, seed=seed).save(folder / "call.wav"))
        for end, reply in call.waits:
            near = (t for t in turns if abs(t["attributes"].get("speech_end_s", 0) - end) < 0.3)
            turn = next(near, {"heard_ms": None, "inferred": []})
            found.append(abs((turn["heard_ms"] or np.inf) - 1000 * (reply - end)))
            unmarked += found[-1] > 60 and "heard_ms" not in turn["inferred"]
    within = f"{sum(error <= 60 for error in found)} of {len(found)} within 60 ms"
    return f"median {np.median(found):5.1f}  worst {max(found):5.1f}  {within}, {unmarked} unmarked"


def speed(folder):
    minutes = Call().talk(40, 0).samples(noise=-50)
    with soundfile.SoundFile(folder / "hour.wav", "w", 16_000, 2) as file:
        while file.frames < 3_600 * 16_000:
            file.write(minutes)
        seconds = file.frames / 16_000
    began = time.perf_counter()
    command = [sys.executable, "-c", MEASURED, "audio", folder / "hour.wav", "--json"]
    result = subprocess.run(command, capture_output=True, check=True, text=True)
    taken, turns = time.perf_counter() - began, len(json.loads(result.stdout)["turns"])
    return f"{seconds:,.0f} s of audio, {turns} turns: {taken:.1f} s and {result.stderr.strip()} MB"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for trim in (0.02, 0.01, 0.003):
            print(f"Error in ms, where speech is whatever passes {trim:.1%} of its peak")
            for name, (suffix, options) in LINES.items():
                print(f"  {name:34}{errors(Path(scratch), suffix, options, trim)}")
        print("Error in ms, with another sound on the agent's channel")
        for name, (add, sound) in BACKGROUNDS.items():
            print(f"  {name:42}{errors_over(Path(scratch), add, sound)}")
        print(speed(Path(scratch)))
