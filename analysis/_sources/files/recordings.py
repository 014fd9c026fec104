"""Recordings among `TRACES`. The `audio` extra is loaded only when there is one to read."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from otelvoice._model.record import Record
from otelvoice._support.errors import UserError
from otelvoice._support.extras import needs_extra
from otelvoice.analysis._sources.input_file import InputFile, UnknownFormat, Warn
from otelvoice.analysis._sources.source import FileFormat

_MAGIC = re.compile(
    rb"(RIFF|RIFX|RF64)....WAVE|fLaC|OggS\0|ID3[\2-\4]|\xff[\xe2\xe3\xf2\xf3\xfa\xfb]", re.DOTALL
)
_SIDE = re.compile(r"(?:(.*)[-_. ])?(?:(user|caller)|agent|bot)", re.IGNORECASE)


class IsRecording(UnknownFormat):
    """Audio is read last, from its path: a call's two sides may be two files."""


@dataclass(frozen=True)
class RecordingOptions:
    user_channel: int | None = None


def read_recordings(
    files: Sequence[Path], folder: Path | None, options: RecordingOptions, warn: Warn
) -> tuple[list[Record], list[str]]:
    """In a folder, a recording that cannot be used costs only itself, unless none can be."""
    with needs_extra("audio"):
        from otelvoice.analysis._recordings.call import read_call
        from otelvoice.analysis._recordings.recording import SilentSide

        records, faults, any_read = [], [], False
        for name, paths in _calls(files, folder):
            try:
                records += read_call(
                    paths, (options.user_channel or 0) * (len(paths) == 1), warn, name
                ).records
                any_read = True
            except UserError as error:
                if folder is None:
                    raise
                faults.append(error)
                if isinstance(error, SilentSide):  # to skip it might hide an agent that was down
                    problems = ["one side of the recording has no speech"]
                    records.append(Record(id=name, status="incomplete", problems=problems))
    if faults and not any_read:
        raise UserError(f"no recording in {folder} can be used: {faults[0]}")
    for fault in faults:
        warn(f"left out a recording: {fault}")
    return records, []


def _calls(files: Sequence[Path], folder: Path | None) -> list[tuple[str, list[Path]]]:
    """Each with its name. `x-user.wav` and `x-agent.wav` are the two sides of the call `x`."""
    groups: dict[Path, list[Path]] = defaultdict(list)
    for file in files:
        side = _SIDE.fullmatch(file.stem)
        groups[file.parent / (side[1] or "") if side else file].append(file)
    calls = []
    for stem, members in groups.items():
        users = [f for f in members if (side := _SIDE.fullmatch(f.stem)) and side[2]]
        if len(members) == 2 and len(users) == 1:
            calls.append((stem, sorted(members, key=lambda file: file not in users)))
        else:
            calls += [(file.with_suffix(""), [file]) for file in members]
    return [(_name(stem, folder), paths) for stem, paths in calls]


def _name(stem: Path, folder: Path | None) -> str:
    if folder and stem != folder:
        return stem.relative_to(folder).as_posix()
    return stem.absolute().name


def _read_later(file: InputFile) -> NoReturn:
    raise IsRecording(f"{file.name}: a recording must be given as a file, and not zipped")


SOURCE = FileFormat("audio (WAV, FLAC, Ogg or MP3)", _MAGIC.match, _read_later)
