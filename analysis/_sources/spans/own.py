"""otelvoice's own spans as arrays of numbers, with no Python object for a span or a turn."""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from otelvoice._assembly import native
from otelvoice._model import names
from otelvoice._model.span import Event, Span
from otelvoice.analysis._sources.span_sets import SpanSet
from otelvoice.analysis._turns.cells import Cells, Role, Template, TextNumbers, alike_rows
from otelvoice.analysis._turns.table import Indices

_TEXTS_REMEMBERED = 20_000  # a label that recurs within so many texts is stored once
_FIRST_ATTRIBUTE = 5  # its place in a template, after the fields that `Outline.span` names


class Outline(NamedTuple):
    """What spans have in common that differ only in their values."""

    name: str
    is_turn: bool
    keys: tuple[str, ...]
    events: tuple[str, ...]
    failed: bool

    def span(self, trace_id: Any, turn_id: Any, values: Sequence[Any]) -> Span:
        """`values` is a template with its slots filled."""
        span_id, start, end, service, message = values[:_FIRST_ATTRIBUTE]
        attributes = dict(zip(self.keys, values[_FIRST_ATTRIBUTE:], strict=False))
        events: Sequence[Event] = ()
        if self.events:
            rest = values[_FIRST_ATTRIBUTE + len(self.keys) :]
            events = list(map(Event, self.events, rest[::2], rest[1::2]))
        span_id, parent_id = (turn_id, None) if self.is_turn else (span_id, turn_id)
        resource = {names.SERVICE: service}
        return Span(
            trace_id, span_id, parent_id, self.name, start, end, attributes, events, resource,
            self.failed, message,
        )  # fmt: skip


class Layout(NamedTuple):
    outline: Outline
    template: Template


class OwnBatch(NamedTuple):
    """Some spans, in the order in which they came. Turns, layouts and texts count from 0."""

    turn_keys: NDArray[np.int64]
    turn_ids: list[str]  # for each turn, its trace's and then its span's
    layouts: list[Layout]
    texts: list[str]
    spans: NDArray[np.uint32]  # for each: its turn, its layout, and the place of its first cell
    cells: Cells
    text_cells: Indices


def _columns_of(spans: SpanSet) -> tuple[Outline, list[list[Any]], list[Role]]:
    """Those that the dialect reads."""
    example, is_turn = spans.example, native.is_turn(spans.example)
    keys = tuple(key for key in example.attributes if native.reads(example, key))
    events = {n: event.name for n, event in enumerate(example.events) if native.reads_event(event)}
    columns = [
        [None] * len(spans.places) if is_turn else spans.field("span_id"),
        spans.field("start"),
        spans.field("end"),
        [resource.get(names.SERVICE) for resource in spans.field("resource")],
        spans.field("status_message"),
        *map(spans.attribute, keys),
        *(column for number in events for column in spans.event(number)),
    ]
    roles = [Role.SPAN_ID, Role.CARRIED, Role.CARRIED, Role.BRANCHED_ON, Role.BRANCHED_ON]
    roles += (Role.CARRIED if native.carries(key) else Role.BRANCHED_ON for key in keys)
    roles += [Role.CARRIED, Role.BRANCHED_ON] * len(events)
    outline = Outline(example.name, is_turn, keys, tuple(events.values()), example.failed)
    return outline, columns, roles


def as_batch(sets: Iterable[SpanSet]) -> OwnBatch:
    texts, layouts, traces, turns = TextNumbers(), list[Layout](), list[str](), list[str]()
    spans, cells, text_cells, places, used = [], [], [np.arange(0)], list[int](), 0
    for some in sets:
        outline, columns, roles = _columns_of(some)
        places += some.places
        traces += some.field("trace_id")
        turns += some.field("span_id" if outline.is_turn else "parent_id")
        spans.append(np.empty((len(some.places), 3), np.uint32))
        for rows, template, table, text_columns in alike_rows(columns, roles, texts):
            firsts = used + np.arange(len(rows)) * table.shape[1]
            spans[-1][rows, 1], spans[-1][rows, 2] = len(layouts), firsts
            layouts.append(Layout(outline, template))
            cells.append(table.ravel())
            text_cells += (firsts + column for column in text_columns)
            used += table.size
    every = np.concatenate(spans)
    # Forked processes hash alike.
    keys = np.fromiter(map(hash, zip(traces, turns, strict=True)), np.int64, len(places))
    keys, firsts, every[:, 0] = np.unique(keys, return_index=True, return_inverse=True)
    return OwnBatch(
        keys,
        [each for first in firsts.tolist() for each in (traces[first], turns[first])],
        layouts,
        list(texts),
        every[np.argsort(np.fromiter(places, np.intp), kind="stable")],
        np.concatenate(cells),
        np.concatenate(text_cells),
    )


class PackedTexts:
    def __init__(self) -> None:
        self._content, self._ends = bytearray(), array("q", [0])

    def __len__(self) -> int:
        return len(self._ends) - 1

    def extend(self, texts: list[str]) -> None:
        joined = "".join(texts)
        sizes = map(len, texts if joined.isascii() else map(_encoded, texts))
        self._ends.extend(accumulate(sizes, initial=self._ends.pop()))
        self._content += _encoded(joined)

    def at(self, numbers: Indices) -> list[str]:
        ends, content = np.frombuffer(self._ends, np.int64), self._content
        places = zip(ends[numbers].tolist(), ends[numbers + 1].tolist(), strict=True)
        return [content[start:end].decode(errors="surrogatepass") for start, end in places]


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


@dataclass
class OwnSpans:
    """Every batch, end to end. A turn is listed once for each batch that has spans of it."""

    layouts: list[Layout] = field(default_factory=list)
    texts: PackedTexts = field(default_factory=PackedTexts)
    turn_ids: PackedTexts = field(default_factory=PackedTexts)
    # These grow in place, where arrays would be copied.
    turn_keys: bytearray = field(default_factory=bytearray)
    spans: bytearray = field(default_factory=bytearray)
    cells: bytearray = field(default_factory=bytearray)
    _layout_numbers: dict[str, int] = field(default_factory=dict)
    _recent_texts: dict[str, int] = field(default_factory=dict)

    def add(self, batch: OwnBatch) -> None:
        spans, cells = batch.spans, batch.cells
        cells[batch.text_cells] = self._text_numbers(batch.texts)[cells[batch.text_cells]]
        spans[:, 0] += len(self.turn_keys) // 8
        spans[:, 1] = np.fromiter(self._numbered(batch.layouts), np.uint32)[spans[:, 1]]
        spans[:, 2] += len(self.cells) // 8
        self.turn_ids.extend(batch.turn_ids)
        self.turn_keys += batch.turn_keys.tobytes()
        self.spans += spans.tobytes()
        self.cells += cells.tobytes()

    def _numbered(self, layouts: list[Layout]) -> Iterator[int]:
        for layout in layouts:
            number = self._layout_numbers.setdefault(repr(layout), len(self.layouts))
            if number == len(self.layouts):
                self.layouts.append(layout)
            yield number

    def _text_numbers(self, texts: list[str]) -> Cells:
        if len(recent := self._recent_texts) > _TEXTS_REMEMBERED:
            recent.clear()
        new = [text for text in texts if text not in recent]
        recent.update(zip(new, range(len(self.texts), 2**63), strict=False))
        self.texts.extend(new)
        return np.array([recent[text] for text in texts], np.int64)
