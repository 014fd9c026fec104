"""Tells the agent when the audio before each of its marks has played."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress

from otelvoice._caller.earpiece import SECOND
from otelvoice._caller.transports.base import Transport


class Marks:
    def __init__(
        self, transport: Transport, send_back: Callable[[object], Awaitable[None]]
    ) -> None:
        self._transport, self._send_back = transport, send_back
        self._pending: deque[tuple[int, object]] = deque()
        self._task: asyncio.Task[None] | None = None

    def add(self, name: object) -> None:
        self._pending.append((self._transport.earpiece.ends_at, name))
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._return_when_played())

    def drop(self) -> list[object]:
        """Forget those that are waiting, and return their names."""
        if self._task:
            self._task.cancel()
        names, self._task = [name for _, name in self._pending], None
        self._pending.clear()
        return names

    async def _return_when_played(self) -> None:
        with suppress(ConnectionError):
            while self._pending:
                await asyncio.sleep((self._pending[0][0] - self._transport.now()) / SECOND)
                await self._send_back(self._pending.popleft()[1])
