"""A Pipecat bot with nothing of otelvoice in it. Its caller and services are stand-ins.

pip install '.[pipecat]'
otelvoice run --out run -- python examples/pipecat_bot.py
"""

import asyncio
import sys

from loguru import logger
from pipecat.frames import frames
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineWorker
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.processors.aggregators.llm_response_universal import (
    LLMContextAggregatorPair,
    LLMUserAggregatorParams,
)
from pipecat.services.llm_service import LLMService
from pipecat.services.settings import TTSSettings
from pipecat.services.tts_service import TTSService
from pipecat.transports.base_output import BaseOutputTransport
from pipecat.transports.base_transport import TransportParams
from pipecat.turns.user_stop import SpeechTimeoutUserTurnStopStrategy
from pipecat.turns.user_turn_strategies import UserTurnStrategies
from pipecat.workers.runner import WorkerRunner


class LLM(LLMService):
    async def process_frame(self, frame, direction):
        await super().process_frame(frame, direction)
        if not isinstance(frame, frames.LLMContextFrame):
            await self.push_frame(frame, direction)
            return
        await self.push_frame(frames.LLMFullResponseStartFrame())
        await asyncio.sleep(0.3)
        for token in ("We ", "open ", "at ", "nine."):
            await self.push_frame(frames.LLMTextFrame(token))
            await asyncio.sleep(0.02)
        await self.push_frame(frames.LLMFullResponseEndFrame())


class TTS(TTSService):
    def __init__(self):
        settings = TTSSettings(model="hum", voice="hum", language="en")
        super().__init__(settings=settings, push_start_frame=True, push_stop_frames=True)

    async def run_tts(self, text, context_id):
        await asyncio.sleep(0.15)
        half_a_second = b"\x00\x10" * (self.sample_rate // 2)
        yield frames.TTSAudioRawFrame(half_a_second, self.sample_rate, 1, context_id=context_id)


class Line(BaseOutputTransport):
    def __init__(self):
        super().__init__(TransportParams(audio_out_enabled=True, audio_out_end_silence_secs=0))

    async def start(self, frame):
        await super().start(frame)
        await self.set_transport_ready(frame)

    async def write_audio_frame(self, frame):
        await asyncio.sleep(frame.num_frames / frame.sample_rate)
        return True


async def call(worker):
    """Sends the frames that a VAD and an STT service would."""
    for _ in range(3):
        await asyncio.sleep(0.5)
        await worker.queue_frame(frames.VADUserStartedSpeakingFrame())
        await asyncio.sleep(0.7)
        await worker.queue_frame(frames.VADUserStoppedSpeakingFrame(stop_secs=0.2))
        await asyncio.sleep(0.1)
        await worker.queue_frame(
            frames.TranscriptionFrame("When do you open?", "caller", "", finalized=True)
        )
        await asyncio.sleep(2)
    await worker.stop_when_done()


async def main():
    strategies = UserTurnStrategies(stop=[SpeechTimeoutUserTurnStopStrategy()])
    user, assistant = LLMContextAggregatorPair(
        LLMContext(), user_params=LLMUserAggregatorParams(user_turn_strategies=strategies)
    )
    worker = PipelineWorker(Pipeline([user, LLM(), TTS(), Line(), assistant]))
    started = asyncio.Event()
    worker.add_event_handler("on_pipeline_started", lambda *_: started.set())
    runner = WorkerRunner()
    await runner.add_workers(worker)
    running = asyncio.create_task(runner.run())
    await started.wait()
    await asyncio.gather(call(worker), running)


if __name__ == "__main__":
    logger.remove()
    logger.add(sys.stderr, level="CRITICAL")
    asyncio.run(main())
