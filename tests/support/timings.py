"""Turns whose every time is known, to be saved in other programs' shapes."""

import csv
import io
import random
from dataclasses import dataclass
from datetime import datetime, timezone

import pytest

START_S = 1_780_000_000


@dataclass
class Timing:
    """In ms. `stt` counts from speech end, and is inside `eou`."""

    number: int
    end: int  # of speech, in the call
    eou: int
    stt: int
    llm: int
    buffer: int
    tts: int
    playback: int
    reply: int

    @property
    def sum(self):
        return self.eou + self.llm + self.tts

    @property
    def made(self):
        return self.sum + self.buffer

    @property
    def wait(self):
        return self.made + self.playback

    def unix(self, after=0):
        return (START_S * 1000 + self.end + after) / 1000

    def iso(self, after=0):
        time = datetime.fromtimestamp(self.unix(after), timezone.utc)
        return time.isoformat(timespec="milliseconds")


def timings(count=7, seed=0):
    between = random.Random(seed).randint
    return [
        Timing(
            number,
            9_000 * number + between(0, 999),
            *(between(*bounds) for bounds in ((400, 750), (120, 380), (300, 990), (40, 260))),
            *(between(*bounds) for bounds in ((110, 350), (20, 90), (1_500, 3_600))),
        )
        for number in range(1, count + 1)
    ]


TURNS = timings()


def as_csv(rows, **options):
    out = io.StringIO()
    writer = csv.DictWriter(out, list({key: None for row in rows for key in row}), **options)
    writer.writeheader()
    writer.writerows(rows)
    return out.getvalue()


def answered(records):
    return [record for record in records if record["status"] == "answered"]


def waits_of(records):
    return [record["heard_ms"] or record["e2e_ms"] for record in answered(records)]


def true(what, turns=TURNS, within=0.01):
    get = what if callable(what) else lambda turn: getattr(turn, what)
    return pytest.approx(list(map(get, turns)), abs=within)


def is_estimate(record):
    return ("heard_ms" if record["heard_ms"] else "e2e_ms") in record["inferred"]
