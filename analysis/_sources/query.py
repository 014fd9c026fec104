"""What a command or a notebook asks for: `TRACES`, and which of their turns."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from pkgutil import resolve_name

import numpy as np

from otelvoice._assembly.mapped import MappedDialect
from otelvoice._model.record import Record
from otelvoice._model.span import Span
from otelvoice._support.errors import UserError
from otelvoice._support.numbers import counted
from otelvoice.analysis._recordings.options import RecordingOptions
from otelvoice.analysis._sources.column_options import ColumnOptions
from otelvoice.analysis._sources.input_file import Warn
from otelvoice.analysis._sources.loader import ReadOptions, TurnLoader
from otelvoice.analysis._sources.parallel import usable_processes
from otelvoice.analysis._sources.registry import DATABASES
from otelvoice.analysis._sources.source import Database
from otelvoice.analysis._turns.measures import Measures
from otelvoice.analysis._turns.selection import Selection
from otelvoice.analysis._turns.table import TurnTable

UNREAD = "a line or a part of the input could not be read"


@dataclass(frozen=True)
class Query:
    traces: Sequence[str | os.PathLike[str]]
    warn: Warn
    selection: Selection = field(default_factory=Selection)
    mapped: MappedDialect | None = None
    recordings: RecordingOptions = field(default_factory=RecordingOptions)
    columns: Sequence[str] = ()  # as `--column` takes them
    explain: Warn = lambda _: None  # is told how each table or log was read
    may_fork: bool = False  # the Python API must not fork its caller's program
    is_one_side: bool = False  # of a comparison, so a `--column` may be meant for the other

    def table(
        self,
        on_other_span: Callable[[Span], None] | None = None,
        *,
        on_span: Callable[[Span], None] | None = None,
        with_unread: bool = True,
    ) -> TurnTable:
        """In time order. Raises `UserError` if there is no turn.

        Whatever could not be read may have been a slow turn, so each such line is an incomplete
        turn at the table's end, whatever the selection. That is for figures, not for listings.
        """
        names = [str(path) for path in self.traces if not _database_kind(path)]
        urls = [str(path) for path in self.traces if _database_kind(path)]
        options = ReadOptions(self.mapped, ColumnOptions.of(self.columns), self.recordings, on_span)
        processes = usable_processes() if self.may_fork and not urls else 1
        loader = TurnLoader(self.warn, on_other_span, options, processes)
        loader.add_paths(list(map(Path, names)))
        for database in map(self._connect, urls):
            loader.add_items(database.items(is_mapped=self.mapped is not None))
            names.append(
                database.name
                + " that match" * bool(self.selection.where or self.selection.has_window)
            )
        if not (store := loader.store()):
            raise UserError(f"no turns in {', '.join(names)}: {loader.what_was_found()}")
        if (unused := options.columns.unused()) and not self.is_one_side:
            raise UserError(unused)
        read_count = len(store)
        if with_unread and loader.unread:
            store.add_turns([(_unread_turn(place), None) for place in loader.unread])
        every = store.table()
        picked = self.selection.pick(every.take(every.rows < read_count))
        self._tell(loader, picked, unused and f"{', '.join(names)}: {unused}")
        return picked.with_rows(np.arange(read_count, len(store)))

    def _tell(self, loader: TurnLoader, picked: TurnTable, unused_column: str | None) -> None:
        for text, files in loader.explanations.items():
            more = f" and {counted(len(files) - 1, 'more file')}" * (len(files) > 1)
            self.explain(f"{files[0]}{more}: {text}")
        for warning in (
            *filter(None, [unused_column]),
            *(loader.map_check.warnings() if loader.map_check else ()),
            *self.selection.unmatched(picked),
        ):
            self.warn(warning)

    def measures(self, by: Sequence[str] = ()) -> Measures:
        """The table or, where a database has too many turns to fetch, figures worked out there."""
        if len(self.traces) == 1 and _database_kind(self.traces[0]) and not self.mapped:
            return self._connect(self.traces[0]).measures(by, self.warn) or self.table()
        return self.table()

    def _connect(self, url: object) -> Database:
        database: Database = resolve_name(_database_kind(url) or "")(url, self.selection)
        return database


def _unread_turn(place: str) -> Record:
    return Record(id=place, status="incomplete", problems=[UNREAD])


def _database_kind(source: object) -> str | None:
    scheme = re.match(r"(\w+)(\+|://)", source) if isinstance(source, str) else None
    return DATABASES.get(scheme[1].lower()) if scheme else None
