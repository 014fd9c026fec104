"""What a framework must supply for its spans to be understood."""

from collections.abc import Callable, Hashable
from typing import Protocol

from otelvoice._model.span import Span
from otelvoice._model.turn import TurnFacts

Unpack = Callable[[bytes], "Group"]


class Group(Protocol):
    """The facts taken from spans that must be read together. It does not keep the spans."""

    def add(self, span: Span) -> None:
        """Neither order nor repetition may change the result."""

    def turns(self) -> list[TurnFacts]: ...

    def drop_old_facts(self) -> None:
        """Live, once its turns are written: let old facts go if there are very many."""

    def packed(self) -> tuple[Unpack, bytes] | None:
        """The same in less memory, if it can be."""


class Dialect(Protocol):
    @property
    def name(self) -> str: ...

    def group_key(self, span: Span) -> Hashable | None:
        """None for a span that is not this dialect's."""

    def new_group(self, span: Span) -> Group: ...
