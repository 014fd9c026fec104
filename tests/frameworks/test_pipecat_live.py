"""What the observer learns from the objects of a real Pipecat pipeline."""

from importlib.util import find_spec

import pytest

from support.programs import ROOT, require, run_app

BOT = """
import asyncio, runpy, time
otelvoice.instrument("run")
bot = runpy.run_path({example!r})
from pipecat.frames import frames
from pipecat.pipeline.worker_observer import WorkerObserver
from pipecat.processors.frame_processor import FrameProcessor
from pipecat.serializers.twilio import TwilioFrameSerializer
from pipecat.transports.websocket.fastapi import FastAPIWebsocketParams

class Step(FrameProcessor):
    def __init__(self, on_context):
        super().__init__()
        self.on_context = on_context

    async def process_frame(self, frame, direction):
        await super().process_frame(frame, direction)
        if isinstance(frame, frames.LLMContextFrame):
            self.on_context()
        await self.push_frame(frame, direction)

async def call(on_context, **options):
    strategies = bot["UserTurnStrategies"](stop=[bot["SpeechTimeoutUserTurnStopStrategy"]()])
    params = bot["LLMUserAggregatorParams"](user_turn_strategies=strategies)
    user, assistant = bot["LLMContextAggregatorPair"](bot["LLMContext"](), user_params=params)
    line, no_hang_up = bot["Line"](), TwilioFrameSerializer.InputParams(auto_hang_up=False)
    line._params = FastAPIWebsocketParams(
        audio_out_enabled=True, serializer=TwilioFrameSerializer("MZ1", "CA1", params=no_hang_up)
    )
    steps = [user, Step(on_context), bot["LLM"](), bot["TTS"](), line, assistant]
    pipeline = bot["Pipeline"](steps)
    observers = []
    worker = bot["PipelineWorker"](pipeline, observers=observers, **options)
    assert observers == []
    runner = bot["WorkerRunner"]()
    await runner.add_workers(worker)
    running = asyncio.create_task(runner.run())
    await asyncio.sleep(1)
    await worker.queue_frame(frames.VADUserStartedSpeakingFrame())
    await asyncio.sleep(0.5)
    await worker.queue_frame(frames.VADUserStoppedSpeakingFrame(stop_secs=0.2))
    await asyncio.sleep(1.5)
    await worker.queue_frame(frames.TranscriptionFrame("Hello there", "caller", "", finalized=True))
    await asyncio.sleep(2.5)
    await worker.stop_when_done()
    await running

async def main():
    await call(lambda: time.sleep(0.2))
    await call(lambda: asyncio.get_running_loop().call_soon(time.sleep, 0.2), conversation_id="own")
    # In older releases, the observer gets its frames through Pipecat's queue.
    WorkerObserver.__init__ = WorkerObserver.__init__.__wrapped__
    await call(lambda: time.sleep(0.2), conversation_id="queued")

bot["logger"].remove()
asyncio.run(main())
"""


@pytest.mark.realtime
def test_the_calls_id_a_slow_stt_retrieval_and_loop_lag(tmp_path, cli):
    require(find_spec("pipecat"), "pipecat")
    _, errors = run_app(tmp_path, BOT.format(example=str(ROOT / "examples/pipecat_bot.py")))
    assert "otelvoice:" not in errors
    searched, stalled, queued = cli.records(tmp_path / "run")
    assert (searched["conversation_id"], stalled["conversation_id"]) == ("CA1", "own")
    assert min(searched["path"]["retrieve"], queued["path"]["retrieve"]) >= 200
    assert (stalled["stages"]["retrieve"], stalled["loop_lag_ms"] >= 180) == (None, True)
    for record in (searched, stalled, queued):
        # The VAD's 200 ms and the strategy's 600 are the endpoint's, and the rest is the STT's.
        assert record["stages"]["asr_final"] == pytest.approx(
            record["transcript_ms"] - 800, abs=100
        )
        assert "asr_final" not in record["inferred"]
