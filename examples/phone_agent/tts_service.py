"""A TTS in a service of its own, whose spans join the agent's trace. It only hums.

python tts_service.py PORT
"""

import asyncio
import sys

from opentelemetry import propagate, trace
from websockets.asyncio.server import serve
from websockets.exceptions import ConnectionClosed

import otelvoice

HUM = bytes([0x20] * 20 + [0xA0] * 20) * 60  # 300 ms of μ-law

tracer = trace.get_tracer("tts-service")


async def speak(socket):
    parent = propagate.extract(dict(socket.request.headers))
    with tracer.start_as_current_span("synthesise", parent, trace.SpanKind.SERVER) as span:
        try:
            words = (await socket.recv()).split()
            await asyncio.sleep(0.12)
            for _ in words:
                await socket.send(HUM)
                await asyncio.sleep(0.03)
        except ConnectionClosed:
            span.add_event("the agent was interrupted")


async def main(port):
    async with serve(speak, "127.0.0.1", int(port)) as server:
        await server.serve_forever()


if __name__ == "__main__":
    otelvoice.configure("run", service="tts")
    asyncio.run(main(sys.argv[1]))
