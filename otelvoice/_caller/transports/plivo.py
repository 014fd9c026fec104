"""Plivo's audio streaming, which has no first `connected` event and no last `stop`.

See plivo.com/docs/voice-agents/audio-streaming/concepts/audio-streaming-reference.
"""

import uuid
from collections.abc import Mapping
from functools import cached_property
from typing import ClassVar

from otelvoice._caller.transports.media_stream import FRAME_MS, MediaStream
from otelvoice._caller.transports.websocket import Message, WebSocketTransport
from otelvoice._model.turn import NS_PER_MS

_CONTENT_TYPES = {"mulaw": "audio/x-mulaw", "pcm": "audio/x-l16"}
_CODECS = {content_type: codec for codec, content_type in _CONTENT_TYPES.items()}


class Plivo(MediaStream):
    codecs: ClassVar[Mapping[str, tuple[int, ...] | None]] = {
        "mulaw": (8_000,),
        "pcm": (8_000, 16_000),
    }

    @cached_property
    def _stream(self) -> str:
        return str(uuid.uuid4())

    @cached_property
    def _extra_headers(self) -> str:
        return ";".join(f"{key}={value}" for key, value in self.parameters.items())

    def envelope(self, sequence: int) -> Message:
        ids = {"sequenceNumber": sequence, "streamId": self._stream}
        return ids | {"extra_headers": self._extra_headers}

    def chunk_fields(self, chunk: int) -> Message:
        unix_ms = self.connected_at // NS_PER_MS + (chunk - 1) * FRAME_MS
        return {"chunk": chunk, "timestamp": str(unix_ms)}

    async def begin(self) -> None:
        start = {
            "callId": self.call_id,
            "streamId": self._stream,
            "accountId": "MA" + "0" * 18,
            "tracks": ["inbound"],
            "mediaFormat": {"encoding": _CONTENT_TYPES[self.codec], "sampleRate": self.rate},
        }
        await self.send_event("start", start=start)

    async def return_mark(self, name: object) -> None:
        await self.send_event("playedStream", name=name)

    async def on_json(self, message: Message) -> None:
        event = message.get("event")
        if event == "playAudio":
            media = message["media"]
            content_type, _, rate = media.get("contentType", "").lower().partition(";rate=")
            pcm = self.decoder.from_base64(media["payload"], _CODECS.get(content_type, self.codec))
            self.play(pcm, int(media.get("sampleRate") or rate or self.rate))
        elif event == "checkpoint":
            self.marks.add(message["name"])
        elif event == "clearAudio":
            self.earpiece.clear(self.now())
            self.marks.drop()  # a checkpoint comes back only if its audio played
            await self.send_event("clearedAudio")
        else:
            await WebSocketTransport.on_json(self, message)


TRANSPORT = Plivo
