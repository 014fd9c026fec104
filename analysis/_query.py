"""What a command or a notebook asks for: `TRACES`, and which of their turns."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from otelvoice._assembly.dialect import Dialect
from otelvoice._model.errors import UserError
from otelvoice._model.span import Span
from otelvoice.analysis._clickhouse.connection import Connection
from otelvoice.analysis._clickhouse.measures import measures_in_database
from otelvoice.analysis._clickhouse.table import SpanTable
from otelvoice.analysis._frame import Frame
from otelvoice.analysis._measures import Measures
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

    def frame(self, on_other_span: Callable[[Span], None] | None = None) -> Frame:
        """In time order. Raises `UserError` if there is no turn."""
        reading = Reading(self.warn, on_other_span, self.mapped, self.user_channel)
        names = [str(path) for path in self.traces if not _is_database(path)]
        reading.add_paths(names)
        for url in filter(_is_database, self.traces):
            connection = Connection(str(url))
            table = SpanTable(connection, self.selection)
            reading.add_spans(table.spans(is_mapped=self.mapped is not None))
            names.append(
                connection.name
                + " that match" * bool(self.selection.where or self.selection.has_window)
            )
        turns = reading.turns()
        if not turns:
            raise UserError(f"no turns in {', '.join(names)}: {reading.what_was_found()}")
        return self.selection.pick(Frame.of_turns(turns))

    def measures(self, by: Sequence[str] = ()) -> Measures:
        """A frame or, where a database holds too many turns to fetch, figures worked out there."""
        if len(self.traces) == 1 and _is_database(self.traces[0]) and not self.mapped:
            connection = Connection(str(self.traces[0]))
            if found := measures_in_database(connection, self.selection, by, self.warn):
                return found
        return self.frame()


def _is_database(path: object) -> bool:
    return isinstance(path, str) and path.lower().startswith(_DATABASE_SCHEMES)
