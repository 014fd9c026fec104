"""A real Pipecat bot on each of its transports. Only its STT, LLM and TTS are stand-ins.

python pipecat_bot.py PORT    # /ws (the phone providers), /ws-client, /pcm and /api/offer
"""

import asyncio
import sys

import numpy as np
import uvicorn
from fastapi import BackgroundTasks, FastAPI, WebSocket
from loguru import logger
from pipecat.audio.vad.silero import SileroVADAnalyzer
from pipecat.frames import frames
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineWorker
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.processors.aggregators.llm_response_universal import (
    LLMContextAggregatorPair,
    LLMUserAggregatorParams,
)
from pipecat.runner.utils import parse_telephony_websocket
from pipecat.serializers.base_serializer import FrameSerializer
from pipecat.serializers.plivo import PlivoFrameSerializer as Plivo
from pipecat.serializers.protobuf import ProtobufFrameSerializer
from pipecat.serializers.telnyx import TelnyxFrameSerializer as Telnyx
from pipecat.serializers.twilio import TwilioFrameSerializer as Twilio
from pipecat.services.llm_service import LLMService
from pipecat.services.settings import STTSettings, TTSSettings
from pipecat.services.stt_service import STTService
from pipecat.services.tts_service import TTSService
from pipecat.transports.base_transport import TransportParams
from pipecat.transports.smallwebrtc.request_handler import (
    SmallWebRTCRequest,
    SmallWebRTCRequestHandler,
)
from pipecat.transports.smallwebrtc.transport import SmallWebRTCTransport
from pipecat.transports.websocket.fastapi import FastAPIWebsocketParams, FastAPIWebsocketTransport
from pipecat.turns.user_stop import SpeechTimeoutUserTurnStopStrategy
from pipecat.turns.user_turn_strategies import UserTurnStrategies
from pipecat.workers.runner import WorkerRunner

LLM_S, TTS_S, REPLY_S = 0.3, 0.15, 2.5
AUDIO = {"audio_in_enabled": True, "audio_out_enabled": True}

app, webrtc = FastAPI(), SmallWebRTCRequestHandler(ice_servers=[])


class STT(STTService):
    def __init__(self):
        super().__init__(settings=STTSettings(model="fixed", language="en"), ttfs_p99_latency=0.35)

    async def run_stt(self, audio):
        yield None

    async def process_frame(self, frame, direction):
        await super().process_frame(frame, direction)
        if isinstance(frame, frames.VADUserStoppedSpeakingFrame):
            self.create_task(self.finalise())

    async def finalise(self):
        await asyncio.sleep(0.1)
        await self.push_frame(frames.TranscriptionFrame("Open?", "caller", "", finalized=True))


class LLM(LLMService):
    async def process_frame(self, frame, direction):
        await super().process_frame(frame, direction)
        if not isinstance(frame, frames.LLMContextFrame):
            await self.push_frame(frame, direction)
            return
        await self.push_frame(frames.LLMFullResponseStartFrame())
        await asyncio.sleep(LLM_S)
        await self.push_frame(frames.LLMTextFrame("We open at nine."))
        await self.push_frame(frames.LLMFullResponseEndFrame())


class TTS(TTSService):
    def __init__(self):
        settings = TTSSettings(model="hum", voice="hum", language="en")
        super().__init__(settings=settings, push_start_frame=True, push_stop_frames=True)

    async def run_tts(self, text, context_id):
        await asyncio.sleep(TTS_S)
        time = np.arange(round(self.sample_rate * (REPLY_S if "nine" in text else 0.4)))
        hum = (8000 * np.sin(time * 2 * np.pi * 300 / self.sample_rate)).astype("<i2").tobytes()
        yield frames.TTSAudioRawFrame(hum, self.sample_rate, 1, context_id=context_id)


class RawSerializer(FrameSerializer):
    async def serialize(self, frame):
        return frame.audio if isinstance(frame, frames.OutputAudioRawFrame) else None

    async def deserialize(self, data):
        return frames.InputAudioRawFrame(data, 16_000, 1)


async def run_bot(transport, *, has_rtvi_client=False):
    params = LLMUserAggregatorParams(
        vad_analyzer=SileroVADAnalyzer(),
        user_turn_strategies=UserTurnStrategies(
            stop=[SpeechTimeoutUserTurnStopStrategy(user_speech_timeout=0.2)]
        ),
    )
    user, assistant = LLMContextAggregatorPair(LLMContext(), user_params=params)
    worker = PipelineWorker(
        Pipeline([transport.input(), STT(), user, LLM(), TTS(), transport.output(), assistant])
    )

    async def greet(*_):
        await worker.queue_frame(frames.TTSSpeakFrame("Hello."))

    async def stop(*_):
        await worker.cancel()

    if has_rtvi_client:
        worker.rtvi.add_event_handler("on_client_ready", greet)
    else:
        transport.add_event_handler("on_client_connected", greet)
    transport.add_event_handler("on_client_disconnected", stop)
    runner = WorkerRunner(handle_sigint=False)
    await runner.add_workers(worker)
    await runner.run()


def on_socket(socket, serializer, **more):
    params = FastAPIWebsocketParams(serializer=serializer, **AUDIO, **more)
    return FastAPIWebsocketTransport(socket, params)


@app.websocket("/ws")
async def phone(socket: WebSocket):
    await socket.accept()
    provider, call = await parse_telephony_websocket(socket)
    kind = {"twilio": Twilio, "telnyx": Telnyx, "plivo": Plivo}[provider]
    codecs = [call["outbound_encoding"]] * 2 if kind is Telnyx else []
    params = kind.InputParams(auto_hang_up=False)  # or it would call the provider's API
    await run_bot(
        on_socket(socket, kind(call["stream_id"], *codecs, call["call_id"], params=params))
    )


@app.websocket("/ws-client")
async def protobuf(socket: WebSocket):
    await socket.accept()
    transport = on_socket(socket, ProtobufFrameSerializer(), add_wav_header=True)
    await run_bot(transport, has_rtvi_client=True)


@app.websocket("/pcm")
async def pcm(socket: WebSocket):
    await socket.accept()
    await run_bot(on_socket(socket, RawSerializer(), audio_out_sample_rate=16_000))


@app.post("/api/offer")
async def offer(request: SmallWebRTCRequest, later: BackgroundTasks):
    async def connected(connection):
        transport = SmallWebRTCTransport(connection, TransportParams(**AUDIO))
        later.add_task(run_bot, transport, has_rtvi_client=True)

    return await webrtc.handle_web_request(request, connected)


if __name__ == "__main__":
    logger.remove()
    logger.add(sys.stderr, level="WARNING")
    uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]), log_level="warning")
