"""Recordings among `TRACES`. The `audio` extra is loaded only when there is one to read."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from otelvoice._model.record import Record
from otelvoice._support.errors import UserError
from otelvoice._support.extras import needs_extra
from otelvoice.analysis._recordings.options import RecordingOptions, calls_among
from otelvoice.analysis._sources.input_file import InputFile, UnknownFormat, Warn
from otelvoice.analysis._sources.source import FileFormat

_MAGIC = re.compile(
    rb"(RIFF|RIFX|RF64)....WAVE|fLaC|OggS\0|ID3[\2-\4]|\xff[\xe2\xe3\xf1\xf2\xf3\xf9\xfa\xfb]"
    rb"|\0...ftyp(?!hei|avif|mif1)|\x1a\x45\xdf\xa3",
    re.DOTALL,
)


class IsRecording(UnknownFormat):
    """Audio is read last, from its path: a call's two sides may be two files."""


def read_recordings(
    files: Sequence[Path], folder: Path | None, options: RecordingOptions, warn: Warn
) -> tuple[list[Record], list[str]]:
    """With the names of those that cannot be used. In a folder, each costs only itself."""
    with needs_extra("audio"):
        from otelvoice.analysis._recordings.call import read_call
        from otelvoice.analysis._recordings.recording import SilentSide

        records, unread, faults, any_read = [], [], [], False
        for name, paths in calls_among(files, folder):
            try:
                records += read_call(paths, options.for_files(paths), warn, name).records
                any_read = True
            except UserError as error:
                if folder is None:
                    raise
                faults.append(error)
                if isinstance(error, SilentSide):  # to skip it might hide an agent that was down
                    problems = ["one side of the recording has no speech"]
                    records.append(Record(id=name, status="incomplete", problems=problems))
                else:
                    unread.append(name)
    if faults and not any_read:
        raise UserError(f"no recording in {folder} can be used: {faults[0]}")
    for fault in faults:
        warn(f"left out a recording: {fault}")
    return records, unread


def _read_later(file: InputFile) -> NoReturn:
    raise IsRecording(f"{file.name}: a recording must be given as a file, and not zipped")


SOURCE = FileFormat("audio", _MAGIC.match, _read_later)
