"""Times a stream's items, and keeps its span current while the source runs."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterator
from contextvars import Token
from typing import TYPE_CHECKING, Any, cast

from opentelemetry import context
from opentelemetry.context import Context

from otelvoice._support.faults import report_fault
from otelvoice._tracing import clock
from otelvoice._tracing.items import Item, Test
from otelvoice._tracing.scope import leave

if TYPE_CHECKING:
    from otelvoice._tracing.stage import Stage

CURRENT_STAGE = context.create_key("otelvoice-stage")


def current_task() -> object:
    try:
        return sys.modules["asyncio"].current_task()
    except (KeyError, RuntimeError):
        return None


def _line_of_control() -> object:
    return current_task() or threading.current_thread()


class Timer:
    """A stream's state. It is apart from the stream, so that dropping that is noticed at once."""

    def __init__(self, stage: Stage, source: Any, test: Test, iterator: Any = None) -> None:
        self.stage, self.source, self.iterator = stage, source, iterator
        self.context = context.get_current()
        self._test = test
        self._awaits_output = stage._work.first_output is None
        self._only_silence = self._done = self._is_exhausted = False
        self._idle_since = clock.perf_counter_ns()

    def runs(self) -> Iterator[Iterator[Any]]:
        """An error ends a generator, but the source may have more to give after it."""
        while not self._is_exhausted:
            yield self._items()

    def _items(self) -> Iterator[Any]:
        stage, work, pull, now = (
            self.stage,
            self.stage._work,
            self.iterator.__next__,
            clock.perf_counter_ns,
        )
        try:
            while True:
                token = self.begin_pull()
                try:
                    item = pull()
                finally:
                    self.end_pull(token)
                self.note_item(item)
                yield item
                if not self._awaits_output:
                    break
            # The same again, with no calls: this runs for every token and every frame of audio.
            current, own, idle_since = token.var, self.context, self._idle_since
            enter, leave_again, read = current.set, current.reset, current.get
            while True:
                waited = now() - idle_since
                token = enter(own)
                try:
                    item = pull()
                finally:
                    own = self.context = read()
                    leave_again(token)
                    stage._consumer_wait += waited
                idle_since = now()
                if work.end is None:
                    stage._last_item = idle_since
                    work.items += 1  # type: ignore[operator]
                yield item
        except GeneratorExit:
            raise
        except BaseException as error:
            self._idle_since = now()
            self.end(error)
            if not isinstance(error, StopIteration):
                raise
            self._is_exhausted = True

    def begin_pull(self) -> Token[Context]:
        # The span is current only while the source runs, never across a yield to the consumer.
        stage = self.stage
        stage._consumer_wait += clock.perf_counter_ns() - self._idle_since
        if self._awaits_output:
            stage._puller = _line_of_control()
            consumer = cast("Stage | None", context.get_value(CURRENT_STAGE))
            if consumer and consumer is not stage and consumer._puller is stage._puller:
                consumer._input = stage  # it is blocked for as long as this stream makes it wait
        return context.attach(self.context)

    def end_pull(self, token: Token[Context]) -> None:
        self.context = token.var.get()  # the source may hold a span open across its yield
        leave(token)

    def note_item(self, item: object) -> None:
        stage, work = self.stage, self.stage._work
        self._idle_since = clock.perf_counter_ns()
        if work.end is not None:
            return
        stage._last_item = self._idle_since
        work.items = (work.items or 0) + 1
        if self._awaits_output:
            self._note_if_output(item)

    def _note_if_output(self, item: object) -> None:
        stage, work = self.stage, self.stage._work
        try:
            found = self._test(item)
        except Exception as error:
            report_fault("a stream's first output", error)
            return
        # Silence stands for the first audio until there is sound, in case none ever comes.
        if work.first_output is not None and not self._only_silence:
            self._awaits_output = False  # the app has called `first()`
        elif found is Item.OUTPUT or (found is Item.SILENCE and not self._only_silence):
            work.leading_silence = self._only_silence
            self._awaits_output = self._only_silence = found is Item.SILENCE
            work.first_output = stage._last_item_time()
            if feeder := stage._input:
                work.input_ready = feeder._work.end or feeder._last_item_time()

    def end(self, error: BaseException | None) -> None:
        if not self._done:
            self._done = True
            exhausted = isinstance(error, (StopIteration, StopAsyncIteration))
            self.stage._stream_ended(None if exhausted else error)

    def closers(self, *, is_async: bool) -> Iterator[Any]:
        for owner in {id(owner): owner for owner in (self.iterator, self.source)}.values():
            name = "aclose" if is_async and hasattr(owner, "aclose") else "close"
            if close := getattr(owner, name, None):
                yield close
