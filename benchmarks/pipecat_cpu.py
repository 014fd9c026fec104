"""The CPU that a Pipecat bot takes with and without `otelvoice run`, listening included.

The pipeline has Silero's VAD, an STT, an LLM, a TTS and both transports, with 20 ms frames of
speech. The services only sleep, no audio is encoded for a network, and without --turn-model a timer
ends each turn, so a real bot takes more than this baseline. Both processes run at once on one core,
so that a busy spell slows both. All their threads count, from the first frame to the last write.
"""

import argparse
import asyncio
import os
import runpy
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile
import soxr

ROOT = Path(__file__).parents[1]
RATE, FRAME_S, TURN_S = 16_000, 0.02, 7.5
REPLY = "We open at nine in the morning. On Saturday, we close at four."


def speech(name, rate):
    audio, own_rate = soundfile.read(ROOT / f"otelvoice/_caller/utterances/{name}.flac")
    return soxr.resample(audio, own_rate, rate) * 20_000


def build_call(has_turn_model):
    from pipecat.audio.vad.silero import SileroVADAnalyzer
    from pipecat.services.settings import STTSettings
    from pipecat.services.stt_service import SegmentedSTTService
    from pipecat.transports.base_input import BaseInputTransport

    bot = argparse.Namespace(**runpy.run_path(ROOT / "examples/pipecat_bot.py"))
    frames = bot.frames
    bot.logger.remove()
    question = np.pad(speech("delivery", RATE), (RATE // 2, 8 * RATE))[: round(TURN_S * RATE)]
    question += np.random.default_rng(0).normal(0, 10, len(question))
    said = [row.tobytes() for row in question.astype("<i2").reshape(-1, round(RATE * FRAME_S))]
    sentence = speech("hours", 24_000).astype("<i2").tobytes()

    class Microphone(BaseInputTransport):
        async def start(self, frame):
            await super().start(frame)
            await self.set_transport_ready(frame)

    class STT(SegmentedSTTService):
        async def run_stt(self, audio):
            await asyncio.sleep(0.15)
            yield frames.TranscriptionFrame("How much is home delivery?", "caller", "")

    class LLM(bot.LLMService):
        async def process_frame(self, frame, direction):
            await super().process_frame(frame, direction)
            if not isinstance(frame, frames.LLMContextFrame):
                await self.push_frame(frame, direction)
                return
            await self.push_frame(frames.LLMFullResponseStartFrame())
            await asyncio.sleep(0.3)
            for word in REPLY.split():
                await self.push_frame(frames.LLMTextFrame(f"{word} "))
                await asyncio.sleep(0.02)
            await self.push_frame(frames.LLMFullResponseEndFrame())

    class TTS(bot.TTS):
        async def run_tts(self, text, context_id):
            await asyncio.sleep(0.15)
            for start in range(0, len(sentence), 9_600):
                chunk = sentence[start : start + 9_600]
                yield frames.TTSAudioRawFrame(chunk, 24_000, 1, context_id=context_id)

    async def call(seconds, delay_s, is_set_up):
        timer = bot.UserTurnStrategies(stop=[bot.SpeechTimeoutUserTurnStopStrategy()])
        params = bot.LLMUserAggregatorParams(
            vad_analyzer=SileroVADAnalyzer(), user_turn_strategies=None if has_turn_model else timer
        )
        user, assistant = bot.LLMContextAggregatorPair(bot.LLMContext(), user_params=params)
        microphone = Microphone(bot.TransportParams(audio_in_enabled=True))
        stt = STT(settings=STTSettings(model="sleep", language="en"))
        steps = [microphone, stt, user, LLM(), TTS(), bot.Line(), assistant]
        worker, started = bot.PipelineWorker(bot.Pipeline(steps)), asyncio.Event()
        worker.add_event_handler("on_pipeline_started", lambda *_: started.set())
        runner = bot.WorkerRunner(handle_sigint=False)
        await runner.add_workers(worker)
        running = asyncio.create_task(runner.run())
        await started.wait()
        await is_set_up()
        began = time.monotonic() + delay_s
        for number in range(round(seconds / FRAME_S)):
            await asyncio.sleep(began + number * FRAME_S - time.monotonic())
            frame = frames.InputAudioRawFrame(said[number % len(said)], RATE, 1)
            await microphone.push_audio_frame(frame)
        await worker.stop_when_done()
        await running

    return call


async def serve_calls(calls, seconds, has_turn_model):
    call = build_call(has_turn_model)
    await call(TURN_S, 0, lambda: asyncio.sleep(0))  # loads what is loaded on first use
    barrier = asyncio.Barrier(calls + 1)
    delays = (n * (TURN_S / calls + 0.003) for n in range(calls))

    async def is_set_up():
        await barrier.wait()
        await barrier.wait()

    running = asyncio.gather(*(call(seconds, delay_s, is_set_up) for delay_s in delays))
    await barrier.wait()
    print("ready", flush=True)
    await asyncio.to_thread(input)
    began = time.process_time()
    await barrier.wait()
    await running
    if "otelvoice" in sys.modules:
        sys.modules["otelvoice"].shutdown()
    print(time.process_time() - began, flush=True)


def compare(options, folder, traced_first):
    app = [sys.executable, __file__, "--app", f"--calls={options.calls}"]
    app += [f"--seconds={options.seconds}"] + ["--turn-model"] * options.turn_model
    run = [sys.executable, "-m", "otelvoice", "run", "--out", folder]
    run += ["--record"] * options.record
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    apps = [subprocess.Popen(command, **pipes) for command in (app, [*run, "--", *app])]
    for each in apps:
        assert each.stdout.readline() == "ready\n"
    for each in apps[::-1] if traced_first else apps:
        each.stdin.write("\n")
    bare, traced = (float(each.communicate()[0].split()[0]) for each in apps)
    answered = Path(folder, "turns.jsonl").read_text().count('"answered"') - 1
    share = bare / (options.calls * options.seconds)
    print(
        f"{traced / bare - 1:+.1%}: {traced:.2f} s of CPU against {bare:.2f} s, which is "
        f"{share:.1%} of a core a call. {answered} answered turns were traced."
    )
    return np.array([bare, traced])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--calls", type=int, default=4)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--turn-model", action="store_true")
    parser.add_argument("--record", action="store_true")
    parser.add_argument("--app", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.app:
        asyncio.run(serve_calls(given.calls, given.seconds, given.turn_model))
        sys.exit()
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    totals = np.zeros(2)
    for number in range(given.rounds):
        with tempfile.TemporaryDirectory() as scratch:
            totals += compare(given, scratch, number % 2)
    print(f"In all, `otelvoice run` took {totals[1] / totals[0] - 1:.1%} more CPU.")
