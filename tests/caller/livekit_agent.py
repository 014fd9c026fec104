"""A real LiveKit agent, as the console runs it. Only its STT, LLM and TTS are stand-ins.

python -m livekit.agents console livekit_agent.py --connect-addr HOST:PORT
"""

import asyncio

import numpy as np
from livekit import agents
from livekit.agents import DEFAULT_API_CONNECT_OPTIONS, llm, stt, tts

RATE, LLM_S, TTS_S, REPLY_S = 24_000, 0.3, 0.15, 2.5

server = agents.AgentServer(host="127.0.0.1", port=0)


class STT(stt.STT):
    async def _recognize_impl(self, buffer, **_):
        await asyncio.sleep(0.1)
        heard = stt.SpeechData(language="en", text="When do you open?")
        return stt.SpeechEvent(stt.SpeechEventType.FINAL_TRANSCRIPT, alternatives=[heard])


class LLM(llm.LLM):
    def chat(self, *, chat_ctx, conn_options=DEFAULT_API_CONNECT_OPTIONS, **_):
        return Answer(self, chat_ctx=chat_ctx, tools=[], conn_options=conn_options)


class Answer(llm.LLMStream):
    async def _run(self):
        await asyncio.sleep(LLM_S)
        delta = llm.ChoiceDelta(role="assistant", content="We open at nine.")
        self._event_ch.send_nowait(llm.ChatChunk(id="answer", delta=delta))


class TTS(tts.TTS):
    def synthesize(self, text, *, conn_options=DEFAULT_API_CONNECT_OPTIONS):
        return Hum(tts=self, input_text=text, conn_options=conn_options)


class Hum(tts.ChunkedStream):
    async def _run(self, emitter):
        emitter.initialize(
            request_id="hum", sample_rate=RATE, num_channels=1, mime_type="audio/pcm"
        )
        await asyncio.sleep(TTS_S)
        time = np.arange(round(RATE * (REPLY_S if "nine" in self.input_text else 0.4))) / RATE
        emitter.push((8000 * np.sin(2 * np.pi * 300 * time)).astype("<i2").tobytes())


@server.rtc_session()
async def answer(context):
    session = agents.AgentSession(
        stt=STT(capabilities=stt.STTCapabilities(streaming=False, interim_results=False)),
        llm=LLM(),
        tts=TTS(
            capabilities=tts.TTSCapabilities(streaming=False), sample_rate=RATE, num_channels=1
        ),
        turn_handling={"turn_detection": "vad", "interruption": {"mode": "vad"}},
        aec_warmup_duration=0,
    )
    await session.start(agents.Agent(instructions="You answer a shop's phone."), record=False)
    session.say("Hello.")
