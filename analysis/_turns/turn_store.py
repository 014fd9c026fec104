"""The turns that have been read: their columns, and where each whole turn can be had again."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, pairwise
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from otelvoice._model.build import build_record
from otelvoice._model.record import Record
from otelvoice._model.turn import TurnFacts
from otelvoice.analysis._turns.packing import Packed, Packer
from otelvoice.analysis._turns.rows import Rows, rows_one_by_one
from otelvoice.analysis._turns.table import Floats, Indices, Turn, TurnTable

TurnId = tuple[str | None, str | None, int]  # of its trace and its span, and its position there
Stored = tuple[Record | None, TurnFacts | None]  # a record that has facts can be built again

_TURNS_A_BATCH = 8
_TURNS_REMEMBERED = 2_000  # the views of a small input ask for the same turns again and again
_IDS_AT_ONCE = 10_000

_TURNS, _IDS = Packer[Sequence[Stored]](list[Stored]), Packer[list[TurnId]](list[TurnId])


class Turns(Protocol):
    """Some turns, in whatever form is smallest. The places that it is given are in order."""

    def __len__(self) -> int: ...

    def turns(self, places: Indices) -> Sequence[Turn]: ...

    def ids(self, places: Indices) -> Sequence[TurnId]: ...


class PackedTurns:
    def __init__(self, turns: Sequence[Stored], *, are_few: bool) -> None:
        """Unless the input is small, the turns are compressed."""
        self._batches: list[Packed] = []
        for start in range(0, len(turns), _TURNS_A_BATCH):
            batch = turns[start : start + _TURNS_A_BATCH]
            least = [(None if facts else record, facts) for record, facts in batch]
            self._batches.append((batch,) if are_few else _TURNS.packed(least))
        about = (facts or record for record, facts in turns)
        self._ids = _IDS.packed([(it.trace_id, it.span_id, it.position) for it in about if it])
        self._count = len(turns)

    def __len__(self) -> int:
        return self._count

    def turns(self, places: Indices) -> list[Turn]:
        turns: list[Turn] = []
        for number, own in groupby(places.tolist(), lambda place: place // _TURNS_A_BATCH):
            batch = _TURNS.unpacked(self._batches[number])
            for record, facts in (batch[place % _TURNS_A_BATCH] for place in own):
                turns.append((record or build_record(facts), facts))
        return turns

    def ids(self, places: Indices) -> list[TurnId]:
        ids = _IDS.unpacked(self._ids)
        return [ids[place] for place in places.tolist()]


class TurnStore:
    """A turn's row is its number among all that were added."""

    def __init__(self) -> None:
        self._columns: dict[str, Floats | bytearray] = {}  # a bytearray grows with no copy
        self._parts: list[Turns] = []
        self._starts = [0]  # the first row of each part, and then the count
        self._dropped: list[int] = []
        self._remembered: dict[int, Turn] = {}

    def __len__(self) -> int:
        return self._starts[-1]

    def add(self, turns: Turns, rows: Iterable[Rows]) -> None:
        """`rows` may come in several pieces."""
        first, end = len(self), len(self) + len(turns)
        for some in rows:
            for name, values in some.items():
                if len(values) == end:
                    self._columns[name] = values
                else:
                    np.frombuffer(self._padded(name, end))[first : first + len(values)] = values
            first += len(some.get("status", ()))
        self._parts.append(turns)
        self._starts.append(end)

    def add_turns(self, turns: Sequence[Turn]) -> None:
        packed = PackedTurns(turns, are_few=len(self) + len(turns) <= _TURNS_REMEMBERED)
        self.add(packed, [rows_one_by_one(record for record, _ in turns)])

    def drop(self, row: int) -> None:
        self._dropped.append(row)

    def _padded(self, name: str, count: int) -> bytearray:
        column = self._columns.get(name)
        if not isinstance(column, bytearray):
            column = self._columns[name] = bytearray(b"" if column is None else column.data)
        if missing := count - len(column) // 8:
            column += np.full(missing, math.nan).data
        return column

    def column(self, name: str) -> Floats:
        """No turn can be added while the result is in use."""
        if (column := self._columns.get(name)) is None:
            return np.broadcast_to(math.nan, len(self))
        if isinstance(column, np.ndarray) and len(column) == len(self):
            return column
        return np.frombuffer(self._padded(name, len(self)))

    def turns(self, rows: Sequence[int]) -> list[Turn]:
        found = self._remembered if len(self) <= _TURNS_REMEMBERED else {}
        new = np.array(sorted({row for row in rows if row not in found}), np.intp)
        for part, places, own in self._by_part(new):
            found.update(zip(own.tolist(), part.turns(places), strict=True))
        return [found[row] for row in rows]

    def ids(self, rows: Indices) -> Iterator[TurnId]:
        """Of rows in order."""
        for part, places, _ in self._by_part(rows):
            for start in range(0, len(places), _IDS_AT_ONCE):
                yield from part.ids(places[start : start + _IDS_AT_ONCE])

    def _by_part(self, rows: Indices) -> Iterator[tuple[Turns, Indices, Indices]]:
        edges = pairwise(np.searchsorted(rows, self._starts).tolist())
        for part, start, (first, last) in zip(self._parts, self._starts, edges, strict=False):
            if first < last:
                yield part, rows[first:last] - start, rows[first:last]

    def table(self) -> TurnTable:
        """In time order. Records with no time of day stay in the order in which they were read."""
        times = np.nan_to_num(self.column("time"))
        order = np.argsort(times, kind="stable")
        times = times[order]
        is_tied: NDArray[np.bool_] = np.zeros(len(order) + 1, np.bool_)
        is_tied[1:-1] = (times[1:] == times[:-1]) & (times[1:] != 0)
        if len(tied := np.flatnonzero(is_tied[1:] | is_tied[:-1])):
            rows = np.sort(order[tied])
            ids = np.fromiter(map(_order_among_ties, self.ids(rows)), "S32", len(rows))
            order[tied] = rows[np.lexsort((ids, self.column("time")[rows]))]
        if self._dropped:
            order = order[~np.isin(order, self._dropped)]
        return TurnTable(self.column, order, self.turns)


def _order_among_ties(turn: TurnId) -> bytes:
    trace_id, span_id, position = turn
    return f"{span_id or '':.16}{position:4}{trace_id}".encode(errors="replace")
