"""Reads `TRACES`, any mix of files and folders, into turns that each count once."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO

from otelvoice._assembly.assembler import Assembler
from otelvoice._assembly.mapped import MappedDialect
from otelvoice._frameworks import dialects
from otelvoice._model.span import Span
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
    Decode,
    InputFile,
    IsSecondary,
    Numbered,
    UnknownFormat,
    Unreadable,
    Warn,
)
from otelvoice.analysis._sources.read import read
from otelvoice.analysis._sources.ready_turns import ReadyTurns
from otelvoice.analysis._sources.source import Item
from otelvoice.analysis._sources.spans.store import SpanStore
from otelvoice.analysis._turns.table import Turn
from otelvoice.analysis._turns.turn_store import TurnStore

_ITEMS_A_STEP, _TEXTS_A_STEP = 250, 32
_NAMES_SHOWN = 10
_SAME_CALLS = "which may be of the same calls as the other files"


def read_exported(
    folder: Path, warn: Warn, on_other_span: Callable[[Span], None] | None = None
) -> list[Turn]:
    """The turns in the span files that `configure` wrote to `folder`, rotated ones included."""
    loader = TurnLoader(warn, on_other_span)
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
        processes: int = 1,
    ) -> None:
        self._options = options = options or ReadOptions()
        self._spans = SpanStore(options.mapped, processes)
        self.map_check = self._spans.map_check
        self.unread: list[str] = []  # each line or part of the input that could not be read
        self.explanations: dict[str, list[str]] = {}  # each, and the files that it is about
        self._files_used = 0  # counting one each time that it is named
        self._warn = warn
        self._on_other_span = on_other_span
        self._shows_spans = bool(on_other_span or options.on_span)  # so each must be an object
        self._groups_of = Assembler(dialects(options.mapped)).keys_of
        self._ready = ReadyTurns()
        self._files_read: dict[Path, bool] = {}  # and whether each had anything in it

    def add_paths(self, paths: Sequence[Path]) -> None:
        recordings = []
        with Progress("reading", bytes_in(paths)) as self._progress:
            self._add_small_files(paths)
            for path in paths:
                try:
                    is_folder = str(path) != "-" and os.path.isdir(path)
                    self._add_folder(path) if is_folder else self._add_file(path)
                except IsRecording:
                    if str(path) == "-":
                        raise
                    recordings.append(path)
        self._add_recordings(recordings, None)

    def _add_folder(self, folder: Path) -> None:
        """A folder may hold several accounts of the same calls, so only the best kind is read."""
        before = self._files_used
        files = list(files_under(folder))
        self._add_small_files(files)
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

    def _add_small_files(self, paths: Sequence[Path]) -> None:
        """`_add_file` then passes over those that were read here."""
        if self._shows_spans or len(paths) < 2:
            return
        real_paths = dict.fromkeys(Path(os.path.realpath(p)) for p in paths if str(p) != "-")
        for path in self._spans.add_small_files(p for p in real_paths if p not in self._files_read):
            self._files_read[path] = True
            self._progress.reach(self._progress.done + bytes_in([path]))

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
        if files:
            records, unread = read_recordings(files, folder, self._options.recordings, self._warn)
            self.unread += unread
            for record in records:
                self._ready.add(record)

    def store(self) -> TurnStore:
        """Call this once, at the end."""
        store = TurnStore()
        self._spans.add_turns_to(store)
        self._ready.add_to(store)
        return store

    def what_was_found(self) -> str:
        if not self._spans.span_names:
            return "it holds no spans, turn records or recorded turns"
        names = [repr(name) for name, _ in self._spans.span_names.most_common()]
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
                opened = InputFile(name, file, self._warn, self._options.columns)
                opened.only_primary, opened.takes_many = only_primary, not self._ready.has_objects
                if not self._shows_spans:
                    opened.offer = partial(self._offer, file, self._progress.done)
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

    def _offer(
        self, file: IO[bytes], before: float, texts: Iterator[Numbered], decode: Decode
    ) -> Iterator[Numbered]:
        for count, numbered in enumerate(self._spans.add_texts(texts, decode)):
            if not count % _TEXTS_A_STEP and file.seekable():
                self._progress.reach(before + file.tell())
            yield numbered

    def add_items(self, items: Iterable[Item]) -> None:
        items = iter(items)
        while batch := list(islice(items, _ITEMS_A_STEP)):
            spans = [item for item in batch if isinstance(item, Span)]
            self._spans.add(spans)
            for span in spans if self._shows_spans else ():
                self._show(span)
            for item in batch if len(spans) < len(batch) else ():
                if not isinstance(item, Span):
                    self._ready.add(item)

    def _show(self, span: Span) -> None:
        if self._options.on_span:
            self._options.on_span(span)
        if self._on_other_span and not self._groups_of(span):
            self._on_other_span(span)


def _some(names: list[str], most: int) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
