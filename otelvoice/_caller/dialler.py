"""Connects calls, starting the agent first if there is a command for it."""

import asyncio
import subprocess
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from otelvoice._caller.agent_process import AgentCommand, is_running
from otelvoice._caller.errors import CallFailed, NotListening
from otelvoice._caller.transports.base import Transport

_RETRY_S = 0.1


class Dialler:
    def __init__(
        self,
        new_transport: Callable[[], Transport],
        agent: AgentCommand | None,
        start_timeout_s: float,
    ) -> None:
        self._new_transport, self._agent = new_transport, agent
        self._start_timeout_s = start_timeout_s
        self._server: subprocess.Popen[bytes] | None = None
        self._has_answered = False  # the server has taken a call since it was started
        self._one_at_a_time = asyncio.Lock()

    @asynccontextmanager
    async def connected(self, agent_connects: bool) -> AsyncIterator[Transport]:
        if not agent_connects:
            yield await (self._call_our_server(self._agent) if self._agent else self._dial())
            return
        async with self._one_at_a_time:  # or a connection could not be told to its process
            process = self._agent.start() if self._agent else None
            transport = await self._dial_until_up(process)
        yield transport
        if self._agent and process:
            await self._agent.stop(process)

    async def _call_our_server(self, agent: AgentCommand) -> Transport:
        """Some agents exit after each call, so one that has gone is started again."""
        if self._server and self._has_answered:
            try:
                return await self._dial()
            except NotListening:
                pass
        async with self._one_at_a_time:
            if self._server and self._has_answered:
                try:
                    return await self._dial_until_up(self._server)
                except CallFailed:
                    if is_running(self._server):
                        raise
            if not (self._server and is_running(self._server)):
                self._server, self._has_answered = agent.start(), False
            transport = await self._dial_until_up(self._server)
            self._has_answered = True
            return transport

    async def _dial_until_up(self, process: "subprocess.Popen[bytes] | None") -> Transport:
        deadline = time.monotonic() + self._start_timeout_s
        while True:
            try:
                return await self._dial()
            except NotListening as error:
                if self._agent and process and not is_running(process):
                    raise CallFailed(self._agent.why_it_ended(process)) from None
                if time.monotonic() > deadline:
                    raise CallFailed(f"after {self._start_timeout_s:g} s, {error}") from None
            await asyncio.sleep(_RETRY_S)

    async def _dial(self) -> Transport:
        transport = self._new_transport()
        try:
            await transport.connect()
        except BaseException:
            await transport.hang_up()
            raise
        return transport
