"""What an agent may send to `otelvoice call`. The only error allowed is `CallFailed`.

An input is its messages, with an empty line between them.
WebRTC is left out, as aiortc parses all of it.
"""

import asyncio
import contextlib
import json

from aiohttp import WSMsgType

from otelvoice._caller.earpiece import Earpiece
from otelvoice._caller.errors import CallFailed
from otelvoice._caller.transports import PROTOCOLS, livekit, transport_class
from otelvoice._caller.transports.base import Address
from otelvoice._caller.transports.pipecat import Frame
from otelvoice._tracing.clock import Clock

TRANSPORTS = {name: transport_class(name) for name in PROTOCOLS if name != "webrtc"}
LOOP = asyncio.new_event_loop()
SEPARATOR = b"\n\n"
AUDIO = "f39/fw=="
EVENTS = (
    [{"event": "media", "media": {"payload": AUDIO}}, {"event": "mark", "mark": {"name": "a"}}],
    [{"event": "clear"}, {"event": "checkpoint", "name": "a"}, {"event": "clearAudio"}],
    [
        {
            "event": "playAudio",
            "media": {"contentType": "a;rate=8000", "sampleRate": 8e3, "payload": AUDIO},
        }
    ],
    [
        {"type": "session.created", "session": {"audio": {"input": {"turn_detection": None}}}},
        {"type": "response.output_audio.delta", "item_id": "a", "delta": AUDIO},
        {"type": "input_audio_buffer.speech_started"},
        {"type": "error", "error": {"message": "a"}},
    ],
)


class Wire:
    """Stands for the websocket, and for LiveKit's stream. What is sent goes nowhere."""

    def __init__(self, messages):
        self._messages = iter(messages)

    async def receive(self):
        if (message := next(self._messages, None)) is None:
            return WSMsgType.CLOSE, 1000, ""
        if message.startswith(b"{"):
            return WSMsgType.TEXT, message.decode(errors="replace"), None
        return WSMsgType.BINARY, message, None

    async def drain(self, *_):
        pass

    send_frame = drain

    def write(self, _):
        pass


def seeds():
    for events in EVENTS:
        yield SEPARATOR.join(json.dumps(event).encode() for event in events)
    yield b"RIFF\0\0\0\0WAVEdata\4\0\0\0abcd"
    yield Frame(audio={"audio": b"abcd", "sample_rate": 8_000, "channels": 2}).SerializeToString()
    audio = {"data": b"abcd", "sample_rate": 8_000, "num_channels": 2}
    yield livekit._Message(audio_output=audio).SerializeToString()


async def listen(protocol, messages):
    transport = TRANSPORTS[protocol](Address("", protocol), Earpiece(), None, Clock())
    transport.socket = transport._writer = Wire(messages)
    transport._reader = reader = asyncio.StreamReader()
    reader.feed_data(b"".join(len(each).to_bytes(4, "big") + each for each in messages))
    reader.feed_eof()
    with contextlib.suppress(CallFailed):
        await transport.listen()
    for task in asyncio.all_tasks() - {asyncio.current_task()}:
        task.cancel()


def one_input(data):
    for protocol in TRANSPORTS:
        LOOP.run_until_complete(listen(protocol, data.split(SEPARATOR)))
