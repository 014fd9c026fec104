"""Recordings of calls, made by placing synthetic speech at known positions."""

from dataclasses import dataclass, field
from functools import cache

import numpy as np
import soundfile
import soxr
from piper import SynthesisConfig

from otelvoice._agent.tts import PiperSynthesiser

RATE = 16_000
QUESTIONS = (
    "What time do you open on Saturday?",
    "Can I return something and get my money back?",
    "How much does home delivery cost?",
    "I would like to book a table for eight.",
    "Is there a discount for students?",
    "My order has still not arrived.",
    "Could you tell me the price of this?",
    "Please send it to my home address.",
)
ANSWERS = (
    "Sure, we open at ten and close at four.",
    "You can return anything within thirty days.",
    "Five dollars, and it takes three working days.",
    "Here is what I found for you.",
    "That is no problem at all.",
)
LONG_ANSWER = (
    "Every new bicycle has a warranty of two years, which covers the frame and the wheels."
)

voice = cache(PiperSynthesiser)


@cache
def speech(text, speaker, trim=0.02):
    """At -20 dBFS, from the first to the last sample over `trim` of its peak."""
    parts = voice(speaker)._voice.synthesize(text, SynthesisConfig(noise_scale=0, noise_w_scale=0))
    audio = soxr.resample(np.concatenate([p.audio_float_array for p in parts]), 22_050, RATE)
    sound = np.flatnonzero(np.abs(audio) > trim * np.abs(audio).max())
    return at_level(audio[sound[0] : sound[-1] + 1], -20)


def at_level(audio, dbfs):
    return audio * 10 ** (dbfs / 20) / np.sqrt(np.mean(audio**2))


def cough(seed=0):
    times = np.arange(int(0.25 * RATE)) / RATE
    burst = np.convolve(np.random.default_rng(seed).normal(size=len(times)), np.hanning(7), "same")
    return at_level(burst * np.exp(-times / 0.07), -20)


def hum():
    times = np.arange(int(0.45 * RATE)) / RATE
    phase = 2 * np.pi * np.cumsum(115 + 25 * np.sin(14 * times)) / RATE
    tone = sum(np.sin(n * phase) / n**2.2 for n in range(1, 9))
    return at_level(tone * np.abs(np.sin(times * 2 * np.pi / 0.45)) ** 0.5, -22)


@dataclass
class Call:
    user: str = "john"
    agent: str = "ljspeech"
    trim: float = 0.02
    now: float = 0.7
    waits: list = field(default_factory=list)  # speech end, and reply start
    placed: list = field(default_factory=list)

    def place(self, channel, audio, at):
        if isinstance(audio, str):
            audio = speech(audio, (self.user, self.agent)[channel], self.trim)
        self.placed.append((channel, round(at * RATE), audio))
        end = at + len(audio) / RATE
        self.now = max(self.now, end)
        return end

    def exchange(self, question, wait, answer, after=0.9):
        end = self.place(0, question, self.now + after)
        self.place(1, answer, end + wait)
        self.waits.append((end, end + wait))
        return end

    def talk(self, turns, seed):
        rng = np.random.default_rng(seed)
        for _ in range(turns):
            question, answer = str(rng.choice(QUESTIONS)), str(rng.choice(ANSWERS))
            self.exchange(question, rng.uniform(0.55, 1.9), answer, rng.uniform(0.5, 1.5))
        return self

    def samples(self, *, noise=None, echo=None, tail=1.0, seed=0):
        """`echo` is the delay in seconds, and the gain in decibels."""
        audio = np.zeros((round((self.now + tail) * RATE), 2))
        for channel, start, clip in self.placed:
            audio[start : start + len(clip), channel] += clip
        rng = np.random.default_rng(seed)
        if echo:
            room = np.append(1, 0.02 * rng.normal(size=800) * np.exp(-np.arange(800) / 250))
            returned = np.tanh(2 * np.convolve(audio[:, 1], room)) / 2 * 10 ** (echo[1] / 20)
            audio[:, 0] += np.pad(returned, (round(echo[0] * RATE), 0))[: len(audio)]
        return audio + rng.normal(0, 10 ** (noise / 20), audio.shape) if noise else audio

    def save(self, path, rate=RATE, subtype=None, *, noise=None, pace=1, **options):
        """The noise is added at the file's own rate, so that all of it is heard."""
        audio = soxr.resample(self.samples(**options), RATE, rate * pace)
        if noise:
            audio += np.random.default_rng(1).normal(0, 10 ** (noise / 20), audio.shape)
        with soundfile.SoundFile(path, "w", rate, 2, subtype) as file:
            for start in range(0, len(audio), rate):  # the Vorbis encoder crashes on a long write
                file.write(np.clip(audio[start : start + rate], -1, 1))
        return path
