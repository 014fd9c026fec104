"""Iterators that time another iterator, and hand on its items untouched."""

from __future__ import annotations

import inspect
import sys
import threading
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Iterable, Iterator
from contextvars import Token
from itertools import chain
from types import GeneratorType
from typing import TYPE_CHECKING, Any, Generic, TypeAlias, TypeVar, cast

from opentelemetry import context
from opentelemetry.context import Context

from otelvoice._tracing import clock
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
            return AsyncStream(_Timer(stage, source, test))
        return Stream(_Timer(stage, source, test, iter(source)))
    except BaseException as error:
        stage._stream_ended(error)
        raise
    finally:
        leave(token)


def _is_async(source: object) -> bool:
    if type(source) in (GeneratorType, list):
        return False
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


class _Timer:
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


class _Timed:
    _timer: _Timer

    @property
    def stage(self) -> Stage:
        return self._timer.stage

    def discard(self) -> None:
        """The same as `self.stage.discard()`."""
        self.stage.discard()

    def __del__(self) -> None:
        self._timer.end(GeneratorExit())


class Stream(_Timed, chain, Generic[T]):  # type: ignore[type-arg]
    """An iterator whose `stage` ends when it is exhausted, fails, is closed or is dropped.

    It is a `chain` for that type's `__next__`, which is written in C.
    """

    def __new__(cls, timer: _Timer) -> Stream[T]:
        stream = cast("Stream[T]", cls.from_iterable(timer.runs()))
        stream._timer = timer
        return stream

    if TYPE_CHECKING:

        def __next__(self) -> T: ...

    def close(self) -> None:
        """Close the source. If it had more to give, the stage is cancelled."""
        token = context.attach(self._timer.context)
        try:
            for close in self._timer.closers(is_async=False):
                close()
        finally:
            leave(token)
            self._timer.end(GeneratorExit())

    def __enter__(self) -> Stream[T]:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncStream(_Timed, AsyncIterator[T]):
    """`Stream` for `async for`."""

    def __init__(self, timer: _Timer) -> None:
        self._timer = timer

    async def __anext__(self) -> T:
        timer = self._timer
        token = timer.begin_pull()
        try:
            if timer.iterator is None:
                await self._open()
            item: T = await timer.iterator.__anext__()
        except BaseException as error:
            timer.end(error)
            raise
        finally:
            timer.end_pull(token)
        timer.note_item(item)
        return item

    async def _open(self) -> None:
        timer = self._timer
        if inspect.isawaitable(timer.source) and not hasattr(timer.source, "__aiter__"):
            timer.source = await timer.source
        source = timer.source
        timer.iterator = aiter(source) if isinstance(source, AsyncIterable) else _as_async(source)

    async def aclose(self) -> None:
        """Close the source. If it had more to give, the stage is cancelled."""
        token = context.attach(self._timer.context)
        try:
            for close in self._timer.closers(is_async=True):
                if inspect.isawaitable(closing := close()):
                    await closing
        finally:
            leave(token)
            self._timer.end(GeneratorExit())

    close = aclose  # the name that the async OpenAI and Anthropic clients use

    async def __aenter__(self) -> AsyncStream[T]:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()


async def _as_async(items: Iterable[T]) -> AsyncIterator[T]:
    for item in items:
        yield item
