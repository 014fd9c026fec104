"""The kinds of source, and what they yield."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from otelvoice._model.record import Record
from otelvoice._model.span import Span
from otelvoice._model.turn import TurnFacts
from otelvoice.analysis._sources.input_file import InputFile, Warn
from otelvoice.analysis._sources.table import Row, Rows, Table
from otelvoice.analysis._turns.measures import Measures
from otelvoice.analysis._turns.table import Floats
from otelvoice.analysis._turns.turn_store import Turns


class WholeCall(NamedTuple):
    """One account of a call. Webhooks send several, of which only the best counts."""

    key: str
    has_own_figures: bool  # and not only a transcript's times
    records: list[Record]

    def fullness(self) -> tuple[bool, int]:
        return self.has_own_figures, len(self.records)


class ManyRecords(NamedTuple):
    """The records of a large table, in columns."""

    turns: Turns
    rows: dict[str, Floats]
    keys: NDArray[np.uint64]  # the same for rows that may be of one turn; 0 if it has no ids


# Spans are assembled into facts, and facts are built into records. A reader may join at any step.
Item = Span | TurnFacts | Record | WholeCall | ManyRecords


@dataclass(frozen=True)
class FileFormat:
    """A format of a whole file. Text comes to it as `InputFile.to_utf8` leaves it."""

    name: str
    recognises: Callable[[bytes], object]  # from the start of the file
    read: Callable[[InputFile], Iterator[Item]]
    is_text: bool = False


@dataclass(frozen=True)
class TableFormat:
    """A kind of file that holds rows. They may be turns, or objects of any format below."""

    name: str
    recognises: Callable[[bytes], object]
    read: Callable[[InputFile], Table]
    is_text: bool = False


@dataclass(frozen=True)
class JsonFormat:
    """A kind of object: alone, in an array, a wrapper or a table, or among the lines of a log."""

    name: str
    recognises: Callable[[dict[str, Any]], bool]
    read: Callable[[dict[str, Any]], Sequence[Item]]  # raises `ValueError` for a damaged one
    # A faster way, from the JSON's text. None leaves the object to `read`.
    read_text: Callable[[bytes], Sequence[Item] | None] | None = None
    in_logs: bool = False  # then the file's other lines are skipped with no warning
    is_primary: bool = True  # see `IsSecondary`
    # Smaller objects to try one by one, if the whole is damaged.
    split: Callable[[dict[str, Any]], Iterable[dict[str, Any]]] | None = None


@dataclass(frozen=True)
class EventFormat:
    """A kind of object that means something only with the others of its file."""

    name: str
    recognises: Callable[[Row], bool]
    read: Callable[[Rows, InputFile], Iterable[Item]]
    is_a_sum: bool = False  # of stages, so a log's own figure for the whole wait is better


Format = FileFormat | TableFormat | JsonFormat | EventFormat


class Database(Protocol):
    """Made from a URL and a `Selection`."""

    @property
    def name(self) -> str:
        """For messages, so with no password."""

    def items(self, *, is_mapped: bool) -> Iterable[Item]:
        """At least those of the selected turns."""

    def measures(self, by: Sequence[str], warn: Warn) -> Measures | None:
        """A report's figures, worked out there. None if the turns are few enough to fetch."""
