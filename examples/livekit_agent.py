"""A LiveKit agent traced by one line. It needs no room: its caller and models are stand-ins.

pip install '.[livekit]'
python examples/livekit_agent.py
otelvoice report run
"""

import asyncio
import time

from livekit import agents, rtc
from livekit.agents import DEFAULT_API_CONNECT_OPTIONS, llm, stt, tts
from livekit.agents.voice.io import AudioInput, AudioOutput, AudioOutputCapabilities

import otelvoice

RATE = 16_000
QUESTIONS, SECONDS_EACH = 3, 3


class Microphone(AudioInput):
    async def __anext__(self):
        await asyncio.sleep(0.02)
        return rtc.AudioFrame.create(RATE, 1, RATE // 50)


class Speaker(AudioOutput):
    seconds = 0

    async def capture_frame(self, frame):
        await super().capture_frame(frame)
        if not self.seconds:
            self.on_playback_started(created_at=time.time())
        self.seconds += frame.duration

    def flush(self):
        super().flush()
        seconds, self.seconds = self.seconds, 0
        asyncio.get_running_loop().call_later(
            seconds, lambda: self.on_playback_finished(playback_position=seconds, interrupted=False)
        )

    def clear_buffer(self):
        pass


class STT(stt.STT):
    async def _recognize_impl(self, buffer, **_):
        raise NotImplementedError("it only streams")

    def stream(self, *, conn_options=DEFAULT_API_CONNECT_OPTIONS, **_):
        return Caller(stt=self, conn_options=conn_options)


class Caller(stt.RecognizeStream):
    async def _run(self):
        kinds, send = stt.SpeechEventType, self._event_ch.send_nowait
        question = stt.SpeechData(language="en", text="When do you open?")
        for _ in range(QUESTIONS):
            send(stt.SpeechEvent(kinds.START_OF_SPEECH))
            await asyncio.sleep(0.8)
            send(stt.SpeechEvent(kinds.FINAL_TRANSCRIPT, alternatives=[question]))
            send(stt.SpeechEvent(kinds.END_OF_SPEECH))
            await asyncio.sleep(SECONDS_EACH - 0.8)


class LLM(llm.LLM):
    def chat(self, *, chat_ctx, conn_options=DEFAULT_API_CONNECT_OPTIONS, **_):
        return Answer(self, chat_ctx=chat_ctx, tools=[], conn_options=conn_options)


class Answer(llm.LLMStream):
    async def _run(self):
        await asyncio.sleep(0.3)
        delta = llm.ChoiceDelta(role="assistant", content="We open at nine.")
        self._event_ch.send_nowait(llm.ChatChunk(id="answer", delta=delta))


class TTS(tts.TTS):
    def synthesize(self, text, *, conn_options=DEFAULT_API_CONNECT_OPTIONS):
        return Speech(tts=self, input_text=text, conn_options=conn_options)


class Speech(tts.ChunkedStream):
    async def _run(self, output_emitter):
        output_emitter.initialize(
            request_id="speech", sample_rate=RATE, num_channels=1, mime_type="audio/pcm"
        )
        await asyncio.sleep(0.15)
        output_emitter.push(b"\x00\x10" * (RATE // 2))


class Shop(agents.Agent):
    async def on_user_turn_completed(self, turn_ctx, new_message):
        await asyncio.sleep(0.1)  # a search of the knowledge base
        turn_ctx.add_message(role="system", content="The shop opens at nine.")


async def main():
    session = agents.AgentSession(
        stt=STT(capabilities=stt.STTCapabilities(streaming=True, interim_results=False)),
        llm=LLM(),
        tts=TTS(
            capabilities=tts.TTSCapabilities(streaming=False), sample_rate=RATE, num_channels=1
        ),
        vad=None,
        turn_handling={"turn_detection": "stt", "interruption": {"mode": "vad"}},
    )
    session.input.audio = Microphone(label="microphone")
    session.output.audio = Speaker(
        label="speaker", capabilities=AudioOutputCapabilities(pause=False)
    )
    await session.start(Shop(instructions="You answer a shop's phone."), record=False)
    await asyncio.sleep(QUESTIONS * SECONDS_EACH)
    await session.aclose()


if __name__ == "__main__":
    otelvoice.instrument("run")
    asyncio.run(main())
