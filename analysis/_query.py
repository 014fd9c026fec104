"""What a command or a notebook asks for: `TRACES`, and which of their turns."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from otelvoice._assembly.dialect import Dialect
from otelvoice._model.span import Span
from otelvoice._support.errors import UserError
from otelvoice.analysis._frame import Frame
from otelvoice.analysis._measures import Measures
from otelvoice.analysis._parallel import other_shares, processes_for
from otelvoice.analysis._readers.source import Share
from otelvoice.analysis._select import Selection
from otelvoice.analysis._traces import Reading, Warn

_DATABASE_SCHEMES = ("clickhouse://", "clickhouse+")


@dataclass(frozen=True)
class Query:
    traces: Sequence[str | os.PathLike[str]]
    warn: Warn
    selection: Selection = field(default_factory=Selection)
    mapped: Dialect | None = None
    user_channel: int = 0
    may_fork: bool = False  # not inside somebody else's program

    def frame(self, on_other_span: Callable[[Span], None] | None = None) -> Frame:
        """In time order. Raises `UserError` if there is no turn."""
        names = [str(path) for path in self.traces if not _is_database(path)]
        urls = [str(path) for path in self.traces if _is_database(path)]
        paths = list(map(Path, names))
        count = processes_for(paths) if self.may_fork and not (urls or on_other_span) else 1

        def read(share: Share) -> Reading:
            warn = self.warn if not share.number else lambda _: None
            reading = Reading(warn, on_other_span, self.mapped, self.user_channel, share)
            reading.add_paths(paths)
            return reading

        with other_shares(count, lambda share: read(share).shelf()) as others:
            reading = read(Share(0, count))
            names = names + [self._read_database(url, reading) for url in urls]
            shelf = reading.shelf()
            for part in others:
                shelf.extend(part)
        if not shelf.rows:
            raise UserError(f"no turns in {', '.join(names)}: {reading.what_was_found()}")
        return self.selection.pick(shelf.frame())

    def _read_database(self, url: str, reading: Reading) -> str:
        """Returns what to call it."""
        from otelvoice.analysis._clickhouse.connection import Connection
        from otelvoice.analysis._clickhouse.table import SpanTable

        connection = Connection(url)
        table = SpanTable(connection, self.selection)
        reading.add_items(table.spans(is_mapped=self.mapped is not None))
        return connection.name + " that match" * bool(
            self.selection.where or self.selection.has_window
        )

    def measures(self, by: Sequence[str] = ()) -> Measures:
        """A frame or, where a database holds too many turns to fetch, figures worked out there."""
        if len(self.traces) == 1 and _is_database(self.traces[0]) and not self.mapped:
            from otelvoice.analysis._clickhouse.connection import Connection
            from otelvoice.analysis._clickhouse.measures import measures_in_database

            connection = Connection(str(self.traces[0]))
            if found := measures_in_database(connection, self.selection, by, self.warn):
                return found
        return self.frame()


def _is_database(path: object) -> bool:
    return isinstance(path, str) and path.lower().startswith(_DATABASE_SCHEMES)
