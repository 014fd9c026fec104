"""The turns in otelvoice's own spans. Those whose spans have the same layouts go in lockstep."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import islice, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from otelvoice._assembly import native
from otelvoice._assembly.values import as_count
from otelvoice._model import names
from otelvoice._model.build import build_record
from otelvoice._model.record import Record
from otelvoice._model.span import Span
from otelvoice._model.turn import TurnFacts
from otelvoice.analysis._sources.spans.own import Layout, OwnSpans
from otelvoice.analysis._turns.cells import Slot, filled_together
from otelvoice.analysis._turns.hashes import mixed
from otelvoice.analysis._turns.lockstep import Step, TextPool, Texts
from otelvoice.analysis._turns.rows import Rows, rows_of
from otelvoice.analysis._turns.table import Indices, Turn
from otelvoice.analysis._turns.turn_store import TurnId

_TURNS_AT_ONCE = 500


class OwnTurns:
    """The turns are numbered so that those which are alike lie together."""

    def __init__(self, own: OwnSpans) -> None:
        self._layouts, self._own = own.layouts, own
        self._cells = np.frombuffer(own.cells, np.int64)
        spans = np.frombuffer(own.spans, np.uint32).reshape(-1, 3)
        keys = np.frombuffer(own.turn_keys, np.int64)
        _, listed, kinds = np.unique(keys, return_index=True, return_inverse=True)
        turns = listed[kinds].astype(np.uint32)[spans[:, 0]]
        order = _each_span_once(turns, _ranks(own.layouts)[spans[:, 1]])
        turns = turns[order]
        self._layout_of = spans[:, 1].astype(np.min_scalar_type(len(own.layouts)))[order]
        self._first_cell = spans[:, 2][order]
        del spans, keys, listed, kinds, order  # to free them
        own.spans, own.turn_keys = bytearray(), bytearray()
        starts = np.flatnonzero(np.concatenate([[True], turns[1:] != turns[:-1]]))
        # A layout has its span's index, so a sum is enough to tell turns apart.
        shapes = np.add.reduceat(mixed([np.arange(len(own.layouts))])[self._layout_of], starts)
        by_shape = np.argsort(shapes, kind="stable")
        self._shapes, self._starts = shapes[by_shape], starts[by_shape]
        self._sizes = np.diff(starts, append=len(turns))[by_shape]
        self._ids = turns[self._starts].astype(np.intp) * 2

    def __len__(self) -> int:
        return len(self._starts)

    def rows(self, turns: slice) -> Rows:
        shapes = self._shapes[turns]
        edges = [0, *(np.flatnonzero(shapes[1:] != shapes[:-1]) + 1).tolist(), len(shapes)]
        return rows_of(
            len(shapes),
            (np.arange(*ends) for ends in pairwise(edges)),
            lambda step, places: self._together(step, places + turns.start),
            lambda places: [record for record, _ in self.turns(places + turns.start)],
        )

    def ids(self, places: Indices) -> list[TurnId]:
        ids, at = self._ids[places], self._own.turn_ids.at
        return [(trace, span, 0) for trace, span in zip(at(ids), at(ids + 1), strict=True)]

    def turns(self, places: Indices) -> list[Turn]:
        turns: list[Turn] = []
        for start in range(0, len(places), _TURNS_AT_ONCE):
            some = places[start : start + _TURNS_AT_ONCE]
            spans = self._spans_of(some)
            for (trace, turn, _), size in zip(self.ids(some), self._sizes[some], strict=True):
                own = (outline.span(trace, turn, values) for outline, values in islice(spans, size))
                facts = _facts_of(own)
                turns.append((build_record(facts), facts))
        return turns

    def _spans_of(self, turns: Indices) -> Iterator[tuple[Any, list[Any]]]:
        """The outline and the values of each span of these turns."""
        spans = _ranges(self._starts[turns], self._sizes[turns])
        numbers = self._layout_of[spans]
        widths, has_text = self._widths_and_text
        cells = self._cells[_ranges(self._first_cell[spans].astype(np.intp), widths[numbers])]
        is_text = np.frombuffer(b"".join([has_text[n] for n in numbers.tolist()]), np.bool_)
        texts = iter(self._own.texts.at(cells[is_text]))
        both = zip(cells.tolist(), cells.view(np.float64).tolist(), strict=True)
        for number in numbers.tolist():
            outline, template = self._layouts[number]
            values = list(template)
            for (place, slot), (whole, real) in zip(self._slots[number], both, strict=False):
                if slot is _INT:
                    values[place] = whole
                elif slot is _TEXT:
                    values[place] = next(texts)
                else:
                    values[place] = real if slot is _FLOAT else f"{whole % 2**64:016x}"
            yield outline, values

    def _together(self, step: Step, turns: Indices) -> Record:
        texts, ids = self._pools
        trace, turn = (Texts(step, self._ids[turns] + which, ids) for which in (0, 1))
        starts, spans = self._starts[turns], []
        for place in range(self._sizes[turns[0]]):
            number = self._layout_of[starts[0] + place]
            outline, template = self._layouts[number]
            firsts = self._first_cell[starts + place].astype(np.intp)
            cells = (self._cells[firsts + n] for n in range(len(self._slots[number])))
            spans.append(outline.span(trace, turn, filled_together(template, cells, step, texts)))
        return build_record(_facts_of(spans))

    @cached_property
    def _pools(self) -> list[TextPool]:
        return [TextPool(len(each), each.at) for each in (self._own.texts, self._own.turn_ids)]

    @cached_property
    def _slots(self) -> list[list[tuple[int, Slot]]]:
        return [
            [(place, each) for place, each in enumerate(template) if type(each) is Slot]
            for _, template in self._layouts
        ]

    @cached_property
    def _widths_and_text(self) -> tuple[Indices, list[bytes]]:
        has_text = [bytes(slot is _TEXT for _, slot in slots) for slots in self._slots]
        return np.array(list(map(len, has_text))), has_text


_INT, _FLOAT, _TEXT = Slot.INT, Slot.FLOAT, Slot.TEXT  # an enum's members are slow to look up


def _facts_of(spans: Iterable[Span]) -> TurnFacts:
    group = None
    for span in spans:
        group = group or native.NativeDialect().new_group(span)
        group.add(span)
    assert group
    return group.turns()[0]


def _ranks(layouts: list[Layout]) -> NDArray[np.uint32]:
    """Each layout's place in its turn: the turn's own span first, and then by index."""
    indexes = []
    for outline, template in layouts:
        span = outline.span("", "", template)
        index = -1 if outline.is_turn else as_count(span.attributes[names.INDEX])
        indexes.append(2**63 if index is None else index)
    ranks = {index: rank for rank, index in enumerate(sorted(set(indexes)))}
    return np.array([ranks[index] for index in indexes], np.uint32)


def _each_span_once(turns: NDArray[np.uint32], ranks: NDArray[np.uint32]) -> NDArray[np.uint32]:
    """The places of the spans, turn by turn. Of a span that is repeated, the first counts."""
    keys = turns.astype(np.uint64)
    keys <<= np.uint64(32)
    keys |= ranks
    order = np.argsort(keys, kind="stable").astype(np.uint32)
    keys = keys[order]
    return order.compress(np.concatenate([[True], keys[1:] != keys[:-1]]))


def _ranges(starts: Indices, sizes: Indices) -> Indices:
    """Each range's numbers, end to end."""
    ends = np.cumsum(sizes)
    numbers: Indices = np.repeat(starts - (ends - sizes), sizes) + np.arange(ends[-1])
    return numbers
