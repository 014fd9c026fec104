"""An agent with known delays, in every protocol, written from the vendors' docs alone.

    python mock_agent.py PORT                  # ws://127.0.0.1:PORT/PROTOCOL?SETTING=VALUE&...
    python mock_agent.py PORT webrtc|livekit [SETTING=VALUE&...]

It plays a tone `delay` ms after the caller's last loud sample. `Manner` has the other settings.
With MOCK_LOG set, each call adds a line to that file, with what the agent was sent and when it
really answered.
"""

import asyncio
import base64
import io
import json
import os
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from urllib.parse import parse_qsl, urlsplit

import numpy as np
import soundfile

import otelvoice

LOUD = 700
GAP_S = 0.25


@dataclass
class Manner:
    delay: float = 500
    reply: float = 600
    greeting: float = -1  # when it starts; none if negative
    lead: float = 0  # silence at the start of each reply
    chunk: float = 100
    answers: float = 1e9  # then it ignores the caller
    hangs_up: float = 1e9  # on this utterance
    unseen: float = -1  # it traces itself, and its spans end this long before the sound is sent

    @classmethod
    def of(cls, query):
        return cls(**{key: float(value) for key, value in parse_qsl(query) if key != "token"})


def g711_table():
    raw = {"samplerate": 8000, "channels": 1, "format": "RAW", "subtype": "ULAW"}
    return soundfile.read(io.BytesIO(bytes(range(256))), dtype="int16", **raw)[0]


MULAW = g711_table()


def to_mulaw(samples):
    return _to_mulaw(samples.tobytes())


@cache
def _to_mulaw(data):
    file = io.BytesIO()
    soundfile.write(file, np.frombuffer(data, "<i2"), 8000, "ULAW", format="RAW")
    return file.getvalue()


def b64(data):
    return base64.b64encode(data).decode()


class Agent:
    """Subclasses give `play`, `clear`, `finished` and `close`."""

    rate = 8000

    def __init__(self, manner):
        self.manner, self.call_id = manner, None
        self.log = {"events": [], "answers": [], "marks": []}
        self.began = time.time()
        self.speech_end = self.replying = None
        self.utterances = self.quiet_s = 0

    async def serve(self, receive):
        try:
            await receive
        finally:
            if self.replying:
                self.replying.cancel()
            if path := os.environ.get("MOCK_LOG"):
                with open(path, "a") as file:
                    print(json.dumps(self.log | {"id": self.call_id}), file=file)

    def greet(self):
        if self.manner.greeting >= 0:
            self.replying = asyncio.create_task(self.speak(self.began, self.manner.greeting))

    async def hear(self, samples, rate, now=None):
        now = now or time.time()
        (loud,) = np.nonzero(np.abs(samples) > LOUD)
        self.quiet_s = 0 if len(loud) else self.quiet_s + len(samples) / rate
        if len(loud):
            if self.speech_end is None:
                self.utterances += 1
                if self.replying:
                    self.replying.cancel()
                await self.clear()
            self.speech_end = now - (len(samples) - 1 - loud[-1]) / rate
        elif self.speech_end and self.quiet_s >= GAP_S:
            end, self.speech_end = self.speech_end, None
            if self.utterances >= self.manner.hangs_up:
                await self.close()
            elif self.utterances <= self.manner.answers:
                self.replying = asyncio.create_task(self.answer(end))

    async def answer(self, end):
        manner = self.manner
        delay = manner.delay
        if manner.unseen >= 0:
            with otelvoice.turn(conversation=self.call_id or str(id(self))) as turn:
                turn.endpoint(silence_ms=(time.time() - end) * 1000)
                with turn.stage("asr_final"):
                    pass
                with turn.stage("llm"):
                    await asyncio.sleep(end + (delay - manner.unseen) / 1000 - time.time())
                list(turn.stream("tts", [b"\1\2"]))
                turn.mark("playback_start")
        await self.speak(end, delay)

    async def speak(self, since, delay):
        manner, rate = self.manner, self.rate
        tone = 8000 * np.cos(np.arange(round(manner.reply * rate / 1000)) * 2 * np.pi * 440 / rate)
        audio = np.concatenate([np.zeros(round(manner.lead * rate / 1000)), tone]).astype("<i2")
        size = round(manner.chunk * rate / 1000)
        await asyncio.sleep(since + (delay - manner.lead) / 1000 - time.time())
        self.log["answers"].append((time.time() - since) * 1000 + manner.lead)
        self.sent_at = time.time()
        for number, start in enumerate(range(0, len(audio), size), 1):
            await self.play(audio[start : start + size])
            if number % 100 == 0:
                await asyncio.sleep(0)  # the other calls' turn
        await self.finished()

    def mark_came_back(self):
        self.log["marks"].append((time.time() - self.sent_at) * 1000)

    async def clear(self):
        pass

    async def finished(self):
        pass


class OnSocket(Agent):
    def __init__(self, manner, socket):
        super().__init__(manner)
        self.socket, self.close = socket, socket.close
        self.log["headers"] = dict(socket.request.headers)

    async def send(self, **message):
        await self.socket.send(json.dumps(message))

    def note(self, message):
        """Keeps the first of each kind."""
        kind = message.get("event") or message["type"]
        if kind not in [each.get("event") or each["type"] for each in self.log["events"]]:
            self.log["events"].append(message)
        return kind

    async def receive(self):
        async for text in self.socket:
            message = json.loads(text)
            event = self.note(message)
            if event == "start":
                self.start(message)
                self.greet()
            elif event == "media":
                codes = np.frombuffer(base64.b64decode(message["media"]["payload"]), np.uint8)
                await self.hear(MULAW[codes], 8000)
            elif event in ("mark", "playedStream"):
                self.mark_came_back()


class Twilio(OnSocket):
    def start(self, message):
        self.call_id, self.ids = message["start"]["callSid"], {"streamSid": message["streamSid"]}

    async def play(self, audio):
        await self.send(event="media", media={"payload": b64(to_mulaw(audio))}, **self.ids)

    async def finished(self):
        await self.send(event="mark", mark={"name": "end"}, **self.ids)

    async def clear(self):
        await self.send(event="clear", **self.ids)


class Telnyx(Twilio):
    def start(self, message):
        self.call_id, self.ids = message["start"]["call_control_id"], {}


class Plivo(OnSocket):
    def start(self, message):
        self.call_id, self.stream = message["start"]["callId"], message["start"]["streamId"]

    async def play(self, audio):
        media = {"contentType": "audio/x-mulaw", "sampleRate": 8000}
        await self.send(event="playAudio", media=media | {"payload": b64(to_mulaw(audio))})

    async def finished(self):
        await self.send(event="checkpoint", streamId=self.stream, name="end")

    async def clear(self):
        await self.send(event="clearAudio", streamId=self.stream)


class Pcm(OnSocket):
    rate = 16_000

    async def receive(self):
        self.greet()
        async for data in self.socket:
            await self.hear(np.frombuffer(data, "<i2"), self.rate)

    async def play(self, audio):
        data = audio.tobytes()
        await self.socket.send(data[:33])  # a message need not end with a sample
        await self.socket.send(data[33:])

    async def clear(self):
        await self.send(type="clear")


class Pipecat(OnSocket):
    rate = 24_000

    async def receive(self):
        async for data in self.socket:
            frame = FRAMES.Frame.FromString(data)
            if frame.WhichOneof("frame") == "message":
                self.note(json.loads(frame.message.data))
                self.greet()
            else:
                await self.hear(np.frombuffer(frame.audio.audio, "<i2"), frame.audio.sample_rate)

    async def play(self, audio):
        frame = {"audio": audio.tobytes(), "sample_rate": self.rate, "num_channels": 1}
        await self.socket.send(FRAMES.Frame(audio=frame).SerializeToString())

    async def clear(self):
        await self.socket.send(FRAMES.Frame(interruption={"id": 1}).SerializeToString())


class Realtime(OnSocket):
    rate = 24_000

    async def receive(self):
        audio = {"format": {"type": "audio/pcm", "rate": 24_000}}
        audio = {"input": audio | {"turn_detection": {"type": "server_vad"}}, "output": audio}
        await self.send(type="session.created", session={"type": "realtime", "audio": audio})
        self.greet()
        async for text in self.socket:
            message = json.loads(text)
            if self.note(message) == "input_audio_buffer.append":
                await self.hear(np.frombuffer(base64.b64decode(message["audio"]), "<i2"), 24_000)

    async def play(self, audio):
        delta = {"item_id": f"item_{self.utterances}", "delta": b64(audio.tobytes())}
        await self.send(type="response.output_audio.delta", **delta)

    async def clear(self):
        await self.send(type="input_audio_buffer.speech_started")


class LiveKit(Agent):
    rate = 48_000

    async def receive(self, port):
        from livekit.protocol.agent_pb.agent_session import AgentSessionMessage

        self.message = AgentSessionMessage
        while True:
            with suppress(ConnectionError):
                reader, self.writer = await asyncio.open_connection("127.0.0.1", port)
                break
            await asyncio.sleep(0.1)
        self.began = time.time()
        self.greet()
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                size = int.from_bytes(await reader.readexactly(4), "big")
                message = self.message.FromString(await reader.readexactly(size))
                if message.WhichOneof("message") == "audio_playback_finished":
                    self.mark_came_back()
                else:
                    await self.hear(np.frombuffer(message.audio_input.data, "<i2"), self.rate)

    def send(self, **fields):
        data = self.message(**fields).SerializeToString()
        self.writer.write(len(data).to_bytes(4, "big") + data)

    async def play(self, audio):
        shape = {"sample_rate": self.rate, "num_channels": 1, "samples_per_channel": len(audio)}
        self.send(audio_output={"data": audio.tobytes(), **shape})

    async def finished(self):
        self.send(audio_playback_flush={})

    async def clear(self):
        self.send(audio_playback_clear={})


class WebRtc(Agent):
    """Its delay is from packet to packet: it allows for its own jitter buffer and encoder."""

    rate = 48_000
    BUFFER_S, ENCODER_S = 0.08, 0.0065
    tone = (0, 0)  # from when to when

    async def receive(self, track):
        from aiortc.mediastreams import MediaStreamError

        with suppress(MediaStreamError):
            while True:
                samples = (await track.recv()).to_ndarray()[0, ::2]
                await self.hear(samples, self.rate, time.time() - self.BUFFER_S)

    async def speak(self, since, delay):
        start = since + delay / 1000 - self.ENCODER_S
        self.log["answers"].append(delay)
        self.tone = start, start + self.manner.reply / 1000

    async def clear(self):
        self.tone = (0, 0)

    def track(self):
        import av
        from aiortc import MediaStreamTrack

        async def frames():
            self.began = time.time()
            self.greet()
            for pts in range(0, 2**40, 960):
                await asyncio.sleep(self.began + pts / self.rate - time.time())
                since = (pts + np.arange(960)) / self.rate
                is_on = (self.tone[0] <= self.began + since) & (self.began + since < self.tone[1])
                audio = (8000 * is_on * np.cos(2 * np.pi * 440 * since)).astype("<i2")
                frame = av.AudioFrame.from_ndarray(audio[None], layout="mono")
                frame.sample_rate, frame.pts, frame.time_base = 48_000, pts, Fraction(1, 48_000)
                yield frame

        track = type("Track", (MediaStreamTrack,), {"kind": "audio", "recv": None})()
        track.recv = frames().__anext__
        return track


async def serve_webrtc(port, manner):
    from aiohttp import web
    from aiortc import RTCConfiguration, RTCPeerConnection, RTCSessionDescription

    calls = []

    async def offer(request):
        body, agent = await request.json(), WebRtc(manner)
        peer = RTCPeerConnection(RTCConfiguration(iceServers=[]))
        agent.close = peer.close
        await peer.setRemoteDescription(RTCSessionDescription(body["sdp"], body["type"]))
        peer.addTrack(agent.track())
        calls.append(asyncio.create_task(agent.serve(agent.receive(peer.getReceivers()[0].track))))
        await peer.setLocalDescription(await peer.createAnswer())
        return web.json_response({"sdp": peer.localDescription.sdp, "type": "answer"})

    app = web.Application()
    app.router.add_post("/api/offer", offer)
    runner = web.AppRunner(app)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", port).start()
    await asyncio.Future()


def pipecat_frames():
    """Pipecat's own generated module, without the seconds that its package takes to load."""
    from importlib import util

    path = os.path.join(os.path.dirname(util.find_spec("pipecat").origin), "frames/protobufs")
    sys.path.append(path)
    import frames_pb2

    return frames_pb2


async def serve_websockets(port):
    from websockets.asyncio.server import serve
    from websockets.exceptions import ConnectionClosed

    agents = {
        each.__name__.lower(): each for each in (Twilio, Telnyx, Plivo, Pcm, Pipecat, Realtime)
    }

    def route(socket, request):
        if urlsplit(request.path).path.strip("/") not in agents:
            return socket.respond(404, "no such path")
        return None

    async def handle(socket):
        url = urlsplit(socket.request.path)
        agent = agents[url.path.strip("/")](Manner.of(url.query), socket)
        print("a call with", agent.log["headers"], flush=True)
        with suppress(ConnectionClosed):
            await agent.serve(agent.receive())

    async with serve(handle, "127.0.0.1", port, process_request=route) as server:
        await server.serve_forever()


async def main(port, kind=None, query=""):
    if kind == "livekit":
        agent = LiveKit(Manner.of(query))
        await agent.serve(agent.receive(int(port)))
    elif kind == "webrtc":
        await serve_webrtc(int(port), Manner.of(query))
    else:
        await serve_websockets(int(port))


if __name__ == "__main__":
    FRAMES = pipecat_frames()
    asyncio.run(main(*sys.argv[1:]))
