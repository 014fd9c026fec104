"""What agents play besides their answers."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr

from support.calls import ANSWERS, QUESTIONS, RATE, at_level, speech


@cache
def _livekit_clip(name):
    if not (find_spec("livekit") and (package := find_spec("livekit.agents"))):
        pytest.skip("livekit-agents is not installed")
    audio, rate = soundfile.read(Path(package.origin).with_name("resources") / f"{name}.ogg")
    return 0.8 * soxr.resample(audio if audio.ndim == 1 else audio.mean(axis=1), rate, RATE)


def livekit(name):
    """One of LiveKit's own clips, at the volume of its examples."""
    return lambda rng, n: np.resize(np.roll(_livekit_clip(name), -rng.integers(10 * RATE)), n)


def notes(dbfs, drums=False):
    """A tune with overtones, which unlike LiveKit's covers the whole range of speech."""

    def play(rng, n):
        out, times = np.zeros(n + RATE), np.arange(RATE // 2) / RATE
        for start in range(0, n, RATE // 4):
            hz = 220 * 2 ** (rng.choice([0, 3, 5, 7, 10, 12, 15]) / 12)
            note = sum(np.sin(2 * np.pi * hz * k * times) / k**1.5 for k in range(1, 9))
            note *= np.minimum(times / 0.01, 1) * np.exp(-times / 0.15)
            hit = drums * 0.6 * rng.normal(size=len(times)) * np.exp(-times / 0.025)
            out[start : start + len(times)] += note + hit
        return at_level(out[:n], dbfs)

    return play


def talkers(dbfs, count):
    """Muffled voices, in a room."""

    def play(rng, n):
        out = np.zeros(n)
        for _ in range(count):
            voice = str(rng.choice(["john", "ljspeech"]))
            said = (speech(str(text), voice)[::-1] for text in rng.choice(QUESTIONS + ANSWERS, 9))
            talk = np.concatenate([np.pad(s, (rng.integers(2 * RATE), 0)) for s in said])
            out += np.resize(soxr.resample(talk, RATE, RATE * rng.uniform(0.85, 1.15)), n)
        room = rng.normal(size=3_000) * np.exp(-np.arange(3_000) / 700)
        room = np.convolve(room, np.hanning(6))
        return at_level(np.fft.irfft(np.fft.rfft(out) * np.fft.rfft(room, n), n), dbfs)

    return play


def with_thinking(call, sound, after_s=0.4, seed=0):
    """Plays from `after_s` after each question until its answer."""
    rng = np.random.default_rng(seed)
    for end, reply in call.waits:
        if (length := round((reply - end - after_s) * RATE)) > 0:
            call.place(1, sound(rng, length), end + after_s)
    return call


def with_ambience(call, sound, seed=0):
    length = round((call.now + 1) * RATE)
    call.placed.append((1, 0, sound(np.random.default_rng(seed), length)))
    return call
