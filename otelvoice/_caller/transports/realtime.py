"""The OpenAI Realtime protocol over a websocket, in its current form and its beta.

The server decides when a turn ends. It is the client's job to stop playing when the caller speaks.
"""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import ClassVar

from otelvoice._caller.transports.codecs import Decoder, to_base64
from otelvoice._caller.transports.websocket import Message, WebSocketTransport
from otelvoice._model.turn import NS_PER_MS

_RATE = 24_000
_FORMATS = {
    **dict.fromkeys(("audio/pcmu", "g711_ulaw"), ("mulaw", 8_000)),
    **dict.fromkeys(("audio/pcma", "g711_alaw"), ("alaw", 8_000)),
}
_SESSION_WAIT_S = 2
_IN_FLIGHT = 500 * NS_PER_MS
_LONGEST_ERROR = 200


class Realtime(WebSocketTransport):
    usual_rate: ClassVar[int] = _RATE
    codecs: ClassVar[Mapping[str, tuple[int, ...] | None]] = {"pcm": (_RATE,)}

    _output = "pcm", _RATE
    _is_beta = _needs_vad = _has_begun = False
    _may_interrupt = True
    _cancelled: tuple[object, int] = None, 0  # an item, and until when more of it may come
    _item: tuple[object, int] | None = None  # the last that had audio, and how much, in ns

    @cached_property
    def _decoder(self) -> Decoder:
        return Decoder()

    async def begin(self) -> None:
        with suppress(asyncio.TimeoutError):  # `session.created` says what audio to send
            await asyncio.wait_for(self.receive(), _SESSION_WAIT_S)
        self._has_begun = True
        session: Message = dict(self.parameters)
        if self._needs_vad:
            vad = {"turn_detection": {"type": "server_vad"}}
            session |= vad if self._is_beta else {"audio": {"input": vad}}
        if session:
            session |= {} if self._is_beta else {"type": "realtime"}
            await self.send_json({"type": "session.update", "session": session})

    async def send(self, pcm: bytes) -> None:
        audio = to_base64(pcm, self.codec)
        await self.send_json({"type": "input_audio_buffer.append", "audio": audio})

    async def on_json(self, message: Message) -> None:
        kind = message.get("type")
        if kind in ("response.output_audio.delta", "response.audio.delta"):
            self._play_delta(message)
        elif kind == "input_audio_buffer.speech_started" and self._may_interrupt:
            await self._interrupt()
        elif kind in ("session.created", "session.updated"):
            self._read_session(message.get("session") or {})
        elif kind == "error":
            said = str(message["error"].get("message"))[:_LONGEST_ERROR]
            self.complaint = f"the agent sent no audio, and this error: {said}"
        else:
            await super().on_json(message)

    def _play_delta(self, message: Message) -> None:
        item, (codec, rate) = message.get("item_id"), self._output
        if item == self._cancelled[0] and self.now() < self._cancelled[1]:
            return
        pcm = self._decoder.from_base64(message["delta"], codec)
        before = self._item[1] if self._item and self._item[0] == item else 0
        self._item = item, before + len(pcm) // 2 * 10**9 // rate
        self.play(pcm, rate)

    async def _interrupt(self) -> None:
        now = self.now()
        unplayed = self.earpiece.ends_at - now
        self.earpiece.clear(now)
        if self._item and self._item[0] is not None and unplayed > 0:
            self._cancelled = self._item[0], now + _IN_FLIGHT
            await self.send_json(
                {
                    "type": "conversation.item.truncate",
                    "item_id": self._item[0],
                    "content_index": 0,
                    "audio_end_ms": max(self._item[1] - unplayed, 0) // NS_PER_MS,
                }
            )

    def _read_session(self, session: Message) -> None:
        self._is_beta = "input_audio_format" in session
        audio = session.get("audio") or {}
        sent, received = audio.get("input") or session, audio.get("output") or {}
        self._output = _format(received.get("format") or session.get("output_audio_format"))
        if not self._has_begun:
            self.codec, self.rate = _format(sent.get("format") or session.get("input_audio_format"))
        vad = sent.get("turn_detection", {})
        self._needs_vad = vad is None
        self._may_interrupt = (vad or {}).get("interrupt_response") is not False


def _format(given: Message | str | None) -> tuple[str, int]:
    name = given.get("type") if isinstance(given, dict) else given
    return _FORMATS.get(str(name), ("pcm", _RATE))


TRANSPORT = Realtime
