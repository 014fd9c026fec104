"""What a command or a notebook asks for: `TRACES`, and which of their turns."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from pkgutil import resolve_name

from otelvoice._assembly.dialect import Dialect
from otelvoice._model.span import Span
from otelvoice._support.errors import UserError
from otelvoice.analysis._sources.input_file import Shard, Warn
from otelvoice.analysis._sources.loader import TurnLoader
from otelvoice.analysis._sources.parallel import other_shards, processes_for
from otelvoice.analysis._sources.registry import DATABASES
from otelvoice.analysis._sources.source import Database
from otelvoice.analysis._turns.measures import Measures
from otelvoice.analysis._turns.selection import Selection
from otelvoice.analysis._turns.table import TurnTable


@dataclass(frozen=True)
class Query:
    traces: Sequence[str | os.PathLike[str]]
    warn: Warn
    selection: Selection = field(default_factory=Selection)
    mapped: Dialect | None = None
    user_channel: int = 0
    may_fork: bool = False  # the Python API must not fork its caller's program

    def table(self, on_other_span: Callable[[Span], None] | None = None) -> TurnTable:
        """In time order. Raises `UserError` if there is no turn."""
        names = [str(path) for path in self.traces if not _database_kind(path)]
        urls = [str(path) for path in self.traces if _database_kind(path)]
        paths = list(map(Path, names))
        count = processes_for(paths) if self.may_fork and not (urls or on_other_span) else 1

        def read(shard: Shard) -> TurnLoader:
            warn = self.warn if not shard.number else lambda _: None
            loader = TurnLoader(warn, on_other_span, self.mapped, self.user_channel, shard)
            loader.add_paths(paths)
            return loader

        with other_shards(count, lambda shard: read(shard).store()) as others:
            loader = read(Shard(0, count))
            for database in map(self._connect, urls):
                loader.add_items(database.items(is_mapped=self.mapped is not None))
                names.append(
                    database.name
                    + " that match" * bool(self.selection.where or self.selection.has_window)
                )
            store = loader.store()
            for part in others:
                store.extend(part)
        if not store.rows:
            raise UserError(f"no turns in {', '.join(names)}: {loader.what_was_found()}")
        return self.selection.pick(store.table())

    def measures(self, by: Sequence[str] = ()) -> Measures:
        """The table or, where a database has too many turns to fetch, figures worked out there."""
        if len(self.traces) == 1 and _database_kind(self.traces[0]) and not self.mapped:
            return self._connect(self.traces[0]).measures(by, self.warn) or self.table()
        return self.table()

    def _connect(self, url: object) -> Database:
        database: Database = resolve_name(_database_kind(url) or "")(url, self.selection)
        return database


def _database_kind(source: object) -> str | None:
    scheme = re.match(r"(\w+)(\+|://)", source) if isinstance(source, str) else None
    return DATABASES.get(scheme[1].lower()) if scheme else None
