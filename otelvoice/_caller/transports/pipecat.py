"""Pipecat's websocket, with the frames of its `ProtobufFrameSerializer` (frames.proto)."""

from functools import cached_property
from typing import ClassVar

from google.protobuf.message import DecodeError

from otelvoice._caller.transports.codecs import Decoder
from otelvoice._caller.transports.protobuf import message_class
from otelvoice._caller.transports.rtvi import CLIENT_READY
from otelvoice._caller.transports.websocket import WebSocketTransport

Frame = message_class(
    {
        "Audio": {"audio": (3, "bytes"), "sample_rate": (4, "uint32"), "channels": (5, "uint32")},
        "Message": {"data": (1, "string")},
        "Empty": {},
        "Frame": {"audio": (2, "Audio"), "message": (4, "Message"), "interruption": (5, "Empty")},
    }
)


class Pipecat(WebSocketTransport):
    usual_rate: ClassVar[int] = 16_000

    @cached_property
    def _decoder(self) -> Decoder:
        return Decoder()

    async def begin(self) -> None:
        await self.send_binary(Frame(message={"data": CLIENT_READY}).SerializeToString())

    async def send(self, pcm: bytes) -> None:
        frame = Frame(audio={"audio": pcm, "sample_rate": self.rate, "channels": 1})
        await self.send_binary(frame.SerializeToString())

    async def on_binary(self, data: bytes) -> None:
        try:
            frame = Frame.FromString(data)
        except DecodeError as error:
            raise ValueError(error) from None
        if frame.HasField("audio"):
            pcm = self._decoder.from_bytes(frame.audio.audio, frame.audio.channels or 1)
            self.play(pcm, frame.audio.sample_rate or self.rate)
        elif frame.HasField("interruption"):
            self.earpiece.clear(self.now())


TRANSPORT = Pipecat
