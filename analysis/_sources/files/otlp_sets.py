"""OTLP's spans as `SpanSet`s. Its JSON and its protobuf are decoded to objects of one form."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from operator import not_
from typing import Any, NamedTuple

from otelvoice._model.span import Event, Span
from otelvoice.analysis._sources.span_sets import SpanSet, places_by


class OtlpSpans(NamedTuple):
    """Each list has an item for each span."""

    fields: Mapping[str, list[Any]]  # those of `Span`, but for the next two
    pairs: list[Any]
    events: list[Any]
    values: Callable[[Sequence[Any]], list[Any]]  # of some pairs

    def sets(self) -> list[SpanSet]:
        fields, sizes = self.fields, (map(len, self.pairs), map(len, self.events))
        ids = map(not_, fields["span_id"]), map(not_, fields["parent_id"])
        kinds = zip(fields["name"], fields["failed"], *ids, *sizes, strict=True)
        alike = places_by(kinds, range(len(self.pairs)))
        return [each for places in alike for each in self._sets_among(places)]

    def _sets_among(self, places: list[int]) -> Iterator[SpanSet]:
        """Spans of one name and size mostly have the same keys, which is quick to check."""
        pairs, events = _joined(self.pairs, places), _joined(self.events, places)
        keys, names = [pair.key for pair in pairs], [event.name for event in events]
        count, width, length = len(places), len(keys) // len(places), len(names) // len(places)
        if keys == keys[:width] * count and names == names[:length] * count:
            yield _Set(self, places, keys[:width], pairs, events)
            return
        exact = (
            (*keys[n * width : (n + 1) * width], *names[n * length : (n + 1) * length])
            for n in range(count)
        )
        for some in places_by(exact, places):
            yield from self._sets_among(some)


def _joined(lists: list[Any], places: list[int]) -> list[Any]:
    joined: list[Any] = []
    for place in places if lists[places[0]] else ():
        joined += lists[place]
    return joined


class _Set:
    def __init__(
        self, of: OtlpSpans, places: list[int], keys: list[str], pairs: list[Any], events: list[Any]
    ) -> None:
        self._fields, self.places, self._values = of.fields, places, of.values
        self._pairs, self._events = pairs, events
        self._place_of, self._width = {key: place for place, key in enumerate(keys)}, len(keys)
        self._length = len(events) // len(places)
        self.example = Span(
            attributes=self._attributes(pairs[: self._width]),
            events=[
                Event(event.name, event.time_unix_nano, self._attributes(event.attributes))
                for event in events[: self._length]
            ],
            **{name: column[places[0]] for name, column in of.fields.items()},
        )

    def field(self, name: str) -> list[Any]:
        column = self._fields[name]
        return [column[place] for place in self.places]

    def attribute(self, key: str) -> list[Any]:
        return self._values(self._pairs[self._place_of[key] :: self._width])

    def event(self, number: int) -> tuple[list[int], list[Any]]:
        events, none = self._events[number :: self._length], dict[str, Any]()
        details = [self._attributes(e.attributes) if e.attributes else none for e in events]
        return [event.time_unix_nano for event in events], details

    def _attributes(self, pairs: Sequence[Any] | None) -> dict[str, Any]:
        return dict(zip([pair.key for pair in pairs or ()], self._values(pairs or ()), strict=True))
