"""Iterators that time another iterator, and hand on its items untouched."""

from __future__ import annotations

import inspect
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Iterable
from itertools import chain
from types import GeneratorType
from typing import TYPE_CHECKING, Any, Generic, TypeAlias, TypeVar, cast

from opentelemetry import context

from otelvoice._tracing.items import Test
from otelvoice._tracing.scope import leave
from otelvoice._tracing.timer import Timer, current_task

if TYPE_CHECKING:
    from otelvoice._tracing.stage import Stage

T = TypeVar("T")
AsyncSource: TypeAlias = AsyncIterable[T] | Awaitable[AsyncIterable[T] | Iterable[T]]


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
            return AsyncStream(Timer(stage, source, test))
        return Stream(Timer(stage, source, test, iter(source)))
    except BaseException as error:
        stage._stream_ended(error)
        raise
    finally:
        leave(token)


def _is_async(source: object) -> bool:
    if type(source) in (GeneratorType, list):
        return False
    if isinstance(source, AsyncIterable) and isinstance(source, Iterable):
        return current_task() is not None
    return isinstance(source, AsyncIterable) or inspect.isawaitable(source)


class _Timed:
    _timer: Timer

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

    def __new__(cls, timer: Timer) -> Stream[T]:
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

    def __init__(self, timer: Timer) -> None:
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
