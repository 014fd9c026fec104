"""Times a stream's items, and keeps its span current while the source runs."""

import sys
import threading
from collections.abc import AsyncGenerator, Callable, Iterator
from contextvars import ContextVar, Token
from typing import Any

from opentelemetry import context
from opentelemetry.context import Context

from otelvoice._support.faults import report_fault
from otelvoice._tracing import clock
from otelvoice._tracing.items.classify import Classifier
from otelvoice._tracing.scope import detach
from otelvoice._tracing.stream_state import StreamState

_CURRENT_STREAM = context.create_key("otelvoice-stream")


def current_task() -> object:
    try:
        return sys.modules["asyncio"].current_task()
    except (KeyError, RuntimeError):
        return None


class Timer:
    """Does a stream's work. It never refers to the stream, so dropping that is noticed at once."""

    source: Any = None
    iterator: Any = None
    _generator: AsyncGenerator[Any, None] | None = None
    free_generator: AsyncGenerator[Any, None] | None = None  # the same, while it is not running

    def __init__(
        self,
        state: StreamState,
        span_context: Context,
        classify: Classifier,
        on_end: Callable[[BaseException | None], None],
    ) -> None:
        self._state, self._classify, self._on_end = state, classify, on_end
        self.context = context.set_value(_CURRENT_STREAM, state, span_context)
        self._has_ended = self._is_exhausted = False

    def start(self, source: Any, iterator: Any = None) -> None:
        """Time from now until the first request for an item counts as waiting on the consumer."""
        self.source, self.iterator = source, iterator
        self.context = context.get_current()
        self._idle_since = clock.perf_counter_ns()

    def generators(self) -> Iterator[Iterator[Any]]:
        """An error ends a generator, but the source may go on after it, so another is needed."""
        while not self._is_exhausted:
            yield self._items()

    def _items(self) -> Iterator[Any]:
        state, pull, now = self._state, self.iterator.__next__, clock.perf_counter_ns
        try:
            while True:
                token = self.begin_pull()
                try:
                    item = pull()
                finally:
                    self.end_pull(token)
                self.note_item(item)
                yield item
                if not state.awaits_output:
                    break
            # The same loop without method calls, since it runs for every token and audio frame.
            attach, reset, get_current = token.var.set, token.var.reset, token.var.get
            own, idle_since = self.context, self._idle_since
            while True:
                state.consumer_wait += now() - idle_since
                token = attach(own)
                try:
                    item = pull()
                finally:
                    own = self.context = get_current()
                    reset(token)
                idle_since = state.last_item = now()
                state.items += 1
                yield item
        except GeneratorExit:
            raise
        except BaseException as error:
            self._idle_since = now()
            self.end(error)
            if not isinstance(error, StopIteration):
                raise
            self._is_exhausted = True

    def speed_up(self, variable: ContextVar[Context]) -> None:
        """After an async stream's first output, as resuming a generator costs less than a call."""
        if not (self._state.awaits_output or self._has_ended or self._generator):
            self.free_generator = self._generator = self._async_items(variable)

    async def _async_items(self, variable: ContextVar[Context]) -> AsyncGenerator[Any, None]:
        state, pull, now = self._state, self.iterator.__anext__, clock.perf_counter_ns
        attach, reset, get_current = variable.set, variable.reset, variable.get
        try:
            while True:
                state.consumer_wait += now() - self._idle_since
                token = attach(self.context)
                try:
                    item = await pull()
                except BaseException as error:
                    self.end(error)
                    self.end_pull(token)
                    if isinstance(error, StopAsyncIteration):
                        return
                    raise
                self.context = get_current()
                reset(token)
                self._idle_since = state.last_item = now()
                state.items += 1
                self.free_generator = self._generator
                yield item
        finally:
            self.free_generator = self._generator = None

    def begin_pull(self) -> Token[Context]:
        """The span is current only while the source runs, never across a yield to the consumer."""
        state = self._state
        state.consumer_wait += clock.perf_counter_ns() - self._idle_since
        if state.awaits_output:
            state.reader = current_task() or threading.current_thread()
            consumer: Any = context.get_value(_CURRENT_STREAM)
            # Another stream that reads this one in its own task or thread is held up by it.
            if consumer and consumer is not state and consumer.reader is state.reader:
                consumer.input = state
        return context.attach(self.context)

    def end_pull(self, token: Token[Context]) -> None:
        self.context = token.var.get()  # the source may hold a span open across its yield
        detach(token)

    def note_item(self, item: object) -> None:
        state = self._state
        self._idle_since = state.last_item = clock.perf_counter_ns()
        state.items += 1
        if state.awaits_output and state.work.end is None:
            try:
                state.note(self._classify(item))
            except Exception as error:
                report_fault("a stream's first output", error)

    def end(self, error: BaseException | None) -> None:
        if not self._has_ended:
            self._has_ended, self.free_generator, self._generator = True, None, None
            self._on_end(None if isinstance(error, StopIteration | StopAsyncIteration) else error)

    def close_methods(self, *, is_async: bool) -> Iterator[Any]:
        for owner in {id(owner): owner for owner in (self.iterator, self.source)}.values():
            name = "aclose" if is_async and hasattr(owner, "aclose") else "close"
            if close := getattr(owner, name, None):
                yield close
