"""Gathers a framework's spans into calls. A turn is not one span there, so a call is read whole."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from operator import attrgetter
from typing import Any

from msgspec import Struct

from otelvoice._assembly.readings import Keys, Reading, values_of
from otelvoice._assembly.values import as_string, failure_of
from otelvoice._model import names
from otelvoice._model.span import Span
from otelvoice._model.turn import TurnFacts, Work

# Live, a call that has more facts than this keeps only those of its latest turns.
MOST_FACTS = 3_000
_TURNS_KEPT = 20
_START, _START_ORDER = attrgetter("start"), attrgetter("start", "end", "id")


class Fact(Struct, array_like=True, gc=False):
    """The little that is kept of one span."""

    id: str
    parent: str | None
    name: str
    start: int
    end: int
    failed: bool
    values: dict[str, Any]
    failure: str | None = None

    @classmethod
    def of(cls, span: Span, values: dict[str, Any]) -> "Fact":
        ids, failure = (span.span_id, span.parent_id), failure_of(span) if span.failed else None
        return cls(*ids, span.name, span.start, span.end, span.failed, values, failure)

    def as_work(self, kind: str, first_output: int | None = None) -> Work:
        """Another program's span may end long after its first output, or with none."""
        work = Work(0, kind, self.start, self.end, "error" if self.failed else "ok", first_output)
        work.streamed, work.span_id, work.failure = True, self.id, self.failure
        work.name = as_string(self.values.get("tool") or self._model)
        return work

    def model_label(self, kind: str) -> dict[str, Any]:
        return {f"{kind}_model": self._model} if self._model else {}

    @property
    def _model(self) -> Any:
        model = self.values.get("model")
        return None if model == "unknown" else model


class Call:
    """Its lists are in order of start, and are not to be changed."""

    def __init__(
        self, trace_id: str, root_id: str | None, root: Fact | None, facts: list[Fact]
    ) -> None:
        self.trace_id, self.root_id, self.facts = trace_id, root_id, facts
        self.root = root  # its span comes only when the call is over
        self.ended = root.end if root else None
        self._named: dict[tuple[str, ...], list[Fact]] = {}
        self._children: dict[str | None, list[Fact]] = defaultdict(list)
        self._by_name: dict[str, list[Fact]] = defaultdict(list)
        self._first_values: dict[str, Any] = {}
        for fact in facts:
            self._children[fact.parent].append(fact)
            self._by_name[fact.name].append(fact)
        for fact in reversed(facts):
            self._first_values |= fact.values

    def named(self, *span_names: str) -> list[Fact]:
        if len(span_names) == 1:
            return self._by_name[span_names[0]]
        if span_names not in self._named:
            wanted = frozenset(span_names)
            self._named[span_names] = [fact for fact in self.facts if fact.name in wanted]
        return self._named[span_names]

    def children(self, parent_id: str | None, *span_names: str) -> list[Fact]:
        return [fact for fact in self.under(parent_id) if fact.name in span_names]

    def under(self, parent_id: str | None) -> Sequence[Fact]:
        return self._children.get(parent_id, ())

    def first_value(self, key: str) -> Any:
        return self._first_values.get(key)


@dataclass(frozen=True)
class CallDialect:
    """A dialect, made of three functions."""

    name: str
    root_span: str
    root_children: tuple[str, ...]  # their parent is the root, even before its span has come
    owns: Callable[[Span], bool]
    readings: Callable[[str, Keys], Iterable[Reading | None]]  # for spans of this name
    turns_of: Callable[[Call], list[TurnFacts]]

    def group_key(self, span: Span) -> Hashable | None:
        return (self.name, span.trace_id) if self.owns(span) else None

    def new_group(self, span: Span) -> "_Trace":
        return _Trace(self, span.trace_id, span.resource.get(names.SERVICE))

    def readings_of(self, span: Span) -> Sequence[Reading]:
        events = frozenset([event.name for event in span.events]) if span.events else ()
        return _readings(self.readings, span.name, events, *span.attributes)

    def fact_of(self, span: Span) -> Fact:
        return Fact.of(span, values_of(span, self.readings_of(span)))

    def turns_in(self, trace_id: str, service: Any, facts: Sequence[Fact]) -> list[TurnFacts]:
        return _Trace(self, trace_id, service, facts).turns()


@lru_cache(1_024)
def _readings(
    readings: Callable[[str, Keys], Iterable[Reading | None]],
    name: str,
    events: Collection[str],
    *keys: str,
) -> Sequence[Reading]:
    return list(filter(None, readings(name, Keys(keys, events))))


class _Trace:
    def __init__(
        self, dialect: CallDialect, trace_id: str, service: Any, facts: Sequence[Fact] = ()
    ) -> None:
        self._dialect = dialect
        self._trace_id = trace_id
        self._labels = ({"service": service} if service else {}) | {"framework": dialect.name}
        self._facts = {fact.id: fact for fact in facts}
        self._since = 0  # earlier turns have lost some of their facts

    def add(self, span: Span) -> None:
        self._facts[span.span_id] = self._dialect.fact_of(span)

    def turns(self) -> list[TurnFacts]:
        turns = []
        for call in self._calls():
            ids = map(call.first_value, ("conversation", "phone_call", "room"))
            conversation = as_string(next(filter(None, ids), call.root_id))
            labels = self._labels | (call.root.values.get("labels", {}) if call.root else {})
            for turn in self._dialect.turns_of(call):
                turn.conversation, turn.labels = conversation, labels | turn.labels
                turns.append(turn)
        return sorted([t for t in turns if t.start >= self._since], key=_START)

    def drop_old_facts(self) -> None:
        if len(self._facts) > MOST_FACTS:
            # Not inside a span that holds several exchanges: their positions would change.
            starts = [turn.start for turn in self.turns() if turn.position == 0][-_TURNS_KEPT:]
            newest = sorted(fact.end for fact in self._facts.values())[-MOST_FACTS]
            self._since = next((start for start in starts if start >= newest), newest)
            self._facts = {id: fact for id, fact in self._facts.items() if fact.end >= self._since}

    def _calls(self) -> list[Call]:
        """One trace holds several calls if the app started them under one span."""
        facts = sorted(self._facts.values(), key=_START_ORDER)
        root_span, root_children = self._dialect.root_span, self._dialect.root_children
        roots = {fact.parent for fact in facts if fact.name in root_children}
        roots |= {fact.id for fact in facts if fact.name == root_span}
        members: dict[str | None, list[Fact]] = defaultdict(list)
        if len(roots) > 1:
            root_of = ancestors_among(roots, {fact.id: fact.parent for fact in facts})
            for fact in facts:
                members[root_of[fact.id]].append(fact)
        else:
            members[next(iter(roots), None)] = facts
        return [
            Call(self._trace_id, root, self._facts.get(root or ""), own)
            for root, own in members.items()
        ]


def ancestors_among(
    wanted: Iterable[str | None], parents: Mapping[str, str | None]
) -> dict[str | None, str | None]:
    """For each span, itself or its nearest ancestor that is wanted. Linear, and safe in a loop."""
    found: dict[str | None, str | None] = {id: id for id in wanted} | {None: None}
    for start in parents:
        chain = []
        id: str | None = start
        while id is not None and id not in found:
            found[id] = None
            chain.append(id)
            id = parents.get(id)
        found.update(dict.fromkeys(chain, found[id]))
    return found


def labels_of(span: Span, not_starting: tuple[str, ...]) -> dict[str, Any]:
    return {key: v for key, v in span.attributes.items() if not key.startswith(not_starting)}
