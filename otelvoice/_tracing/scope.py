"""What turns and stages have in common: a span that can be made current, and ends once."""

import concurrent.futures
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextvars import Token
from types import TracebackType
from typing import Any, TypeVar

from opentelemetry import context, trace
from opentelemetry.context import Context

from otelvoice._model import names
from otelvoice._model.turn import Outcome
from otelvoice._support.faults import report_fault
from otelvoice._tracing import runtime
from otelvoice._tracing.clock import Clock
from otelvoice._tracing.labels import as_text

S = TypeVar("S", bound="Scope")


def start_span(
    tracer: trace.Tracer,
    name: str,
    parent: Context | None,
    start: int,
    attributes: Mapping[str, Any],
    links: Sequence[trace.Link] | None = None,
) -> trace.Span:
    try:
        return tracer.start_span(name, parent, attributes=attributes, links=links, start_time=start)
    except Exception as error:  # the app's sampler or span processor
        report_fault("a span", error)
        return trace.INVALID_SPAN


def set_attributes(span: trace.Span, attributes: Mapping[str, Any]) -> None:
    """Ours are known to be valid, so a span that takes them unchecked gets them so."""
    unchecked = getattr(span, "own_attributes", None)
    span.set_attributes(attributes) if unchecked is None else unchecked.update(attributes)


def leave(token: Token[Context]) -> None:
    """Like `context.detach`, but quiet when a generator is closed from another task or thread."""
    try:  # noqa: SIM105 - `suppress` would take longer than all the rest
        token.var.reset(token)
    except ValueError:
        pass


def outcome_of(error: BaseException) -> Outcome:
    failed = isinstance(error, Exception) and not isinstance(
        error, concurrent.futures.CancelledError
    )
    return "error" if failed else "cancelled"


class Scope(ABC):
    _span: trace.Span
    _context: Context  # in which it is the current span
    _clock: Clock
    _start: int
    _tokens: tuple[Token[Context] | None, ...] = ()  # one for each open `with` block

    @abstractmethod
    def _finish(self, outcome: Outcome, error: BaseException | None = None) -> None: ...

    def end(self, error: BaseException | None = None) -> None:
        """End it; with `error`, as failed or cancelled. Only the first end counts."""
        self._finish(outcome_of(error) if error is not None else "ok", error)

    def __enter__(self: S) -> S:
        self._tokens += (context.attach(self._context),)
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        token, self._tokens = self._tokens[-1], self._tokens[:-1]
        if token:
            leave(token)
        self._finish("ok" if error is None else outcome_of(error), error)

    async def __aenter__(self: S) -> S:
        return self.__enter__()

    async def __aexit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.__exit__(kind, error, traceback)

    def _age(self) -> int:
        return self._clock.now() - self._start

    def _abandon(self) -> None:
        self._finish("unfinished")

    def _end_span(
        self, end: int, attributes: dict[str, Any], outcome: Outcome, error: BaseException | None
    ) -> None:
        runtime.open_spans.pop(self, None)
        if outcome != "ok":
            attributes[names.OUTCOME] = outcome
        if outcome == "error":
            # No stack trace: formatting one reads source files, on the app's thread.
            kind, message = type(error).__qualname__, as_text(error)
            attributes[names.ERROR_TYPE] = kind
            details = {"exception.type": kind, "exception.message": message}
            self._span.add_event("exception", details, end)
            self._span.set_status(trace.StatusCode.ERROR, f"{kind}: {message}")
        if attributes:
            set_attributes(self._span, attributes)
        self._span.end(end)
