"""Pipecat's SmallWebRTC: an offer is posted to `/api/offer`, and the audio is Opus over RTP."""

import asyncio
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from fractions import Fraction
from typing import ClassVar
from urllib.parse import urlsplit

import aiortc
import av
from aiortc.mediastreams import MediaStreamError, MediaStreamTrack

from otelvoice._caller.errors import CallFailed
from otelvoice._caller.transports.base import CONNECT_TIMEOUT_S
from otelvoice._caller.transports.codecs import Decoder
from otelvoice._caller.transports.http import HttpTransport
from otelvoice._caller.transports.rtvi import CLIENT_READY
from otelvoice._model.turn import NS_PER_MS

_RATE = 48_000
# aiortc gives out a frame only when the fourth packet after it has come. That delay is this
# caller's own, so each frame is timed by its packet: by when the fourth frame before it came out.
_PACKETS_HELD, _PACKET = 4, 20 * NS_PER_MS
_MOST_SILENCE_SKIPPED = 200 * NS_PER_MS  # a jitter buffer makes up for late packets in silence


class _Microphone(MediaStreamTrack):
    kind = "audio"

    def __init__(self) -> None:
        super().__init__()
        self.frames: asyncio.Queue[bytes] = asyncio.Queue()
        self._samples = 0

    async def recv(self) -> av.AudioFrame:
        pcm = await self.frames.get()
        frame = av.AudioFrame(format="s16", layout="mono", samples=len(pcm) // 2)
        frame.planes[0].update(pcm)
        frame.sample_rate, frame.time_base, frame.pts = _RATE, Fraction(1, _RATE), self._samples
        self._samples += frame.samples
        return frame


class WebRtc(HttpTransport):
    schemes: ClassVar[tuple[str, ...]] = ("http", "https")
    usual_rate: ClassVar[int] = _RATE
    codecs: ClassVar[Mapping[str, tuple[int, ...] | None]] = {"pcm": (_RATE,)}
    encoder_delay: ClassVar[int] = 6_500_000  # Opus looks this far ahead

    async def connect(self) -> None:
        # With no list at all, aiortc would ask Google's STUN server for this machine's address.
        peer = self._peer = aiortc.RTCPeerConnection(aiortc.RTCConfiguration(iceServers=[]))
        self._microphone = _Microphone()
        peer.addTrack(self._microphone)
        channel = peer.createDataChannel("chat")
        channel.on("open", lambda: channel.send(CLIENT_READY))
        settled = asyncio.Event()

        def on_change() -> None:
            if peer.connectionState != "connecting":
                settled.set()

        peer.on("connectionstatechange", on_change)
        await peer.setLocalDescription(await peer.createOffer())
        await self._exchange_offer()
        with suppress(asyncio.TimeoutError):
            await asyncio.wait_for(settled.wait(), CONNECT_TIMEOUT_S)
        if peer.connectionState != "connected":
            raise CallFailed(
                f"{self.address.host} took the offer, but no path for the audio was found. "
                "The agent must be reachable over UDP"
            )
        self.connected_at = self.now()

    async def _exchange_offer(self) -> None:
        url = urlsplit(self.url)
        url = url if url.path.strip("/") else url._replace(path="/api/offer")
        offer = {"sdp": self._peer.localDescription.sdp, "type": "offer"}
        body = offer | ({"request_data": self.parameters} if self.parameters else {})
        with self.explaining("a WebRTC answer"):
            async with self.session.post(url.geturl(), json=body, headers=self.headers) as response:
                response.raise_for_status()
                try:
                    answer = await response.json(content_type=None)
                    description = aiortc.RTCSessionDescription(answer["sdp"], answer["type"])
                    await self._peer.setRemoteDescription(description)
                except (ValueError, KeyError, TypeError, AssertionError):
                    host = self.address.host
                    raise CallFailed(f"{host} gave no WebRTC answer. {self.doubt}") from None

    @property
    def backlog(self) -> int:
        return self._microphone.frames.qsize() * _PACKET

    async def send(self, pcm: bytes) -> None:
        self._microphone.frames.put_nowait(pcm)

    async def listen(self) -> None:
        track, decoder = self._peer.getReceivers()[0].track, Decoder()
        if track is None:
            raise CallFailed("the agent's WebRTC answer has no audio for the caller")
        self.earpiece.lag = _PACKETS_HELD * _PACKET
        came_out: deque[int] = deque(maxlen=_PACKETS_HELD + 1)
        with suppress(MediaStreamError):
            while True:
                frame = await track.recv()
                assert isinstance(frame, av.AudioFrame)
                came_out.append(self.now())
                # The packets of the first frames came before any frame was given out.
                unseen = _PACKETS_HELD + 1 - len(came_out)
                arrived = came_out[0] - unseen * _PACKET
                pcm = decoder.from_bytes(frame.to_ndarray().tobytes(), len(frame.layout.channels))
                self.earpiece.play(pcm, frame.sample_rate, arrived, arrived - _MOST_SILENCE_SKIPPED)

    async def hang_up(self) -> None:
        await self._peer.close()


TRANSPORT = WebRtc
