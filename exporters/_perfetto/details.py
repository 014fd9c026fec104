"""Other libraries' and services' spans, kept until it is known which turn they belong under."""

from collections import OrderedDict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from otelvoice._model.span import Span


class Detail(NamedTuple):
    name: str
    start: int
    end: int


class Details:
    def __init__(self, limit: int | None = None) -> None:
        self._by_parent: OrderedDict[tuple[str | None, str | None], dict[str, Detail]]
        self._by_parent = OrderedDict()
        self._count = 0
        self._limit = limit

    def add(self, span: Span) -> None:
        if span.parent_id is None:
            return
        siblings = self._by_parent.setdefault((span.trace_id, span.parent_id), {})
        self._count += span.span_id not in siblings
        siblings[span.span_id] = Detail(span.name, span.start, span.end)
        while self._limit is not None and self._count > self._limit:
            self._count -= len(self._by_parent.popitem(last=False)[1])

    def under(self, trace_id: str | None, parents: Iterable[str | None]) -> Iterator[Detail]:
        unvisited = [parent for parent in parents if parent]
        seen = set(unvisited)
        while unvisited:
            for span_id, detail in self._by_parent.get((trace_id, unvisited.pop()), {}).items():
                if span_id not in seen:
                    seen.add(span_id)
                    unvisited.append(span_id)
                    yield detail
