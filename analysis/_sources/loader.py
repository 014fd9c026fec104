"""Reads `TRACES`, any mix of files and folders, into turns that each count once."""

import math
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from otelvoice._assembly.compressing import CompressingAssembler
from otelvoice._assembly.mapped import MappedDialect
from otelvoice._frameworks import dialects
from otelvoice._model.build import build_record
from otelvoice._model.record import Record
from otelvoice._model.span import Span
from otelvoice._model.turn import TurnFacts
from otelvoice._support.errors import UserError
from otelvoice._support.progress import Progress
from otelvoice.analysis._recordings.options import RecordingOptions
from otelvoice.analysis._sources.column_options import ColumnOptions
from otelvoice.analysis._sources.files.recordings import (
    IsRecording,
    read_recordings,
)
from otelvoice.analysis._sources.folders import bytes_in, files_under, is_own_result
from otelvoice.analysis._sources.input_file import (
    InputFile,
    IsSecondary,
    Shard,
    UnknownFormat,
    Unreadable,
    Warn,
)
from otelvoice.analysis._sources.map_check import MapCheck
from otelvoice.analysis._sources.read import read
from otelvoice.analysis._sources.source import Item, WholeCall
from otelvoice.analysis._turns.table import Turn
from otelvoice.analysis._turns.turn_store import TurnStore

_ITEMS_A_STEP = 500
_SAME_START = 10**6  # ns; a record rounds its start
_NAMES_KEPT = 1_000
_NAMES_SHOWN = 10
_SAME_CALLS = "which may be of the same calls as the other files"


def read_exported(folder: Path, warn: Warn) -> list[Turn]:
    """The turns in the span files that `configure` wrote to `folder`, rotated ones included."""
    loader = TurnLoader(warn)
    loader.add_paths(sorted(folder.glob("spans*.jsonl")))
    return list(loader.store().table().turns())


@dataclass
class ReadOptions:
    mapped: MappedDialect | None = None
    columns: ColumnOptions = field(default_factory=ColumnOptions)
    recordings: RecordingOptions = field(default_factory=RecordingOptions)
    on_span: Callable[[Span], None] | None = None


class TurnLoader:
    def __init__(
        self,
        warn: Warn,
        on_other_span: Callable[[Span], None] | None = None,
        options: ReadOptions | None = None,
        shard: Shard | None = None,
    ) -> None:
        self._shard = shard or Shard()
        self._options = options = options or ReadOptions()
        self.map_check = MapCheck(options.mapped) if options.mapped else None
        self.unread: list[str] = []  # each line or part of the input that could not be read
        self.explanations: dict[str, list[str]] = {}  # each, and the files that it is about
        self._files_used = 0  # counting one each time that it is named
        self._warn = warn
        self._on_other_span = on_other_span
        self._assembler = CompressingAssembler(dialects(options.mapped))
        # Turns that came ready made. Those with ids may come again, or as spans too.
        self._with_ids: dict[tuple[str | None, str | None, int], Turn] = {}
        self._without_ids: list[Turn] = []
        self._calls: dict[str, WholeCall] = {}
        self._files_read: dict[Path, bool] = {}  # and whether each had anything in it
        self._span_names: Counter[str] = Counter()

    def add_paths(self, paths: Sequence[Path]) -> None:
        recordings = []
        with self._showing("reading", bytes_in(paths)):
            for path in paths:
                try:
                    is_folder = str(path) != "-" and os.path.isdir(path)
                    self._add_folder(path) if is_folder else self._add_file(path)
                except IsRecording:
                    if str(path) == "-":
                        raise
                    recordings.append(path)
        self._add_recordings(recordings, None)

    def _showing(self, title: str, total: int) -> Progress:
        self._progress = Progress(title, 0 if self._shard.number else total)
        return self._progress

    def _add_folder(self, folder: Path) -> None:
        """A folder may hold several accounts of the same calls, so only the best kind is read."""
        before = self._files_used
        files = list(files_under(folder))
        recordings, secondary, unknown = self._add_files(files, only_primary=True)
        secondary = [file for file in secondary if not is_own_result(file)]
        fault = None
        if self._files_used == before and recordings:
            try:
                self._add_recordings(recordings, folder)
                self._files_used, recordings = before + 1, []
            except UserError as error:
                fault = error
        if self._files_used == before:
            unknown += self._add_files(secondary)[2]
            secondary = []
        if fault and self._files_used == before:
            raise fault
        for skipped, what in (
            (unknown, "files that hold no spans or turn records"),
            (recordings, f"recordings, {_SAME_CALLS}"),
            (secondary, f"tables, logs or platforms' calls, {_SAME_CALLS}"),
        ):
            if names := [str(f.relative_to(folder)) for f in skipped if not is_own_result(f)]:
                self._warn(f"{folder}: skipped {what}: {_some(names, 4)}")

    def _add_files(
        self, files: list[Path], *, only_primary: bool = False
    ) -> tuple[list[Path], list[Path], list[Path]]:
        """Returns those that it did not read: the recordings, the secondary and the unknown."""
        recordings, secondary, unknown = [], [], []
        for file in files:
            try:
                self._add_file(file, only_primary=only_primary)
            except IsRecording:
                recordings.append(file)
            except IsSecondary:
                secondary.append(file)
            except UnknownFormat as error:
                if is_own_result(file):
                    continue
                if isinstance(error, Unreadable):
                    self.unread += [file.name] * error.lines
                if isinstance(error, Unreadable) or ".jsonl" in file.suffixes:
                    self._warn(f"skipped {error}")  # probably meant to be read, so give the reason
                else:
                    unknown.append(file)
        return recordings, secondary, unknown

    def _add_recordings(self, files: list[Path], folder: Path | None) -> None:
        if files and not self._shard.number:
            records, unread = read_recordings(files, folder, self._options.recordings, self._warn)
            self.unread += unread
            for record in records:
                self._add_turn(record, None)

    def store(self) -> TurnStore:
        """Call this once, at the end."""
        for call in self._calls.values():
            for record in call.records:
                self._add_turn(record, None)
        store, turns = TurnStore(), self._turns()
        with self._showing("building turns", len(self._assembler)) as progress:
            while batch := list(islice(turns, _ITEMS_A_STEP)):
                store.add(batch)
                progress.reach(progress.total - len(self._assembler))
        return store

    def _turns(self) -> Iterator[Turn]:
        yield from self._without_ids
        covered: dict[str | None, tuple[int, int]] = {}  # by a framework's spans, in each trace
        for facts in self._assembler.drain():
            if self._with_ids and "framework" in facts.labels:
                start, end = covered.get(facts.trace_id, (facts.start, 0))
                covered[facts.trace_id] = min(start, facts.start), max(end, facts.end or 0)
            stored = self._with_ids.pop((facts.trace_id, facts.span_id, facts.position), None)
            # Prefer the spans, unless some are missing and a stored record is complete.
            if facts.problems and stored and stored[0].status != "incomplete":
                yield stored
            else:
                yield build_record(facts), facts
        for (trace_id, _, _), turn in self._with_ids.items():
            # An earlier release, or a reading of the unfinished call, may have cut it up otherwise.
            start, end = covered.get(trace_id, (0, 0))
            if not start - _SAME_START < (turn[0].start_unix_ms or -math.inf) * 1e6 < end:
                yield turn

    def what_was_found(self) -> str:
        if not self._span_names:
            return "it holds no spans, turn records or recorded turns"
        names = [repr(name) for name, _ in self._span_names.most_common()]
        found = f"the spans found are {_some(names, _NAMES_SHOWN)}"
        if self._options.mapped:
            return f"no span is the turn that the map names; {found}"
        return f"{found}. If these are your own app's spans, describe them with --map FILE"

    def _add_file(self, path: Path, *, only_primary: bool = False) -> None:
        is_stdin = str(path) == "-"
        real_path = Path(os.path.realpath(path))
        if real_path in self._files_read:
            self._files_used += self._files_read[real_path]
            return
        try:
            with nullcontext(sys.stdin.buffer) if is_stdin else path.open("rb") as file:
                name = "stdin" if is_stdin else str(path)
                opened = InputFile(name, file, self._warn, self._shard, self._options.columns)
                opened.only_primary = only_primary
                items, before = read(opened), self._progress.done
                while batch := list(islice(items, _ITEMS_A_STEP)):
                    self.add_items(batch)
                    if file.seekable():
                        self._progress.reach(before + file.tell())
        except OSError as error:
            raise UserError(f"cannot read {path}: {error.strerror or error}") from None
        self.unread += (f"{Path(name).name}, {place}" for place in opened.skipped.places)
        for explanation in opened.explanations:
            self.explanations.setdefault(explanation, []).append(name)
        self._files_read[real_path] = bool(opened.head)
        self._files_used += bool(opened.head)

    def add_items(self, items: Iterable[Item]) -> None:
        is_ours, add, names = self._shard.has, self._assembler.add, self._span_names
        on_span = self._options.on_span
        for item in items:
            if isinstance(item, WholeCall):
                if is_ours(item.key):
                    best = self._calls.get(item.key, item)
                    self._calls[item.key] = max(item, best, key=WholeCall.fullness)
            elif not isinstance(item, Span):
                if is_ours((item.trace_id or "").lower() if item.span_id else ""):
                    self._add_turn(*_as_turn(item))
            elif is_ours(item.trace_id):
                if len(names) < _NAMES_KEPT:
                    names[item.name] = names.get(item.name, 0) + 1
                if self.map_check:
                    self.map_check.see(item)
                if on_span:
                    on_span(item)
                if add(item) is None and self._on_other_span:
                    self._on_other_span(item)

    def _add_turn(self, record: Record, facts: TurnFacts | None) -> None:
        if not (record.trace_id and record.span_id):
            self._without_ids.append((record, facts))
            return
        key = record.trace_id.lower(), record.span_id.lower(), record.position
        earlier = self._with_ids.get(key)
        if earlier is None or _fullness(record) >= _fullness(earlier[0]):
            self._with_ids[key] = record, facts


def _as_turn(item: Record | TurnFacts) -> Turn:
    return (item, None) if isinstance(item, Record) else (build_record(item), item)


def _fullness(record: Record) -> tuple[bool, int]:
    """A revised record has more than the first, whichever order their files come in."""
    late_marks = record.at.keys() & {"playback_start", "playback_stop"}
    return record.status != "incomplete", len(late_marks)


def _some(names: list[str], most: int) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
