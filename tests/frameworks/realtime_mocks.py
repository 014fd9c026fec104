"""Loopback servers that speak the OpenAI Realtime and Gemini Live protocols, for the real plug-ins.

Each is given a function that returns the `Reply` to what the caller is saying now.
"""

import asyncio
import base64
import json
import ssl
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import trustme
from aiohttp import web

FRAME_S = 0.02
SILENCE_S = 0.5
CHUNK_PACE_S = 0.1


@dataclass
class Reply:
    heard: str
    audio_s: float  # from the end of the turn to the first audio
    transcript_s: float
    chunks: Callable[[], Iterator[tuple[str, bytes]]]  # each word, and its audio at 24 kHz
    on_transcript: Callable[[], None]
    is_interrupted: Callable[[], bool] = lambda: False


class ServerVAD:
    """Hears the audio that a provider is sent. Its times are seconds into that audio."""

    def __init__(self, rate, silence):
        self._size, self._silence = 2 * round(rate * FRAME_S), silence
        self._buffer, self._speaking = b"", False
        self.now = self.start = self.end = 0.0

    def hear(self, audio):
        self._buffer += audio
        while len(self._buffer) >= self._size:
            frame, self._buffer = self._buffer[: self._size], self._buffer[self._size :]
            self.now += FRAME_S
            if np.abs(np.frombuffer(frame, "<i2")).mean() > 1000:
                if self.now - self.end > self._silence:
                    self.start = self.now - FRAME_S
                self.end = self.now
                if not self._speaking and self.now - self.start >= 0.2:
                    self._speaking = True
                    yield "started"
            elif self._speaking and self.now - self.end > self._silence - FRAME_S / 2:
                self._speaking = False
                yield "stopped"


async def openai_realtime(request, next_reply, *, server_turns):
    socket = web.WebSocketResponse()
    await socket.prepare(request)
    vad, turns = ServerVAD(24_000, SILENCE_S), 0

    async def send(kind, **fields):
        await socket.send_json({"type": kind, "event_id": f"e{time.time_ns()}", **fields})

    async def commit(reply, item_id):
        await send("input_audio_buffer.committed", item_id=item_id)
        item = {"id": item_id, "type": "message", "role": "user", "content": []}
        await send("conversation.item.added", item=item)
        await asyncio.sleep(reply.transcript_s)
        reply.on_transcript()
        done = "conversation.item.input_audio_transcription.completed"
        await send(done, item_id=item_id, content_index=0, transcript=reply.heard)

    async def respond(reply, metadata=None):
        name, said, status = f"reply-{time.time_ns()}", "", "completed"
        item = {"id": name, "type": "message", "role": "assistant", "content": []}
        place = {"response_id": name, "item_id": name, "output_index": 0, "content_index": 0}
        await send(
            "response.created", response={"id": name, "status": "in_progress", "metadata": metadata}
        )
        await asyncio.sleep(reply.audio_s - 0.1)
        await send("response.output_item.added", item=item, **place)
        await send("conversation.item.added", item=item)
        await send("response.content_part.added", part={"type": "audio"}, **place)
        await asyncio.sleep(0.1)
        for word, audio in reply.chunks():
            if reply.is_interrupted():
                status = "cancelled"
                break
            said += word + " "
            await send("response.output_audio_transcript.delta", delta=word + " ", **place)
            await send(
                "response.output_audio.delta", delta=base64.b64encode(audio).decode(), **place
            )
            await asyncio.sleep(CHUNK_PACE_S)
        await send("response.output_audio.done", **place)
        item["content"] = [{"type": "output_audio", "transcript": said}]
        await send("response.output_item.done", item=item, **place)
        usage = {"total_tokens": 30, "input_tokens": 20, "output_tokens": 10}
        await send(
            "response.done",
            response={"id": name, "status": status, "output": [item], "usage": usage},
        )

    await send("session.created", session={})
    async with asyncio.TaskGroup() as tasks:
        async for message in socket:
            event = json.loads(message.data)
            if event["type"] == "session.update":
                await send("session.updated", session={})
            elif event["type"] == "conversation.item.create":
                await send("conversation.item.added", item=event["item"])
            elif event["type"] == "input_audio_buffer.commit":
                turns += 1
                tasks.create_task(commit(next_reply(), f"user-{turns}"))
            elif event["type"] == "response.create":
                tasks.create_task(
                    respond(next_reply(), (event.get("response") or {}).get("metadata"))
                )
            elif event["type"] == "input_audio_buffer.append" and server_turns:
                for change in vad.hear(base64.b64decode(event["audio"])):
                    # As documented, these include the padding before and the silence after.
                    if change == "started":
                        turns += 1
                        at = {"audio_start_ms": max(0, round(vad.start * 1000) - 300)}
                    else:
                        at = {"audio_end_ms": round(vad.now * 1000)}
                    await send(f"input_audio_buffer.speech_{change}", item_id=f"user-{turns}", **at)
                    if change == "stopped":
                        tasks.create_task(commit(next_reply(), f"user-{turns}"))
                        tasks.create_task(respond(next_reply()))
    return socket


async def gemini_live(request, next_reply):
    """It transcribes while the caller speaks, and tells of no start or end of speech."""
    socket = web.WebSocketResponse()
    await socket.prepare(request)
    vad = ServerVAD(16_000, SILENCE_S)

    async def send(**content):
        await socket.send_json({"serverContent": content})

    async def respond(reply):
        await asyncio.sleep(reply.audio_s)
        for word, audio in reply.chunks():
            data = {"mimeType": "audio/pcm;rate=24000", "data": base64.b64encode(audio).decode()}
            await send(modelTurn={"parts": [{"inlineData": data}]})
            await send(outputTranscription={"text": word + " "})
            await asyncio.sleep(CHUNK_PACE_S)
        await send(generationComplete=True)
        await send(turnComplete=True)

    async with asyncio.TaskGroup() as tasks:
        async for message in socket:
            event = {key.replace("_", "").lower(): v for key, v in json.loads(message.data).items()}
            if "setup" in event:
                await socket.send_json({"setupComplete": {}})
            elif any(
                event.get("clientcontent", {}).get(k) for k in ("turnComplete", "turn_complete")
            ):
                tasks.create_task(respond(next_reply()))
            audio = event.get("realtimeinput", {}).get("audio", {}).get("data", "")
            for change in vad.hear(base64.urlsafe_b64decode(audio)):
                reply = next_reply()
                first, rest = reply.heard.split(" ", 1)
                await send(
                    inputTranscription={"text": first if change == "started" else " " + rest}
                )
                if change == "stopped":
                    reply.on_transcript()
                    tasks.create_task(respond(reply))
    return socket


async def serve(routes, *, tls=False):
    """Returns the server, its loopback address and, with `tls`, a context that trusts it."""
    app = web.Application()
    for method, path, mock in routes:

        async def handle(request, mock=mock):
            return await mock(request)

        app.router.add_route(method, path, handle)
    server_tls = client_tls = None
    if tls:  # Google's client will use nothing else
        authority = trustme.CA()
        server_tls, client_tls = (
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER),
            ssl.create_default_context(),
        )
        authority.issue_cert("127.0.0.1").configure_cert(server_tls)
        authority.configure_trust(client_tls)
    server = web.AppRunner(app, shutdown_timeout=1)
    await server.setup()
    await web.TCPSite(server, "127.0.0.1", 0, ssl_context=server_tls).start()
    return server, f"127.0.0.1:{server.addresses[0][1]}", client_tls


def gemini_options(address, client_tls):
    from google.genai.types import HttpOptions

    return HttpOptions(base_url=f"https://{address}", async_client_args={"ssl": client_tls})
