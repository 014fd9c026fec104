"""Iterators that time another iterator, and hand on its items untouched."""

from __future__ import annotations

import inspect
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Iterable
from itertools import chain
from types import GeneratorType
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeAlias, TypeVar, cast

from opentelemetry import context
from typing_extensions import Self

from otelvoice._tracing.scope import detach
from otelvoice._tracing.timer import Timer, current_task


class _Discardable(Protocol):
    def discard(self) -> None: ...


T = TypeVar("T")
StageT = TypeVar("StageT", bound=_Discardable)  # always `Stage`, whose module imports this one
AsyncSource: TypeAlias = AsyncIterable[T] | Awaitable[AsyncIterable[T] | Iterable[T]]


def open_stream(
    stage: StageT, source: Any, timer: Timer
) -> Stream[Any, StageT] | AsyncStream[Any, StageT]:
    token = context.attach(timer.context)
    try:
        if callable(source) and not isinstance(source, Iterable | AsyncIterable):
            source = source()
        if _is_async(source):
            timer.start(source)
            return AsyncStream(stage, timer)
        timer.start(source, iter(source))
        return Stream(stage, timer)
    except BaseException as error:
        timer.end(error)
        raise
    finally:
        detach(token)


def _is_async(source: object) -> bool:
    if type(source) in (GeneratorType, list):
        return False
    if isinstance(source, AsyncIterable) and isinstance(source, Iterable):
        return current_task() is not None
    return isinstance(source, AsyncIterable) or inspect.isawaitable(source)


class _Timed(Generic[StageT]):
    def __init__(self, stage: StageT, timer: Timer) -> None:
        self.stage, self._timer = stage, timer

    def discard(self) -> None:
        """The same as `self.stage.discard()`."""
        self.stage.discard()

    def __del__(self) -> None:
        self._timer.end(GeneratorExit())


class Stream(_Timed[StageT], chain, Generic[T, StageT]):  # type: ignore[type-arg]
    """An iterator whose `stage` ends when it is exhausted, fails, is closed or is dropped.

    It derives from `chain` for speed: that type's `__next__` is written in C.
    """

    def __new__(cls, stage: StageT, timer: Timer) -> Self:
        return cast("Self", cls.from_iterable(timer.generators()))

    if TYPE_CHECKING:

        def __next__(self) -> T: ...

    def close(self) -> None:
        """Close the source. If it had more to give, the stage is cancelled."""
        token = context.attach(self._timer.context)
        try:
            for close in self._timer.close_methods(is_async=False):
                close()
        finally:
            detach(token)
            self._timer.end(GeneratorExit())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncStream(_Timed[StageT], AsyncIterator[T], Generic[T, StageT]):
    """`Stream` for `async for`."""

    def __anext__(self) -> Awaitable[T]:
        timer = self._timer
        generator = timer.free_generator
        if generator is None:
            return self._next_with_checks()
        timer.free_generator = None  # it cannot serve two tasks at once
        return generator.__anext__()

    async def _next_with_checks(self) -> T:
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
        timer.speed_up(token.var)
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
            if generator := self._timer.free_generator:
                await generator.aclose()
            for close in self._timer.close_methods(is_async=True):
                if inspect.isawaitable(closing := close()):
                    await closing
        finally:
            detach(token)
            self._timer.end(GeneratorExit())

    close = aclose  # the name that the async OpenAI and Anthropic clients use

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()


async def _as_async(items: Iterable[T]) -> AsyncIterator[T]:
    for item in items:
        yield item
