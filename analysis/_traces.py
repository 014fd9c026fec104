"""Reads `TRACES`, any mix of files and folders, into turns that each count once."""

import os
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from pathlib import Path

from otelvoice._assembly.assembler import Assembler
from otelvoice._assembly.dialect import Dialect
from otelvoice._model.build import build_record
from otelvoice._model.errors import UserError
from otelvoice._model.record import Record
from otelvoice._model.span import Span
from otelvoice.analysis._frame import Turn
from otelvoice.analysis._readers.formats import read
from otelvoice.analysis._readers.recordings import IsRecording, read_recordings
from otelvoice.analysis._readers.source import Source, UnknownFormat

_NAMES_KEPT = 1_000
_NAMES_SHOWN = 10

Warn = Callable[[str], None]


def read_exported(folder: Path, warn: Warn) -> list[Turn]:
    """The turns in the span files that `configure` wrote to `folder`, rotated ones included."""
    reading = Reading(warn)
    reading.add_paths(sorted(folder.glob("spans*.jsonl")))
    return reading.turns()


class Reading:
    def __init__(
        self,
        warn: Warn,
        on_other_span: Callable[[Span], None] | None = None,
        mapped: Dialect | None = None,
        user_channel: int = 0,
    ) -> None:
        self._user_channel = user_channel
        self._items_read = 0
        self._warn = warn
        self._on_other_span = on_other_span
        self._assembler = Assembler(mapped)
        self._is_mapped = mapped is not None
        self._identified: dict[tuple[str | None, str | None, int], Record] = {}
        self._bare: list[Record] = []
        self._files_read: dict[Path, int] = {}  # and how many items each held
        self._span_names: Counter[str] = Counter()

    def add_spans(self, spans: Iterable[Span]) -> None:
        for span in spans:
            self._add_span(span)

    def add_paths(self, paths: Iterable[str | Path]) -> None:
        recordings = []
        for path in map(Path, paths):
            try:
                is_folder = str(path) != "-" and os.path.isdir(path)
                self._add_folder(path) if is_folder else self._add_file(path)
            except IsRecording:
                if str(path) == "-":
                    raise
                recordings.append(path)
        self._add_recordings(recordings, None)

    def _add_folder(self, folder: Path) -> None:
        skipped, recordings, before = [], [], self._items_read
        for file in _files_under(folder):
            try:
                self._add_file(file)
            except IsRecording:
                recordings.append(file)
            except UnknownFormat as error:
                if ".jsonl" in file.suffixes:  # meant to be read, so the reason matters
                    self._warn(f"skipped {error}")
                else:
                    skipped.append(file)
        if self._items_read == before:
            self._add_recordings(recordings, folder)
        else:  # they are likely to be of the same calls, which would then count twice
            skipped += recordings
        if skipped:
            names = [str(file.relative_to(folder)) for file in skipped]
            self._warn(f"{folder}: skipped what is not spans or records: {_some(names, 4)}")

    def _add_recordings(self, files: list[Path], folder: Path | None) -> None:
        if files:
            for record in read_recordings(files, folder, self._user_channel, self._warn):
                self._add_record(record)

    def turns(self) -> list[Turn]:
        """In time order."""
        turns: list[Turn] = [(record, None) for record in self._bare]
        stored = dict(self._identified)
        for facts in self._assembler.turns():
            record = stored.pop((facts.trace_id, facts.span_id, facts.position), None)
            # Spans win, unless some are lost and the record was made when they were not.
            if facts.problems and record and record.status != "incomplete":
                turns.append((record, None))
            else:
                turns.append((build_record(facts), facts))
        turns += [(record, None) for record in stored.values()]
        return sorted(turns, key=lambda turn: _place_in_time(turn[0]))

    def what_was_found(self) -> str:
        if not self._span_names:
            return "it holds no spans, turn records or recorded turns"
        names = [repr(name) for name, _ in self._span_names.most_common()]
        found = f"the spans found are {_some(names, _NAMES_SHOWN)}"
        if self._is_mapped:
            return f"no span is the turn that the map names; {found}"
        return f"{found}. Say which are the turn and its instants with --map FILE"

    def _add_file(self, path: Path) -> None:
        is_stdin = str(path) == "-"
        real_path = Path(os.path.realpath(path))
        if real_path in self._files_read:
            self._items_read += self._files_read[real_path]
            return
        before = self._items_read
        try:
            with nullcontext(sys.stdin.buffer) if is_stdin else path.open("rb") as file:
                for item in read(Source("stdin" if is_stdin else str(path), file, self._warn)):
                    self._items_read += 1
                    self._add_span(item) if isinstance(item, Span) else self._add_record(item)
        except OSError as error:
            raise UserError(f"cannot read {path}: {error.strerror or error}") from None
        self._files_read[real_path] = self._items_read - before

    def _add_span(self, span: Span) -> None:
        if len(self._span_names) < _NAMES_KEPT or span.name in self._span_names:
            self._span_names[span.name] += 1
        if self._assembler.add(span) is None and self._on_other_span:
            self._on_other_span(span)

    def _add_record(self, record: Record) -> None:
        if not (record.trace_id and record.span_id):
            self._bare.append(record)
            return
        key = record.trace_id.lower(), record.span_id.lower(), record.position
        earlier = self._identified.get(key)
        if earlier is None or _fullness(record) >= _fullness(earlier):
            self._identified[key] = record


def _place_in_time(record: Record) -> tuple[float, str]:
    """Records with no time of day stay in the order in which they were read."""
    return (record.time, record.span_id or "") if record.time else (0, "")


def _fullness(record: Record) -> tuple[bool, int]:
    """A revision only ever knows more, so this finds it even when files come in the wrong order."""
    return record.status != "incomplete", len(
        record.at.keys() & {"playback_start", "playback_stop"}
    )


def _files_under(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise UserError(f"cannot read {error.filename}: {error.strerror}")

    for parent, folders, files in os.walk(folder, onerror=refuse):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        paths = (Path(parent, name) for name in sorted(files) if not name.startswith("."))
        yield from (path for path in paths if path.is_file())


def _some(names: list[str], most: int) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
