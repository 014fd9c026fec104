"""What a command or a notebook asks for: `TRACES`, and which of their turns."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from otelvoice._assembly.dialect import Dialect
from otelvoice._model.span import Span
from otelvoice._support.errors import UserError
from otelvoice.analysis._sources.input_file import Shard
from otelvoice.analysis._sources.loader import TurnLoader, Warn
from otelvoice.analysis._sources.parallel import other_shards, processes_for
from otelvoice.analysis._turns.measures import Measures
from otelvoice.analysis._turns.selection import Selection
from otelvoice.analysis._turns.table import TurnTable

_DATABASE_SCHEMES = ("clickhouse://", "clickhouse+")


@dataclass(frozen=True)
class Query:
    traces: Sequence[str | os.PathLike[str]]
    warn: Warn
    selection: Selection = field(default_factory=Selection)
    mapped: Dialect | None = None
    user_channel: int = 0
    may_fork: bool = False  # not inside somebody else's program

    def table(self, on_other_span: Callable[[Span], None] | None = None) -> TurnTable:
        """In time order. Raises `UserError` if there is no turn."""
        names = [str(path) for path in self.traces if not _is_database(path)]
        urls = [str(path) for path in self.traces if _is_database(path)]
        paths = list(map(Path, names))
        count = processes_for(paths) if self.may_fork and not (urls or on_other_span) else 1

        def read(shard: Shard) -> TurnLoader:
            warn = self.warn if not shard.number else lambda _: None
            loader = TurnLoader(warn, on_other_span, self.mapped, self.user_channel, shard)
            loader.add_paths(paths)
            return loader

        with other_shards(count, lambda shard: read(shard).store()) as others:
            loader = read(Shard(0, count))
            names = names + [self._read_database(url, loader) for url in urls]
            store = loader.store()
            for part in others:
                store.extend(part)
        if not store.rows:
            raise UserError(f"no turns in {', '.join(names)}: {loader.what_was_found()}")
        return self.selection.pick(store.table())

    def _read_database(self, url: str, loader: TurnLoader) -> str:
        """Returns what to call it."""
        from otelvoice.analysis._sources.clickhouse.connection import Connection
        from otelvoice.analysis._sources.clickhouse.table import SpanTable

        connection = Connection(url)
        table = SpanTable(connection, self.selection)
        loader.add_items(table.spans(is_mapped=self.mapped is not None))
        return connection.name + " that match" * bool(
            self.selection.where or self.selection.has_window
        )

    def measures(self, by: Sequence[str] = ()) -> Measures:
        """A frame or, where a database holds too many turns to fetch, figures worked out there."""
        if len(self.traces) == 1 and _is_database(self.traces[0]) and not self.mapped:
            from otelvoice.analysis._sources.clickhouse.connection import Connection
            from otelvoice.analysis._sources.clickhouse.measures import measures_in_database

            connection = Connection(str(self.traces[0]))
            if found := measures_in_database(connection, self.selection, by, self.warn):
                return found
        return self.table()


def _is_database(path: object) -> bool:
    return isinstance(path, str) and path.lower().startswith(_DATABASE_SCHEMES)
