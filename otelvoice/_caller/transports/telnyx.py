"""Telnyx's media streaming, in its bidirectional `rtp` mode.

See developers.telnyx.com/docs/voice/programmable-voice/media-streaming.
"""

import secrets
import uuid
from collections.abc import Mapping
from functools import cached_property
from typing import ClassVar

from otelvoice._caller.transports.media_stream import MediaStream
from otelvoice._caller.transports.websocket import Message

_ENCODINGS = {"mulaw": "PCMU", "alaw": "PCMA"}
_USER = str(uuid.UUID(int=0))


class Telnyx(MediaStream):
    codecs: ClassVar[Mapping[str, tuple[int, ...] | None]] = dict.fromkeys(_ENCODINGS, (8_000,))

    def new_call_id(self) -> str:
        return "v3:" + secrets.token_hex(24)

    @cached_property
    def _stream(self) -> str:
        return str(uuid.uuid4())

    def envelope(self, sequence: int) -> Message:
        return {"sequence_number": str(sequence), "stream_id": self._stream}

    async def begin(self) -> None:
        await self.send_json({"event": "connected", "version": "1.0.0"})
        audio = {"encoding": _ENCODINGS[self.codec], "sample_rate": self.rate, "channels": 1}
        start = {
            "user_id": _USER,
            "call_control_id": self.call_id,
            "call_session_id": str(uuid.uuid4()),
            "from": "+12025550100",  # numbers that are kept for fiction
            "to": "+12025550199",
            "custom_parameters": self.parameters,
            "media_format": audio,
        }
        await self.send_event("start", start=start)

    async def finish(self) -> None:
        await self.send_event("stop", stop={"user_id": _USER, "call_control_id": self.call_id})


TRANSPORT = Telnyx
