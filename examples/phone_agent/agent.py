"""A phone agent on Twilio's media streams, traced by hand. Its ASR and LLM only sleep.

python agent.py PORT TTS_URL
"""

import asyncio
import base64
import json
import sys

from websockets.asyncio.client import connect
from websockets.asyncio.server import serve

import otelvoice

BYTES_A_MS = 8  # μ-law at 8 kHz
FRAME_MS = 20
VOICE_MS = 100  # of sound, before it counts as speech
GAP_MS = 400  # of silence, before the turn is over


def is_loud(mulaw):
    # μ-law stores the magnitude inverted, in the low seven bits.
    return sum(~byte & 0x7F for byte in mulaw) > 40 * len(mulaw)


async def think(question):
    await asyncio.sleep(0.25)
    for token in ("We ", "open ", "at ", "nine."):
        yield token
        await asyncio.sleep(0.02)


async def synthesise(url, text, headers):
    async with connect(url, additional_headers=headers, proxy=None) as service:
        await service.send(text)
        async for audio in service:
            yield audio


class Call:
    def __init__(self, socket, tts_url, start):
        self.socket, self.tts_url = socket, tts_url
        self.stream_sid, self.call_sid = start["streamSid"], start["callSid"]
        # Counted in samples, which a busy event loop cannot bend.
        self.voice_ms = self.silence_ms = 0
        self.is_speaking = False
        self.replies = 0
        self.turn = self.answering = None
        self.has_played = False
        self.on_mark = {}

    async def hear(self, mulaw):
        ms = len(mulaw) / BYTES_A_MS
        loud = is_loud(mulaw)
        self.voice_ms = self.voice_ms + ms if loud else 0
        self.silence_ms = 0 if loud else self.silence_ms + ms
        if not self.is_speaking and self.voice_ms >= VOICE_MS:
            self.is_speaking = True
            await self.interrupt(ago_ms=self.voice_ms)
        elif self.is_speaking and self.silence_ms >= GAP_MS:
            self.is_speaking = self.has_played = False
            self.turn = otelvoice.start_turn(conversation=self.call_sid)
            self.turn.endpoint(silence_ms=self.silence_ms)
            self.answering = asyncio.create_task(self.answer(self.turn))

    async def answer(self, turn):
        self.replies += 1
        with turn:
            with turn.stage("asr_final"):
                await asyncio.sleep(0.08)
            tokens = turn.stream("llm", think("When do you open?"))
            text = "".join([token async for token in tokens])
            with turn.stage("tts", after=tokens) as tts:
                is_first = True
                async for audio in tts.stream(synthesise(self.tts_url, text, tts.headers())):
                    if is_first:
                        # Twilio returns a mark once all before it has played: so, after one frame.
                        frame = FRAME_MS * BYTES_A_MS
                        await self.play(audio[:frame])
                        await self.mark("start", lambda: self.started_playing(turn))
                        audio, is_first = audio[frame:], False
                    await self.play(audio)
            await self.mark("end", lambda: self.stopped_playing(turn))

    def started_playing(self, turn):
        self.has_played = True
        # An estimate: it includes the mark's way back, and not the way to the caller's ear.
        turn.mark("playback_start", ago_ms=FRAME_MS, estimated=True)

    def stopped_playing(self, turn):
        turn.mark("playback_stop", estimated=True)
        if turn is self.turn:
            self.turn = None

    async def interrupt(self, ago_ms):
        turn = self.abandon(ago_ms)
        if turn and self.has_played:
            turn.mark("barge_in", ago_ms=ago_ms)
            await self.mark("cleared", lambda: self.stopped_playing(turn))
        if turn:
            await self.send("clear")

    def abandon(self, ago_ms=0):
        turn, self.turn = self.turn, None
        if turn:
            self.answering.cancel()
            self.on_mark.clear()  # `clear` returns every mark, though its audio never played
            if not self.has_played:
                turn.mark("gave_up", ago_ms=ago_ms)
        return turn

    async def play(self, mulaw):
        await self.send("media", media={"payload": base64.b64encode(mulaw).decode()})

    async def mark(self, name, on_played):
        name = f"{name}-{self.replies}"
        self.on_mark[name] = on_played
        await self.send("mark", mark={"name": name})

    async def send(self, event, **fields):
        await self.socket.send(json.dumps({"event": event, "streamSid": self.stream_sid, **fields}))


async def handle(socket, tts_url):
    call = None
    try:
        async for text in socket:
            message = json.loads(text)
            if message["event"] == "start":
                call = Call(socket, tts_url, message["start"])
            elif message["event"] == "media":
                await call.hear(base64.b64decode(message["media"]["payload"]))
            elif message["event"] == "mark" and message["mark"]["name"] in call.on_mark:
                call.on_mark.pop(message["mark"]["name"])()
            elif message["event"] == "stop":
                break
    finally:
        if call:
            call.abandon()


async def main(port, tts_url):
    async with serve(lambda socket: handle(socket, tts_url), "127.0.0.1", int(port)) as server:
        await server.serve_forever()


if __name__ == "__main__":
    otelvoice.configure("run", service="phone-agent")
    asyncio.run(main(*sys.argv[1:]))
