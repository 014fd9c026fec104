"""Takes from a batch of spans what their dialects read, so that the spans can be let go."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import repeat
from typing import Any, NamedTuple

from otelvoice._assembly.calls import CallDialect, Fact
from otelvoice._assembly.dialect import TraceDialect
from otelvoice._assembly.mapped import MappedDialect
from otelvoice._assembly.native import NativeDialect
from otelvoice._assembly.readings import EVENTS, RESOURCE, Reading
from otelvoice._frameworks import dialects
from otelvoice._model import names
from otelvoice._model.span import Event, Span
from otelvoice.analysis._sources.map_check import MapCheck
from otelvoice.analysis._sources.span_sets import SpanSet
from otelvoice.analysis._sources.spans.own import OwnBatch, as_batch
from otelvoice.analysis._sources.spans.traces import BinnedBatch, TraceFacts, TraceKey, binned


class Gathered(NamedTuple):
    """Small enough to send from one process to another."""

    own: OwnBatch | None
    facts: BinnedBatch
    replaced: set[TraceKey]  # a framework's traces of calls that were also traced live
    span_names: Counter[str]
    map_check: MapCheck | None


def gather(sets: Sequence[SpanSet], mapped: MappedDialect | None) -> Gathered:
    count = sum(len(spans.places) for spans in sets)
    own, replaced, span_names = [], set[TraceKey](), Counter[str]()
    facts: list[Any] = [None] * count
    map_check = MapCheck(mapped) if mapped else None
    for spans in sets:
        example = spans.example
        span_names[example.name] += len(spans.places)
        if map_check:
            for span in _spans_in(spans):
                map_check.see(span)
        if NativeDialect().group_key(example) is not None:
            own.append(spans)
        elif dialect := next((d for d in dialects(mapped) if d.group_key(example)), None):
            for place, fact in zip(spans.places, _facts_in(spans, dialect), strict=True):
                facts[place] = fact
        else:
            continue
        if names.REPLACES in example.attributes:
            pairs = zip(spans.attribute(names.REPLACES), spans.field("trace_id"), strict=True)
            replaced |= {(str(framework), trace_id) for framework, trace_id in pairs if framework}
    traces: TraceFacts = {}
    for key, resource, fact in filter(None, facts):
        if key not in traces:
            traces[key] = resource.get(names.SERVICE), []
        traces[key][1].append(fact)
    batch = as_batch(own) if own else None
    return Gathered(batch, binned(traces), replaced, span_names, map_check)


def _facts_in(spans: SpanSet, dialect: TraceDialect) -> Iterator[tuple[TraceKey, Any, Fact]]:
    keys = zip(repeat(dialect.name), spans.field("trace_id"))
    if isinstance(dialect, CallDialect) and not spans.example.failed:
        fields = map(spans.field, ("span_id", "parent_id", "name", "start", "end", "failed"))
        facts = map(Fact, *fields, _values_in(spans, dialect.readings_of(spans.example)))
    else:
        facts = map(dialect.fact_of, _spans_in(spans))
    return zip(keys, spans.field("resource"), facts, strict=True)


def _values_in(spans: SpanSet, readings: Sequence[Reading]) -> list[dict[str, Any]]:
    """What `readings.values_of` gives for each span."""
    found: list[dict[str, Any]] = [{} for _ in spans.places]
    for name, keys, make in readings:
        given = [_column(spans, key) for key in keys]
        for values, value in zip(found, map(make, *given) if make else given[0], strict=False):
            if value:
                if name:
                    values[name] = value
                else:
                    values |= value
    return found


def _column(spans: SpanSet, key: str) -> Iterable[Any]:
    if key != EVENTS:
        return spans.field("resource") if key == RESOURCE else spans.attribute(key)
    named = enumerate(spans.example.events)
    events = [map(Event, repeat(event.name), *spans.event(number)) for number, event in named]
    return zip(*events, strict=True) if events else repeat(())


def _spans_in(spans: SpanSet) -> Iterator[Span]:
    keys = list(spans.example.attributes)
    rows = zip(*map(spans.attribute, keys), strict=True) if keys else repeat(())
    attributes = map(dict, map(zip, repeat(keys), rows))
    columns = {"attributes": attributes, "events": _column(spans, EVENTS)}
    return map(Span, *(columns.get(name) or spans.field(name) for name in Span.__struct_fields__))
