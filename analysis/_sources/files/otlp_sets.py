"""OTLP's spans as `SpanSet`s. Each attribute stays encoded until its column is asked for."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from operator import attrgetter
from typing import Any, NamedTuple

from otelvoice._model.span import Event, Span
from otelvoice.analysis._sources.span_sets import SpanSet, places_by

FAILED = (2, "STATUS_CODE_ERROR")
_NAMES = {
    "trace_id": "trace_id",
    "span_id": "span_id",
    "parent_id": "parent_span_id",
    "name": "name",
    "start": "start_time_unix_nano",
    "end": "end_time_unix_nano",
    "status_message": "status.message",
}


class Encoding(NamedTuple):
    """JSON or protobuf, whose messages are objects of one form. Each may raise `ValueError`."""

    attributes: Callable[[Sequence[Any]], dict[str, Any]]  # of some encoded pairs
    values: Callable[[Sequence[Any]], list[Any]]
    keys: Callable[[Sequence[Any]], list[str]]
    have_one_key: Callable[[Sequence[Any]], bool]  # a quick test, which may miss
    resource: Callable[[bytes], Mapping[str, Any]]
    ids: Callable[[list[Any]], list[str]]


def sets_in(resource_spans: Iterable[Any], encoding: Encoding) -> list[SpanSet]:
    spans, resources = list[Any](), list[Any]()
    for group in resource_spans:
        for scope in group.scope_spans:
            spans += scope.spans[:]  # in protobuf, a slice is far quicker than to iterate
        resources += [encoding.resource(bytes(group.resource))] * (len(spans) - len(resources))
    kinds: dict[Hashable, list[int]] = defaultdict(list)
    for place, span in enumerate(spans):
        kinds[
            span.name,
            len(span.attributes),
            len(span.events),
            span.status.code,
            not span.span_id,
            not span.parent_span_id,
        ].append(place)
    batch = _Batch(spans, resources, encoding)
    return [each for places in kinds.values() for each in batch.sets_among(places)]


class _Batch(NamedTuple):
    spans: list[Any]
    resources: list[Any]
    encoding: Encoding

    def sets_among(self, places: list[int]) -> Iterator["_Set"]:
        """Spans of one name and size mostly have the same keys."""
        found = _Set(self, places)
        if differences := found.differences():
            for some in places_by(zip(*differences, strict=True), places):
                yield _Set(self, some)
        else:
            yield found


class _Set:
    def __init__(self, batch: _Batch, places: list[int]) -> None:
        self.places, self._resources, self._encoding = places, batch.resources, batch.encoding
        spans = self._spans = [batch.spans[place] for place in places]
        self._pairs = _columns(spans, "attributes")
        self._events = _columns(spans, "events")

    def differences(self) -> list[list[str]]:
        """Each column of keys, or of events' names, that is not the same all the way down."""
        encoding = self._encoding
        keys = [encoding.keys(pairs) for pairs in self._pairs if not encoding.have_one_key(pairs)]
        keys += ([event.name for event in events] for events in self._events)
        return [column for column in keys if not _is_constant(column)]

    @cached_property
    def example(self) -> Span:
        first, attributes = self._spans[:1], self._encoding.attributes
        return Span(
            **{name: self._field(name, first)[0] for name in (*_NAMES, "failed")},
            attributes=attributes(first[0].attributes[:]),
            events=[
                Event(e.name, e.time_unix_nano, attributes(e.attributes[:]))
                for e in first[0].events
            ],
            resource=self._resources[self.places[0]],
        )

    def field(self, name: str) -> list[Any]:
        if name == "resource":
            return [self._resources[place] for place in self.places]
        return self._field(name, self._spans)

    def _field(self, name: str, spans: list[Any]) -> list[Any]:
        failed = spans[0].status.code in FAILED
        if name == "failed":
            return [failed] * len(spans)
        if name == "status_message" and not failed:
            return [""] * len(spans)
        if name == "parent_id" and not spans[0].parent_span_id:
            return [None] * len(spans)
        column = list(map(attrgetter(_NAMES[name]), spans))
        return self._encoding.ids(column) if name.endswith("_id") else column

    def attribute(self, key: str) -> list[Any]:
        pairs = self._pairs_of[key]
        if _is_constant(pairs):
            return [self.example.attributes[key]] * len(pairs)
        return self._encoding.values(pairs)

    @cached_property
    def _pairs_of(self) -> dict[str, list[Any]]:
        keys: Iterable[str] = self.example.attributes
        if len(self.example.attributes) < len(self._pairs):  # a key comes twice: the last counts
            keys = (key for pairs in self._pairs for key in self._encoding.attributes(pairs[:1]))
        return dict(zip(keys, self._pairs, strict=True))

    def event(self, number: int) -> tuple[list[int], list[Any]]:
        events, attributes, none = self._events[number], self._encoding.attributes, dict[str, Any]()
        details = [attributes(e.attributes[:]) if e.attributes else none for e in events]
        return [event.time_unix_nano for event in events], details


def _columns(spans: list[Any], field: str) -> list[list[Any]]:
    """The first item of each span's list, then the second, and so on."""
    width, joined = len(getattr(spans[0], field)), list[Any]()
    for items in map(attrgetter(field), spans) if width else ():
        joined += items[:]
    return [joined[place::width] for place in range(width)]


def _is_constant(column: list[Any]) -> bool:
    return bool(column[0] == column[-1]) and column.count(column[0]) == len(column)
