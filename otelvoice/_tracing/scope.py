"""What turns and stages have in common: a span that can be made current, and ends once."""

import concurrent.futures
from abc import ABC, abstractmethod
from contextvars import Token
from types import TracebackType
from typing import Any

from opentelemetry import context, trace
from opentelemetry.context import Context
from typing_extensions import Self

from otelvoice._model import names
from otelvoice._model.turn import Outcome, failure_text
from otelvoice._support.faults import never_raises, report_fault
from otelvoice._tracing.labels import as_text
from otelvoice._tracing.open_spans import OPEN


def detach(token: Token[Context]) -> None:
    """Like `context.detach`, but logs nothing if a generator is closed from another task."""
    try:  # noqa: SIM105 - `suppress` would take longer than the rest of this function
        token.var.reset(token)
    except ValueError:
        pass


def failure_in(error: BaseException | None) -> str | None:
    return failure_text(type(error).__qualname__, as_text(error))


def outcome_of(error: BaseException | None) -> Outcome:
    if error is None:
        return "ok"
    was_cancelled = isinstance(error, concurrent.futures.CancelledError)
    return "error" if isinstance(error, Exception) and not was_cancelled else "cancelled"


class Scope(ABC):
    _span: trace.Span
    _context: Context  # the context in which `_span` is the current span
    _tokens: tuple[Token[Context] | None, ...] = ()  # one for each open `with` block

    @abstractmethod
    def _finish(self, outcome: Outcome, error: BaseException | None = None) -> None: ...

    @abstractmethod
    def _check_limits(self) -> None:
        """See whether the SDK's limits have taken anything from the span, before it ends."""

    @never_raises
    def end(self, error: BaseException | None = None) -> None:
        """End it; with `error`, as failed or cancelled. Only the first end counts."""
        self._finish(outcome_of(error), error)

    def __enter__(self) -> Self:
        self._tokens += (context.attach(self._context),)
        return self

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        token, self._tokens = self._tokens[-1], self._tokens[:-1]
        if token:
            detach(token)
        try:  # `never_raises` would take longer
            self._finish("ok" if error is None else outcome_of(error), error)
        except Exception as fault:
            report_fault("the end of a span", fault)

    async def __aenter__(self) -> Self:
        return self.__enter__()

    async def __aexit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.__exit__(kind, error, traceback)

    def _end_span(
        self, end: int, attributes: dict[str, Any], outcome: Outcome, error: BaseException | None
    ) -> None:
        OPEN.pop(self, None)
        if outcome != "ok":
            attributes[names.OUTCOME] = outcome
        if outcome == "error":
            # Not `record_exception`: its stack trace reads source files, on the app's thread.
            module, name, message = type(error).__module__, type(error).__qualname__, as_text(error)
            attributes[names.ERROR_TYPE] = name
            full_name = name if module == "builtins" else f"{module}.{name}"
            details = {"exception.type": full_name, "exception.message": message}
            self._span.add_event("exception", details, end)
            self._span.set_status(trace.StatusCode.ERROR, f"{name}: {message}")
        if len(attributes) > 2:
            self._span.set_attributes(attributes)
        else:  # for so few, this is quicker
            for key, value in attributes.items():
                self._span.set_attribute(key, value)
        self._check_limits()
        self._span.end(end)
