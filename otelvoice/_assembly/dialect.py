"""What a framework must supply for its spans to be understood."""

from collections.abc import Hashable, Sequence
from typing import Any, Protocol

from otelvoice._assembly.calls import Fact
from otelvoice._model.span import Span
from otelvoice._model.turn import TurnFacts


class Group(Protocol):
    """The facts taken from spans that must be read together. It does not keep the spans."""

    def add(self, span: Span) -> None:
        """Neither order nor repetition may change the result."""

    def turns(self) -> list[TurnFacts]: ...

    def drop_old_facts(self) -> None:
        """Live, once its turns are written: let old facts go if there are very many."""


class Dialect(Protocol):
    @property
    def name(self) -> str: ...

    def group_key(self, span: Span) -> Hashable | None:
        """None for a span that is not this dialect's."""

    def new_group(self, span: Span) -> Group: ...


class TraceDialect(Dialect, Protocol):
    """Its groups are whole traces. A span's name and keys alone say whether it is this one's."""

    def fact_of(self, span: Span) -> Fact: ...

    def turns_in(self, trace_id: str, service: Any, facts: Sequence[Fact]) -> list[TurnFacts]:
        """What a group of these facts' spans would give."""
