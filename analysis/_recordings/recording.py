"""From the file or files of a call to where each side spoke."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import zip_longest
from pathlib import Path

import numpy as np

from otelvoice._support.errors import UserError
from otelvoice._support.progress import Progress
from otelvoice.analysis._recordings.background import AgentChannel
from otelvoice.analysis._recordings.echo import Echo, find_echo
from otelvoice.analysis._recordings.files import AudioFile
from otelvoice.analysis._recordings.options import RecordingOptions, about
from otelvoice.analysis._recordings.own_recordings import with_every_voice
from otelvoice.audio._listener import HOP_S, Listener, Sound
from otelvoice.audio._segments import Segment, find_segments
from otelvoice.audio._silero import Floats

_SILENT_POWER = 1e-7  # -70 dBFS, at its loudest
_SAME_SIGNAL = 0.95  # the correlation of the two channels' samples
_SAME_LENGTH_S = 0.2  # codecs pad a file by less


class SilentSide(UserError):
    """One side has no speech: either the recorder or the agent failed."""


@dataclass(frozen=True)
class Channel:
    file: AudioFile
    index: int
    delay_s: float = 0  # it began so much later than the other side

    def excerpt(self, start_s: float, end_s: float) -> Floats:
        return self.file.excerpt(start_s - self.delay_s, end_s - self.delay_s)[:, self.index]

    def __str__(self) -> str:
        where = self.file.path
        return str(where) if self.file.channels == 1 else f"channel {self.index} of {where}"


@dataclass(frozen=True)
class Side:
    channel: Channel
    sound: Sound
    speech: list[Segment]
    echo: Echo | None  # of the other side, in this one's channel


@dataclass(frozen=True)
class Recording:
    name: str
    seconds: float
    user: Side
    agent: Side
    background: AgentChannel | None = None

    @property
    def fingerprint(self) -> str:
        """The same for a copy under another name, so that its turns count once."""
        return hashlib.sha256(self.user.sound.power.data).hexdigest()


def read_recording(
    paths: Sequence[Path], options: RecordingOptions, warn: Callable[[str], None], name: str
) -> Recording:
    """`paths` is one file of two channels, or the user's file and then the agent's."""
    user, agent = _channels([AudioFile.at(path) for path in paths], options, warn)
    offset_s = options.offset_s or 0
    channels = [replace(user, delay_s=max(-offset_s, 0)), replace(agent, delay_s=max(offset_s, 0))]
    sounds = listen(channels)
    if about(paths[0]):
        sounds = list(map(with_every_voice, sounds))
    sides: list[Side] = []
    background = None
    for role, channel, sound, other in zip(
        ("caller", "agent"), channels, sounds, reversed(sounds), strict=True
    ):
        if sound.power.sum(axis=1).max() < _SILENT_POWER:
            raise SilentSide(f"the {role}'s side, {channel}, is silent")
        echo = find_echo(other, sound)
        echoed = echo.most_power(other) if echo else None
        background = AgentChannel(sound, echoed, sides[0].speech) if sides else None
        speech = background.speech if background else find_segments(sound, echoed)
        if not speech:
            what = "only an echo of the other side" if echo else "no speech"
            raise SilentSide(f"the {role}'s side, {channel}, holds {what}")
        sides.append(Side(channel, sound, speech, echo))
    seconds = min(max(c.file.seconds + c.delay_s for c in channels), len(sounds[0].power) * HOP_S)
    return Recording(name, seconds, sides[0], sides[1], background)


def _channels(
    files: list[AudioFile], options: RecordingOptions, warn: Callable[[str], None]
) -> list[Channel]:
    user_channel = options.user_channel or 0
    if len(files) == 2:
        for file in files:
            if file.channels != 1:
                raise UserError(
                    f"{file.path} has {file.channels} channels: give one such file, or a mono "
                    "file for each side. For several calls, use `otelvoice report`"
                )
        if abs(files[0].seconds - files[1].seconds) > _SAME_LENGTH_S and options.offset_s is None:
            lengths = " and ".join(f"{file.seconds:,.1f} s" for file in files)
            warn(
                f"the two sides last {lengths}: the waits are right only if they began together. "
                "If the agent's began later, give the seconds with --offset"
            )
        return [Channel(file, 0) for file in (files[::-1] if user_channel else files)]
    (file,) = files
    if file.channels == 1:
        raise UserError(
            f"{file.path} is mono, and in a mix the caller cannot be told from the agent. "
            "Record two channels, or give a file for each side"
        )
    if file.channels > 2:
        raise UserError(
            f"{file.path} has {file.channels} channels: keep the caller's and the agent's"
        )
    return [Channel(file, user_channel), Channel(file, 1 - user_channel)]


def listen(channels: Sequence[Channel]) -> list[Sound]:
    """Gives sounds of equal length. Each channel has a thread, as the model frees the GIL."""
    listeners = [Listener(channel.file.rate) for channel in channels]
    heard: list[list[Sound | None]] = [[] for _ in channels]
    products = np.zeros((2, 2))
    first = channels[0].file
    with Progress(first.path.name, first.seconds) as progress, ThreadPoolExecutor(2) as threads:
        for blocks in _in_step(channels):
            for parts, part in zip(
                heard, threads.map(Listener.hear, listeners, blocks), strict=True
            ):
                parts.append(part)
            if len(blocks) == 2 and len(blocks[0]) == len(blocks[1]):
                centred = np.stack([block - block.mean() for block in blocks])
                products += np.einsum("it,jt->ij", centred, centred)
            progress.reach(progress.done + len(blocks[0]) / first.rate)
    if products[0, 1] ** 2 > _SAME_SIGNAL**2 * products[0, 0] * products[1, 1]:
        raise UserError(
            f"{' and '.join(map(str, channels))} hold the same signal: it is a mono mix, in which "
            "the caller cannot be told from the agent"
        )
    sounds = []
    for listener, parts in zip(listeners, heard, strict=True):
        parts.append(listener.hear(np.zeros(0, np.float32), last=True))
        sounds.append(Sound.joined([part for part in parts if part]))
        parts.clear()
    return [sound.cut(min(len(other.speech) for other in sounds)) for sound in sounds]


def _in_step(channels: Sequence[Channel]) -> Iterator[list[Floats]]:
    """The same stretch of each channel. A file that ends sooner goes on as silence."""
    tracks = list(dict.fromkeys((channel.file, channel.delay_s) for channel in channels))
    for blocks in zip_longest(*(file.blocks(delay_s) for file, delay_s in tracks)):
        read = {t: block for t, block in zip(tracks, blocks, strict=True) if block is not None}
        seconds = max(len(block) / file.rate for (file, _), block in read.items())
        stretch = []
        for channel in channels:
            samples = np.zeros(round(seconds * channel.file.rate), np.float32)
            if (block := read.get((channel.file, channel.delay_s))) is not None:
                samples[: len(block)] = block[:, channel.index]
            stretch.append(samples)
        yield stretch
