"""Gathers a framework's spans into calls. A turn is not one span there, so a call is read whole."""

import pickle
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from msgspec import Struct

from otelvoice._assembly.dialect import Unpack
from otelvoice._assembly.values import as_string, failure_of
from otelvoice._model import names
from otelvoice._model.span import Span
from otelvoice._model.turn import TurnFacts, Work

# Live, a call that has more facts than this keeps only those of its latest turns.
MOST_FACTS = 3_000
_TURNS_KEPT = 20


class Fact(Struct, gc=False):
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


@dataclass
class Call:
    trace_id: str
    root_id: str | None
    root: Fact | None  # its span comes only when the call is over
    facts: list[Fact]  # in order of start
    _children: dict[str | None, list[Fact]] = field(default_factory=lambda: defaultdict(list))

    def __post_init__(self) -> None:
        for fact in self.facts:
            self._children[fact.parent].append(fact)

    @property
    def ended(self) -> int | None:
        return self.root.end if self.root else None

    def named(self, *span_names: str) -> list[Fact]:
        return [fact for fact in self.facts if fact.name in span_names]

    def children(self, parent_id: str | None, *span_names: str) -> list[Fact]:
        return [fact for fact in self._children.get(parent_id, ()) if fact.name in span_names]

    def first_value(self, key: str) -> Any:
        return next((fact.values[key] for fact in self.facts if key in fact.values), None)


@dataclass(frozen=True)
class CallDialect:
    """A dialect, made of three functions."""

    name: str
    root_span: str
    root_children: tuple[str, ...]  # their parent is the root, even before its span has come
    owns: Callable[[Span], bool]
    extract: Callable[[Span], dict[str, Any]]
    turns_of: Callable[[Call], list[TurnFacts]]

    def group_key(self, span: Span) -> Hashable | None:
        return (self.name, span.trace_id) if self.owns(span) else None

    def new_group(self, span: Span) -> "_Trace":
        return _Trace(self, span.trace_id, span.resource.get(names.SERVICE))


class _Trace:
    def __init__(self, dialect: CallDialect, trace_id: str, service: Any) -> None:
        self._dialect = dialect
        self._trace_id = trace_id
        self._labels = ({"service": service} if service else {}) | {"framework": dialect.name}
        self._facts: dict[str, Fact] = {}
        self._since = 0  # earlier turns have lost some of their facts

    def add(self, span: Span) -> None:
        values = {key: value for key, value in self._dialect.extract(span).items() if value}
        self._facts[span.span_id] = Fact.of(span, values)

    def turns(self) -> list[TurnFacts]:
        turns = []
        for call in self._calls():
            ids = map(call.first_value, ("conversation", "phone_call", "room"))
            conversation = as_string(next(filter(None, ids), call.root_id))
            labels = self._labels | (call.root.values.get("labels", {}) if call.root else {})
            for turn in self._dialect.turns_of(call):
                turn.conversation, turn.labels = conversation, labels | turn.labels
                turns.append(turn)
        return sorted((t for t in turns if t.start >= self._since), key=lambda turn: turn.start)

    def drop_old_facts(self) -> None:
        if len(self._facts) > MOST_FACTS:
            # Not inside a span that holds several exchanges: their positions would change.
            starts = [turn.start for turn in self.turns() if turn.position == 0][-_TURNS_KEPT:]
            newest = sorted(fact.end for fact in self._facts.values())[-MOST_FACTS]
            self._since = next((start for start in starts if start >= newest), newest)
            self._facts = {id: fact for id, fact in self._facts.items() if fact.end >= self._since}

    def packed(self) -> tuple[Unpack, bytes]:
        return pickle.loads, pickle.dumps(self)

    def _calls(self) -> list[Call]:
        """One trace holds several calls if the app started them under one span."""
        facts = sorted(self._facts.values(), key=lambda fact: (fact.start, fact.end, fact.id))
        roots = {fact.parent for fact in facts if fact.name in self._dialect.root_children}
        roots |= {fact.id for fact in facts if fact.name == self._dialect.root_span}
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
