"""Raw frames: each binary message is 16-bit little-endian mono audio, in both directions."""

from contextlib import suppress
from functools import cached_property
from typing import ClassVar

from google.protobuf.message import DecodeError

from otelvoice._caller.errors import CallFailed
from otelvoice._caller.transports.codecs import Decoder
from otelvoice._caller.transports.pipecat import Frame
from otelvoice._caller.transports.websocket import Message, WebSocketTransport

_CLEARS = ("clear", "interrupt", "interruption")
_USUAL_RATES = (8_000, 16_000, 22_050, 24_000, 44_100, 48_000)


class Pcm(WebSocketTransport):
    usual_rate: ClassVar[int] = 16_000

    @cached_property
    def _decoder(self) -> Decoder:
        return Decoder()

    async def send(self, pcm: bytes) -> None:
        await self.send_binary(pcm)

    async def on_binary(self, data: bytes) -> None:
        if not self.earpiece.has_audio and _is_pipecats(data):  # it would play as noise
            raise CallFailed("the agent does not speak pcm: try --protocol pipecat")
        self.play(self._decoder.from_bytes(data), self.rate)

    async def on_json(self, message: Message) -> None:
        if message.get("event", message.get("type")) in _CLEARS:
            self.earpiece.clear(self.now())
        else:
            await super().on_json(message)


def _is_pipecats(data: bytes) -> bool:
    with suppress(DecodeError):
        frame = Frame.FromString(data)
        return frame.audio.sample_rate in _USUAL_RATES or frame.message.data.startswith('{"')
    return False


TRANSPORT = Pcm
