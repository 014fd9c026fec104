"""Spans that differ only in their values, read a column at a time and only where that is needed."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, Protocol

from otelvoice._model.span import Span


class SpanSet(Protocol):
    """Its spans have the same name, keys and names of events. All or none have failed, have an
    id, and have a parent."""

    places: list[int]  # of its spans, among all those of its batch

    @property
    def example(self) -> Span: ...

    def field(self, name: str) -> list[Any]:
        """One of `Span`'s, other than its attributes and events."""

    def attribute(self, key: str) -> list[Any]: ...

    def event(self, number: int) -> tuple[list[int], list[Any]]:
        """Its time and its attributes."""


def places_by(keys: Iterable[Hashable], places: Iterable[int]) -> Iterable[list[int]]:
    found: dict[Hashable, list[int]] = defaultdict(list)
    for key, place in zip(keys, places, strict=True):
        found[key].append(place)
    return found.values()


def sets_of(spans: Sequence[Span]) -> list[SpanSet]:
    kinds = (
        (span.name, span.failed, not span.span_id, not span.parent_id, *span.attributes)
        + ((None, *(event.name for event in span.events)) if span.events else ())
        for span in spans
    )
    return [_Spans(spans, places) for places in places_by(kinds, range(len(spans)))]


class _Spans:
    def __init__(self, spans: Sequence[Span], places: list[int]) -> None:
        self._spans = [spans[place] for place in places]
        self.example, self.places = self._spans[0], places

    def field(self, name: str) -> list[Any]:
        return [getattr(span, name) for span in self._spans]

    def attribute(self, key: str) -> list[Any]:
        return [span.attributes[key] for span in self._spans]

    def event(self, number: int) -> tuple[list[int], list[Any]]:
        events = [span.events[number] for span in self._spans]
        return [event.time for event in events], [event.attributes for event in events]
