"""Twilio's bidirectional media streams: twilio.com/docs/voice/media-streams/websocket-messages."""

import secrets
from collections.abc import Mapping
from functools import cached_property
from typing import ClassVar

from otelvoice._caller.transports.media_stream import MediaStream
from otelvoice._caller.transports.websocket import Message

_ACCOUNT = "AC" + "0" * 32


class Twilio(MediaStream):
    codecs: ClassVar[Mapping[str, tuple[int, ...] | None]] = {"mulaw": (8_000,)}

    def new_call_id(self) -> str:
        return "CA" + secrets.token_hex(16)

    @cached_property
    def _stream(self) -> str:
        return "MZ" + secrets.token_hex(16)

    def envelope(self, sequence: int) -> Message:
        return {"sequenceNumber": str(sequence), "streamSid": self._stream}

    async def begin(self) -> None:
        await self.send_json({"event": "connected", "protocol": "Call", "version": "1.0.0"})
        start = {
            "accountSid": _ACCOUNT,
            "streamSid": self._stream,
            "callSid": self.call_id,
            "tracks": ["inbound"],
            "mediaFormat": {"encoding": "audio/x-mulaw", "sampleRate": self.rate, "channels": 1},
            "customParameters": self.parameters,
        }
        await self.send_event("start", start=start)

    async def finish(self) -> None:
        await self.send_event("stop", stop={"accountSid": _ACCOUNT, "callSid": self.call_id})


TRANSPORT = Twilio
