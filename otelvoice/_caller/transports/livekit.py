"""LiveKit's console: `python -m livekit.agents console --connect-addr HOST:PORT` connects to us.

Each message is an `AgentSessionMessage`, after its length in four bytes.
"""

import asyncio
import os
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from functools import cached_property
from typing import Any, ClassVar
from urllib.parse import urlsplit

from google.protobuf.message import DecodeError

from otelvoice._caller.errors import CallFailed, NotListening
from otelvoice._caller.transports.base import Address, Transport
from otelvoice._caller.transports.codecs import Decoder
from otelvoice._caller.transports.marks import Marks
from otelvoice._caller.transports.protobuf import message_class
from otelvoice._support.errors import UserError

_RATE = 48_000  # the agent resamples from this, whatever a frame says
_LARGEST_MESSAGE = 2**26
_ACCEPT_S = 0.5
_Message = message_class(
    {
        "Audio": {
            "data": (1, "bytes"),
            "sample_rate": (2, "uint32"),
            "num_channels": (3, "uint32"),
            "samples_per_channel": (4, "uint32"),
        },
        "Empty": {},
        "AgentSessionMessage": {
            "audio_input": (1, "Audio"),
            "audio_output": (2, "Audio"),
            "audio_playback_flush": (6, "Empty"),
            "audio_playback_clear": (7, "Empty"),
            "audio_playback_finished": (8, "Empty"),
        },
    }
)


class LiveKit(Transport):
    schemes: ClassVar[tuple[str, ...]] = ("tcp", "ws", "http", "livekit")
    usual_rate: ClassVar[int] = _RATE
    codecs: ClassVar[Mapping[str, tuple[int, ...] | None]] = {"pcm": (_RATE,)}
    agent_connects: ClassVar[bool] = True

    _writer: asyncio.StreamWriter | None = None

    @classmethod
    @asynccontextmanager
    async def prepare(cls, address: Address) -> AsyncIterator[object]:
        parts = urlsplit(address.url)
        if not parts.port:
            raise UserError("livekit needs a port to listen on, as in tcp://127.0.0.1:9000")
        waiting: asyncio.Queue[tuple[asyncio.StreamReader, asyncio.StreamWriter]] = asyncio.Queue()
        try:
            server = await asyncio.start_server(
                lambda *streams: waiting.put_nowait(streams), parts.hostname, parts.port
            )
        except OSError as error:
            number = error.errno or 0
            reason = os.strerror(number).lower() if number > 0 else "no such host"
            raise UserError(
                f"cannot listen on {address.host}: {reason}. With livekit, the agent connects to "
                "the caller, so name a free port of this machine"
            ) from None
        try:
            yield waiting
        finally:
            server.close()
            while not waiting.empty():
                waiting.get_nowait()[1].close()

    @cached_property
    def _marks(self) -> Marks:
        return Marks(self, lambda _: self._send(audio_playback_finished={}))

    async def connect(self) -> None:
        assert isinstance(self.shared, asyncio.Queue)
        try:
            self._reader, self._writer = await asyncio.wait_for(self.shared.get(), _ACCEPT_S)
        except asyncio.TimeoutError:
            raise NotListening(
                "no agent connected. Start it with: python -m livekit.agents console agent.py "
                f"--connect-addr {self.address.host}"
            ) from None
        self.connected_at = self.now()

    async def send(self, pcm: bytes) -> None:
        shape = {"sample_rate": _RATE, "num_channels": 1, "samples_per_channel": len(pcm) // 2}
        await self._send(audio_input={"data": pcm, **shape})

    async def _send(self, **fields: object) -> None:
        assert self._writer
        data = _Message(**fields).SerializeToString()
        self._writer.write(len(data).to_bytes(4, "big") + data)
        await self._writer.drain()

    async def listen(self) -> None:
        decoder = Decoder()
        with suppress(asyncio.IncompleteReadError):
            while True:
                message = await self._receive()
                if message.HasField("audio_output"):
                    audio = message.audio_output
                    pcm = decoder.from_bytes(audio.data, audio.num_channels or 1)
                    self.play(pcm, audio.sample_rate or _RATE)
                elif message.HasField("audio_playback_flush"):
                    self._marks.add(None)
                elif message.HasField("audio_playback_clear"):
                    self.earpiece.clear(self.now())
                    self._marks.drop()  # or the agent would take its reply as heard to the end

    async def _receive(self) -> Any:
        size = int.from_bytes(await self._reader.readexactly(4), "big")
        with suppress(DecodeError):
            if size <= _LARGEST_MESSAGE:
                return _Message.FromString(await self._reader.readexactly(size))
        raise CallFailed(f"what connected is not a LiveKit agent's console. {self.doubt}")

    async def hang_up(self) -> None:
        self._marks.drop()
        if self._writer:
            self._writer.close()


TRANSPORT = LiveKit
