"""Iterators that time another iterator, and hand on its items untouched."""

from __future__ import annotations

import inspect
import sys
import threading
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Iterable, Iterator
from contextvars import Token
from typing import TYPE_CHECKING, Any, Generic, TypeAlias, TypeVar, cast

from opentelemetry import context
from opentelemetry.context import Context

from otelvoice._tracing.guard import report_fault
from otelvoice._tracing.items import Item, Test
from otelvoice._tracing.scope import leave

if TYPE_CHECKING:
    from otelvoice._tracing.stage import Stage

T = TypeVar("T")
AsyncSource: TypeAlias = AsyncIterable[T] | Awaitable[AsyncIterable[T] | Iterable[T]]

CURRENT_STAGE = context.create_key("otelvoice-stage")


def wrap(stage: Stage, source: Any, test: Test) -> Stream[Any] | AsyncStream[Any]:
    stage._expect_stream()
    stage._work.items = stage._work.items or 0
    with stage._turn._lock:
        stage._turn._open_streams.add(stage)
    token = context.attach(stage._context)
    try:
        if callable(source) and not isinstance(source, Iterable | AsyncIterable):
            source = source()
        if _is_async(source):
            return AsyncStream(stage, source, test)
        return Stream(stage, source, test, iter(source))
    except BaseException as error:
        stage._stream_ended(error)
        raise
    finally:
        leave(token)


def _is_async(source: object) -> bool:
    if isinstance(source, AsyncIterable) and isinstance(source, Iterable):
        return _current_task() is not None
    return isinstance(source, AsyncIterable) or inspect.isawaitable(source)


def _current_task() -> object:
    try:
        return sys.modules["asyncio"].current_task()
    except (KeyError, RuntimeError):
        return None


def _line_of_control() -> object:
    return _current_task() or threading.current_thread()


class _TimedItems(Generic[T]):
    def __init__(self, stage: Stage, source: Any, test: Test, iterator: Any = None) -> None:
        self._test = test
        self._awaits_output = stage._work.first_output is None
        self._only_silence = False
        self.stage = stage
        self._source = source
        self._iterator = iterator
        self._context = context.get_current()
        self._idle_since = stage._clock.now()
        self._done = False

    def discard(self) -> None:
        """The same as `self.stage.discard()`."""
        self.stage.discard()

    def __del__(self) -> None:
        self._end(GeneratorExit())

    def _begin_pull(self) -> Token[Context]:
        # The span is current only while the source runs, never across a yield to the consumer.
        stage = self.stage
        stage._consumer_wait += stage._clock.now() - self._idle_since
        if self._awaits_output:
            stage._puller = _line_of_control()
            consumer = cast("Stage | None", context.get_value(CURRENT_STAGE))
            if consumer and consumer is not stage and consumer._puller is stage._puller:
                consumer._input = stage  # it is blocked for as long as this stream makes it wait
        return context.attach(self._context)

    def _end_pull(self, token: Token[Context]) -> None:
        self._context = context.get_current()  # the source may hold a span open across its yield
        leave(token)

    def _note_item(self, item: T) -> None:
        stage, work = self.stage, self.stage._work
        self._idle_since = stage._clock.now()
        if work.end is not None:
            return
        stage._last_item = self._idle_since
        work.items = (work.items or 0) + 1
        if self._awaits_output:
            self._note_if_output(item)

    def _note_if_output(self, item: T) -> None:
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
            work.first_output = self._idle_since
            if feeder := stage._input:
                work.input_ready = feeder._work.end or feeder._last_item

    def _end(self, error: BaseException | None) -> None:
        if not self._done:
            self._done = True
            exhausted = isinstance(error, StopIteration | StopAsyncIteration)
            self.stage._stream_ended(None if exhausted else error)

    def _closers(self) -> Iterator[Any]:
        for owner in {id(owner): owner for owner in (self._iterator, self._source)}.values():
            use_async = isinstance(self, AsyncStream) and hasattr(owner, "aclose")
            if close := getattr(owner, "aclose" if use_async else "close", None):
                yield close


class Stream(_TimedItems[T], Iterator[T]):
    """An iterator whose `stage` ends when it is exhausted, fails, is closed or is dropped."""

    def __next__(self) -> T:
        token = self._begin_pull()
        try:
            item: T = next(self._iterator)
        except BaseException as error:
            self._end(error)
            raise
        finally:
            self._end_pull(token)
        self._note_item(item)
        return item

    def close(self) -> None:
        """Close the source. If it had more to give, the stage is cancelled."""
        token = context.attach(self._context)
        try:
            for close in self._closers():
                close()
        finally:
            leave(token)
            self._end(GeneratorExit())

    def __enter__(self) -> Stream[T]:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncStream(_TimedItems[T], AsyncIterator[T]):
    """`Stream` for `async for`."""

    async def __anext__(self) -> T:
        token = self._begin_pull()
        try:
            if self._iterator is None:
                await self._open()
            item: T = await anext(self._iterator)
        except BaseException as error:
            self._end(error)
            raise
        finally:
            self._end_pull(token)
        self._note_item(item)
        return item

    async def _open(self) -> None:
        if inspect.isawaitable(self._source) and not hasattr(self._source, "__aiter__"):
            self._source = await self._source
        source = self._source
        self._iterator = aiter(source) if isinstance(source, AsyncIterable) else _as_async(source)

    async def aclose(self) -> None:
        """Close the source. If it had more to give, the stage is cancelled."""
        token = context.attach(self._context)
        try:
            for close in self._closers():
                if inspect.isawaitable(closing := close()):
                    await closing
        finally:
            leave(token)
            self._end(GeneratorExit())

    close = aclose  # the name that the async OpenAI and Anthropic clients use

    async def __aenter__(self) -> AsyncStream[T]:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()


async def _as_async(items: Iterable[T]) -> AsyncIterator[T]:
    for item in items:
        yield item
