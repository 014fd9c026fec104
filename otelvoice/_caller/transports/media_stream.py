"""What Twilio's, Telnyx's and Plivo's streams share: numbered JSON events, and marks."""

from abc import abstractmethod
from functools import cached_property
from typing import ClassVar

from otelvoice._caller.errors import CallFailed
from otelvoice._caller.transports.codecs import Decoder, to_base64
from otelvoice._caller.transports.marks import Marks
from otelvoice._caller.transports.websocket import Message, WebSocketTransport

FRAME_MS = 20


class MediaStream(WebSocketTransport):
    """Its handling of the agent's events is Twilio's, which Telnyx has too."""

    usual_rate: ClassVar[int] = 8_000
    _sequence = _chunks = 0

    @cached_property
    def marks(self) -> Marks:
        return Marks(self, self.return_mark)

    @cached_property
    def decoder(self) -> Decoder:
        return Decoder()

    @abstractmethod
    def envelope(self, sequence: int) -> Message:
        """The fields that every event has."""

    async def send_event(self, event: str, **fields: object) -> None:
        self._sequence += 1
        await self.send_json({"event": event, **self.envelope(self._sequence), **fields})

    def chunk_fields(self, chunk: int) -> Message:
        return {"chunk": str(chunk), "timestamp": str((chunk - 1) * FRAME_MS)}

    async def send(self, pcm: bytes) -> None:
        self._chunks += 1
        media = {"track": "inbound", **self.chunk_fields(self._chunks)}
        await self.send_event("media", media=media | {"payload": to_base64(pcm, self.codec)})

    async def return_mark(self, name: object) -> None:
        await self.send_event("mark", mark={"name": name})

    async def on_json(self, message: Message) -> None:
        event = message.get("event")
        if event == "media":
            self.play(self.decoder.from_base64(message["media"]["payload"], self.codec), self.rate)
        elif event == "mark":
            self.marks.add(message["mark"]["name"])
        elif event == "clear":
            self.earpiece.clear(self.now())
            for name in self.marks.drop():
                await self.return_mark(name)
        elif event == "start" and self.call_id in str(message):
            raise CallFailed("the server sends each message back, so it is not a voice agent")
        else:
            await super().on_json(message)

    async def hang_up(self) -> None:
        self.marks.drop()
        await super().hang_up()
