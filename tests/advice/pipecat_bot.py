"""A Pipecat phone bot with the real OpenAI and Cartesia services, set up by `Knobs`.

python pipecat_bot.py PORT
"""

import asyncio
import sys
import time

import uvicorn
from fastapi import FastAPI, WebSocket
from knobs import Knobs
from loguru import logger
from pipecat.adapters.schemas.function_schema import FunctionSchema
from pipecat.adapters.schemas.tools_schema import ToolsSchema
from pipecat.audio.vad.silero import SileroVADAnalyzer
from pipecat.audio.vad.vad_analyzer import VADParams
from pipecat.frames import frames
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineParams, PipelineWorker
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.processors.aggregators.llm_response_universal import (
    LLMContextAggregatorPair,
    LLMUserAggregatorParams,
)
from pipecat.processors.frame_processor import FrameProcessor
from pipecat.runner.utils import parse_telephony_websocket
from pipecat.serializers.twilio import TwilioFrameSerializer
from pipecat.services.cartesia.tts import CartesiaTTSService
from pipecat.services.openai.llm import OpenAILLMService
from pipecat.services.openai.stt import OpenAISTTService
from pipecat.services.openai.tts import OpenAITTSService
from pipecat.services.stt_service import STTService
from pipecat.services.tts_service import TextAggregationMode
from pipecat.transports.websocket.fastapi import FastAPIWebsocketParams, FastAPIWebsocketTransport
from pipecat.turns.user_stop import SpeechTimeoutUserTurnStopStrategy
from pipecat.turns.user_turn_strategies import UserTurnStrategies
from pipecat.workers.runner import WorkerRunner

KNOBS, app = Knobs.given(), FastAPI()


class STT(OpenAISTTService):
    async def push_frame(self, frame, *direction):
        # A segmented service marks each transcript as the last. Many streaming ones do not.
        push = STTService.push_frame if KNOBS.stt_timeout_s else OpenAISTTService.push_frame
        await push(self, frame, *direction)


class TTS(OpenAITTSService):
    @property
    def chunk_size(self):
        return int(self.sample_rate * KNOBS.chunk_s) * 2 if KNOBS.chunk_s else super().chunk_size

    async def run_tts(self, text, context_id):
        is_leading = KNOBS.trims_silence
        async for frame in super().run_tts(text, context_id):
            if is_leading:
                silent = (len(frame.audio) - len(frame.audio.lstrip(b"\0"))) // 2 * 2
                frame.audio = frame.audio[silent:]
                is_leading = not frame.audio
            if frame.audio:
                yield frames.TTSAudioRawFrame(
                    frame.audio, frame.sample_rate, 1, context_id=context_id
                )


class BeforeTheLLM(FrameProcessor):
    async def process_frame(self, frame, direction):
        await super().process_frame(frame, direction)
        if isinstance(frame, frames.LLMContextFrame):
            time.sleep(KNOBS.blocking / 1000)
            await asyncio.sleep(KNOBS.retrieval / 1000)
            if KNOBS.trims_history:
                messages = frame.context.get_messages()
                frame.context.set_messages([messages[0], messages[-1]])
        await self.push_frame(frame, direction)


async def opening_hours(params):
    await asyncio.sleep(KNOBS.tool / 1000)
    await params.result_callback({"opens": 9})


def services(url):
    openai = {"api_key": "none", "base_url": url}
    llm = OpenAILLMService(**openai)
    llm.register_function("opening_hours", opening_hours)
    tts = TTS(sample_rate=24_000, **openai)
    if KNOBS.tts_socket:
        tts = CartesiaTTSService(
            api_key="none",
            url=f"ws{url.removeprefix('http')}/socket",
            settings=CartesiaTTSService.Settings(voice="any"),
            text_aggregation_mode=TextAggregationMode("token" if KNOBS.by_token else "sentence"),
        )
    return STT(ttfs_p99_latency=KNOBS.stt_timeout_s or 1.0, **openai), llm, tts


@app.websocket("/ws")
async def answer(socket: WebSocket):
    await socket.accept()
    _, call = await parse_telephony_websocket(socket)
    offline = TwilioFrameSerializer.InputParams(auto_hang_up=False)
    serializer = TwilioFrameSerializer(call["stream_id"], call["call_id"], params=offline)
    transport = FastAPIWebsocketTransport(
        socket,
        FastAPIWebsocketParams(
            audio_in_enabled=True, audio_out_enabled=True, serializer=serializer
        ),
    )
    stt, llm, tts = services(KNOBS.url())
    tools = ToolsSchema([FunctionSchema("opening_hours", "When the shop opens", {}, [])])
    context = LLMContext([{"role": "system", "content": KNOBS.prompt}], tools)
    strategy = SpeechTimeoutUserTurnStopStrategy(user_speech_timeout=KNOBS.turn_delay_s or 0.2)
    listening = LLMUserAggregatorParams(
        vad_analyzer=SileroVADAnalyzer(params=VADParams(stop_secs=KNOBS.vad_silence_s or 0.2)),
        user_turn_strategies=UserTurnStrategies(stop=[strategy]),
    )
    user, assistant = LLMContextAggregatorPair(context, user_params=listening)
    steps = [transport.input(), stt, user, BeforeTheLLM(), llm, tts, transport.output(), assistant]
    worker = PipelineWorker(Pipeline(steps), params=PipelineParams(audio_out_sample_rate=8_000))

    @transport.event_handler("on_client_connected")
    async def greet(*_):
        await worker.queue_frame(frames.TTSSpeakFrame("Hello there."))
        if KNOBS.warms_up:
            async for _ in await llm.get_chat_completions(context):
                pass

    transport.add_event_handler("on_client_disconnected", lambda *_: worker.cancel())
    runner = WorkerRunner(handle_sigint=False)
    await runner.add_workers(worker)
    await runner.run()


if __name__ == "__main__":
    logger.remove()
    logger.add(sys.stderr, level="ERROR")
    uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]), log_level="warning")
