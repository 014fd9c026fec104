"""What the protocols that run over a websocket share."""

import asyncio
from contextlib import suppress
from typing import Any, ClassVar

import aiohttp
import msgspec

from otelvoice._caller.errors import CallFailed
from otelvoice._caller.transports.http import HttpTransport

Message = dict[str, Any]

_INVALID = (ValueError, KeyError, TypeError, AttributeError, RecursionError, msgspec.DecodeError)
_LARGEST_MESSAGE = 2**26
_HANG_UP_S = 2
_LONGEST_REASON = 120
_decode, _encode = msgspec.json.Decoder(Message).decode, msgspec.json.Encoder().encode


def _protocol_of(message: Message) -> str | None:
    """For a message that only one protocol has."""
    event = message.get("event")
    if event in ("playAudio", "clearAudio"):
        return "plivo"
    if event == "media":
        return "twilio" if "streamSid" in message else "telnyx"
    is_realtime = str(message.get("type")).startswith(("session.created", "response.output_audio"))
    return "realtime" if is_realtime else None


class WebSocketTransport(HttpTransport):
    schemes: ClassVar[tuple[str, ...]] = ("ws", "wss", "http", "https")
    socket: aiohttp.ClientWebSocketResponse | None = None

    async def connect(self) -> None:
        with self.explaining("a websocket"):
            self.socket = await self.session.ws_connect(
                self.url, headers=self.headers, max_msg_size=_LARGEST_MESSAGE
            )
        self.connected_at = self.now()
        with suppress(ConnectionError):  # `listen` will find that the agent has hung up
            await self.begin()

    async def listen(self) -> None:
        while await self.receive():
            pass

    async def receive(self) -> bool:
        """Handle one message. False if the agent has hung up."""
        assert self.socket
        kind, data, reason = await self.socket.receive()
        try:
            if kind is aiohttp.WSMsgType.TEXT:
                await self.on_json(_decode(data))
            elif kind is aiohttp.WSMsgType.BINARY:
                await self.on_binary(data)
            else:
                if kind is aiohttp.WSMsgType.CLOSE:
                    said = f": {reason[:_LONGEST_REASON]}" if reason else ""
                    self.why_closed = self.why_closed or f" (code {data}{said})"
                return False
        except _INVALID:
            self.complaint = (
                f"the agent sent no audio, and a message that is not valid. {self.doubt}"
            )
        return True

    async def hang_up(self) -> None:
        if self.socket:
            with suppress(ConnectionError, asyncio.TimeoutError):
                await asyncio.wait_for(self._close(self.socket), _HANG_UP_S)

    async def _close(self, socket: aiohttp.ClientWebSocketResponse) -> None:
        try:
            await self.finish()
        finally:
            await socket.close()

    async def send_json(self, message: Message) -> None:
        assert self.socket
        await self.socket.send_frame(_encode(message), aiohttp.WSMsgType.TEXT)

    async def send_binary(self, data: bytes) -> None:
        assert self.socket
        await self.socket.send_frame(data, aiohttp.WSMsgType.BINARY)

    async def begin(self) -> None:
        """Send what comes before the audio."""

    async def finish(self) -> None:
        """Send what comes after it."""

    async def on_json(self, message: Message) -> None:
        """Agents send messages of their own too, so only another protocol's is an error."""
        other = _protocol_of(message)
        if other and other != self.address.protocol and not self.earpiece.has_audio:
            raise CallFailed(
                f"the agent does not speak {self.address.protocol}: try --protocol {other}"
            )

    async def on_binary(self, data: bytes) -> None:
        if not self.earpiece.has_audio:
            raise CallFailed(
                f"the agent sent binary data, which {self.address.protocol} does not have: "
                "try --protocol pipecat or pcm"
            )
