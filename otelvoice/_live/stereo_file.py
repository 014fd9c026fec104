"""One call's recording: a WAV file with both sides on one clock, and its JSON file."""

import hashlib
import re
import wave
from collections.abc import Iterator
from functools import cache
from itertools import count, zip_longest
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from otelvoice._live.audio import Audio
from otelvoice._support.encoding import encode_json

RATE = 16_000
_HELD_BACK = 3 * RATE  # samples; the two channels come at different times
_MOST_SAMPLES = 2**30 - 2**10  # a WAV file holds 4 GiB, which is 18 hours
_SAME_PLACE = RATE // 1000
_SAME_TIME = 10**9 // 1000
_LONGEST_NAME = 100
_TAPS = 31


def file_stem(conversation: str) -> str:
    """The id itself if it is safe as a file name, and otherwise a likeness with a hash of it."""
    safe = re.sub(r"[^A-Za-z0-9_.-]|^[.-]|\.$", "_", conversation)[:_LONGEST_NAME]
    if safe == conversation and safe:
        return safe
    return (
        f"{safe or 'call'}-{hashlib.sha256(conversation.encode(errors='replace')).hexdigest()[:8]}"
    )


def _joined(pieces: list[Audio]) -> Iterator[Audio]:
    """Resampling many short pieces would take ten times as long."""
    start = 0
    for index, (piece, later) in enumerate(zip_longest(pieces, pieces[1:]), 1):
        is_alike = later and (piece.rate, piece.channels) == (later.rate, later.channels)
        if not (is_alike and abs(piece.time + piece.duration - later.time) < _SAME_TIME):
            pcm = b"".join(each.pcm for each in pieces[start:index])
            yield Audio(pieces[start].time, pcm, piece.rate, piece.channels)
            start = index


@cache
def _low_pass(ratio: float) -> NDArray[np.float32]:
    """It removes what the new rate cannot hold, and delays the sound by under 2 ms."""
    taps = np.sinc((np.arange(_TAPS) - _TAPS // 2) / max(ratio, 1)) * np.hanning(_TAPS)
    return np.asarray(taps / taps.sum(), np.float32)


class StereoFile:
    def __init__(self, folder: Path, start: int) -> None:
        self._folder, self._start = folder, start
        self._conversation = ""
        self._opened: tuple[wave.Wave_write, Path, str] | None = None  # and the id that names it
        self._written = 0
        self._pending = np.zeros((0, 2), np.int16)
        self._channels = (_Channel(), _Channel())

    def write(self, pieces: list[tuple[int, Audio]], conversation: str) -> None:
        self._conversation = conversation
        runs = ((n, run) for n in (0, 1) for run in _joined([a for c, a in pieces if c == n]))
        for channel, audio in sorted(runs, key=lambda run: run[1].time):
            position = round((audio.time - self._start) * RATE / 1e9)
            self._place(channel, *self._channels[channel].resample(position, audio))
        self._write_out(len(self._pending) - _HELD_BACK)

    def close(self) -> None:
        self._write_out(len(self._pending))
        if self._opened:
            writer, path, conversation = self._opened
            writer.close()
            if conversation != self._conversation:  # the call's id was learnt late
                path.replace(self._claim_name())
                path.with_suffix(".json").unlink(missing_ok=True)

    def _place(self, channel: int, position: int, samples: NDArray[np.int16]) -> None:
        if position + len(samples) > _MOST_SAMPLES:
            raise OSError("the call is longer than the 18 hours that a WAV file can hold")
        # A long gap is written out a second at a time, so that it takes no memory.
        while position - self._written > 2 * _HELD_BACK + len(self._pending):
            self._grow(max(len(self._pending), RATE))
            self._write_out(len(self._pending))
        start = position - self._written
        samples, start = samples[max(-start, 0) :], max(start, 0)
        self._grow(start + len(samples))
        self._pending[start : start + len(samples), channel] = samples

    def _grow(self, length: int) -> None:
        if (more := length - len(self._pending)) > 0:
            self._pending = np.concatenate([self._pending, np.zeros((more, 2), np.int16)])

    def _write_out(self, length: int) -> None:
        if length <= 0:
            return
        if self._opened is None:
            path = self._claim_name()
            self._opened = wave.open(str(path), "wb"), path, self._conversation  # noqa: SIM115
            self._opened[0].setparams((2, 2, RATE, 0, "NONE", ""))
        # This also corrects the header, so the file opens whenever the process is killed.
        self._opened[0].writeframes(self._pending[:length].tobytes())
        self._pending, self._written = self._pending[length:], self._written + length

    def _claim_name(self) -> Path:
        """Write the JSON file, under a name that no other call has, and return the WAV's path."""
        self._folder.mkdir(parents=True, exist_ok=True)
        about = {"conversation_id": self._conversation, "start_unix_ms": self._start / 1e6}
        for number in count(1):
            stem = file_stem(self._conversation) + (f"-{number}" if number > 1 else "")
            try:
                with (self._folder / f"{stem}.json").open("xb") as file:
                    file.write(encode_json(about) + b"\n")
            except FileExistsError:
                continue
            break
        return self._folder / f"{stem}.wav"


class _Channel:
    """Resamples one side's audio, with no click where one piece runs on from the last."""

    def __init__(self) -> None:
        self._history = np.zeros(_TAPS, np.float32)
        self._end = -1.0  # of the last piece, in the file's samples

    def resample(self, position: int, audio: Audio) -> tuple[int, NDArray[np.int16]]:
        runs_on = abs(position - self._end) <= _SAME_PLACE
        start, samples, ratio = (
            self._end if runs_on else position,
            audio.samples(),
            audio.rate / RATE,
        )
        self._end = start + len(samples) / ratio
        first = int(np.ceil(start))
        if ratio != 1:
            joined = np.concatenate([self._history * runs_on, samples])
            self._history = joined[-_TAPS:]
            smooth = np.convolve(joined, _low_pass(ratio), "valid")
            wanted = (np.arange(first, np.ceil(self._end)) - start) * ratio
            samples = np.interp(wanted, np.arange(len(smooth)), smooth).astype(np.float32)
        return first, np.clip(samples, -32_768, 32_767).astype(np.int16)
