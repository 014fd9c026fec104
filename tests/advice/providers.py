"""Stand-ins for OpenAI's STT, LLM and TTS, and for Cartesia's socket, with set delays.

python providers.py PORT
"""

import asyncio
import base64
import json
import sys
import time
from collections import Counter
from contextlib import suppress

import numpy as np
import uvicorn
from fastapi import FastAPI, Request, WebSocket, WebSocketDisconnect
from fastapi.responses import JSONResponse, StreamingResponse
from knobs import Knobs

RATE, PIECE_S, SECONDS_A_WORD = 24_000, 0.02, 0.1
SHORT = "Certainly. We open at nine on every day of the week."
LONG = "We open at nine on every day of the week, and we close again at five. Goodbye for now."

app, requests = FastAPI(), Counter()
AT = "/{call}/{knobs}/v1"


async def paced(pieces, first_ms, apart_ms):
    began = time.monotonic()
    for number, piece in enumerate(pieces):
        await asyncio.sleep(began + (first_ms + number * apart_ms) / 1000 - time.monotonic())
        yield piece


def voice(text, knobs, rate=RATE):
    seconds = np.arange(round(rate * (0.63 + SECONDS_A_WORD * len(text.split())))) / rate
    silence = np.zeros(rate * knobs.leading_silence // 1000)
    audio = np.concatenate([silence, 8000 * np.cos(2 * np.pi * 300 * seconds)]).astype("<i2")
    step = round(rate * PIECE_S)
    pieces = [audio[start : start + step].tobytes() for start in range(0, len(audio), step)]
    return paced(pieces, knobs.tts, 1000 * PIECE_S / knobs.tts_speed)


@app.post(AT + "/audio/transcriptions")
async def transcribe(knobs: str, request: Request):
    await asyncio.gather(request.body(), asyncio.sleep(Knobs(**json.loads(knobs)).stt / 1000))
    return {"text": "When do you open?"}


@app.post(AT + "/chat/completions")
async def chat(call: str, knobs: str, request: Request):
    knobs, body = Knobs(**json.loads(knobs)), await request.json()
    messages = body["messages"]
    requests[call] += 1
    if knobs.failure and requests[call] % 3 == 2:
        await asyncio.sleep(knobs.failure / 1000)
        return JSONResponse({"error": {"message": "overloaded"}}, 503)
    exchanges = sum(message["role"] == "user" for message in messages) - 1
    first_ms = knobs.llm + knobs.growth * exchanges + knobs.cold * (requests[call] == 1)
    if knobs.tool and messages[-1]["role"] == "user":
        function = {"name": "opening_hours", "arguments": "{}"}
        tool = {"index": 0, "id": f"call{requests[call]}", "type": "function", "function": function}
        deltas, reason = [{"tool_calls": [tool]}], "tool_calls"
    else:
        words = (SHORT if "one word" in json.dumps(messages) else LONG).split()
        deltas = [{"content": " " * bool(place) + word} for place, word in enumerate(words)]
        reason = "stop"
    choices = [{"delta": delta} for delta in deltas] + [{"delta": {}, "finish_reason": reason}]
    about = {"id": "reply", "object": "chat.completion.chunk", "created": 0, "model": body["model"]}
    events = [json.dumps(about | {"choices": [{"index": 0} | choice]}) for choice in choices]
    lines = [f"data: {event}\n\n" for event in (*events, "[DONE]")]
    return StreamingResponse(paced(lines, first_ms, knobs.token), media_type="text/event-stream")


@app.post(AT + "/audio/speech")
async def speak(knobs: str, request: Request):
    audio = voice((await request.json())["input"], Knobs(**json.loads(knobs)))
    return StreamingResponse(audio, media_type="audio/pcm")


@app.websocket(AT + "/socket")
async def speak_on_a_socket(knobs: str, socket: WebSocket):
    """It begins once it has two words, as a real one must see a little ahead."""
    knobs, words, speaking = Knobs(**json.loads(knobs)), Counter(), {}

    async def say(context, rate):
        async for piece in voice(SHORT, knobs, rate):
            data = base64.b64encode(piece).decode()
            await socket.send_json({"type": "chunk", "context_id": context, "data": data})

    await socket.accept()
    with suppress(WebSocketDisconnect):
        while message := await socket.receive_json():
            context = message["context_id"]
            words[context] += len(message.get("transcript", "").split())
            if words[context] >= 2 and context not in speaking:
                rate = message["output_format"]["sample_rate"]
                speaking[context] = asyncio.create_task(say(context, rate))
            if message.get("continue") is False and context in speaking:
                await speaking[context]
                await socket.send_json({"type": "done", "context_id": context})


if __name__ == "__main__":
    uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]), log_level="warning")
