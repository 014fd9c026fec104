"""Plays Twilio's part, with a caller who listens, barges in, and then goes on too soon.

python caller.py AGENT_URL

It prints, for each thing said, the Unix times of its end and of the sound that followed.
"""

import asyncio
import base64
import itertools
import json
import sys
import time
from collections import deque

from websockets.asyncio.client import connect

FRAME_S, FRAME_BYTES = 0.02, 160
VOICE, SILENCE = b"\x20\xa0" * 80, b"\xff" * 160
STREAM_SID, CALL_SID = "MZ" + "0" * 32, "CA" + "0" * 32


class Line:
    def __init__(self, socket):
        self.socket = socket
        self.buffer = deque()  # frames of audio, and the names of marks
        self.sequence, self.chunks = itertools.count(1), itertools.count(1)
        self.began = time.monotonic()
        self.said = []
        self.is_playing = False

    async def send(self, event, **fields):
        number = str(next(self.sequence))
        message = {"event": event, "sequenceNumber": number, "streamSid": STREAM_SID, **fields}
        await self.socket.send(json.dumps(message))

    async def receive(self):
        async for text in self.socket:
            message = json.loads(text)
            assert message["streamSid"] == STREAM_SID
            if message["event"] == "media":
                audio = base64.b64decode(message["media"]["payload"])
                starts = range(0, len(audio), FRAME_BYTES)
                self.buffer += (audio[start : start + FRAME_BYTES] for start in starts)
            elif message["event"] == "mark":
                self.buffer.append(message["mark"]["name"])
            elif message["event"] == "clear":
                self.buffer = deque(item for item in self.buffer if isinstance(item, str))

    async def tick(self, frame):
        """Play one frame of the agent's, while one of the caller's is spoken."""
        while self.buffer and isinstance(self.buffer[0], str):
            await self.send("mark", mark={"name": self.buffer.popleft()})
        was_playing, self.is_playing = self.is_playing, bool(self.buffer)
        if self.is_playing:
            self.buffer.popleft()
            self.said[-1].setdefault("playback_start", time.time())
        elif was_playing:
            self.said[-1]["playback_stop"] = time.time()
        chunk = next(self.chunks)
        await asyncio.sleep(self.began + chunk * FRAME_S - time.monotonic())
        media = {"track": "inbound", "chunk": str(chunk), "timestamp": str((chunk - 1) * 20)}
        await self.send("media", media=media | {"payload": base64.b64encode(frame).decode()})

    async def say(self):
        if self.is_playing:
            self.said[-1]["barge_in"] = time.time()
        await self.hold(0.6, VOICE)
        self.said.append({"speech_end": time.time()})

    async def hold(self, seconds, frame=SILENCE):
        for _ in range(round(seconds / FRAME_S)):
            await self.tick(frame)

    async def until_playing(self, playing):
        for _ in range(500):
            if self.is_playing == playing:
                return
            await self.tick(SILENCE)
        raise TimeoutError("the agent kept the caller waiting for 10 s")


async def main(url):
    async with connect(url, proxy=None) as socket:
        await socket.send(
            json.dumps({"event": "connected", "protocol": "Call", "version": "1.0.0"})
        )
        line = Line(socket)
        ids = {"streamSid": STREAM_SID, "callSid": CALL_SID}
        audio = {"encoding": "audio/x-mulaw", "sampleRate": 8000, "channels": 1}
        await line.send("start", start=ids | {"tracks": ["inbound"], "mediaFormat": audio})
        receiving = asyncio.create_task(line.receive())
        await line.say()
        await line.until_playing(True)
        await line.hold(0.3)
        await line.say()  # over the answer
        await line.hold(0.5)
        await line.say()  # before the answer
        await line.until_playing(True)
        await line.until_playing(False)
        await line.hold(0.2)
        await line.send("stop", stop={"callSid": CALL_SID})
        await receiving
    print(json.dumps(line.said, indent=1))


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
