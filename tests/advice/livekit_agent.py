"""A LiveKit agent with the real OpenAI plug-in, set up by `Knobs`.

python -m livekit.agents console livekit_agent.py --connect-addr HOST:PORT
"""

import asyncio
import time

from knobs import Knobs
from livekit import agents, rtc
from livekit.agents import inference, tokenize, tts
from livekit.plugins import openai

KNOBS = Knobs.given()
server = agents.AgentServer(host="127.0.0.1", port=0)


class Shop(agents.Agent):
    @agents.function_tool
    async def opening_hours(self):
        """When the shop opens."""
        await asyncio.sleep(KNOBS.tool / 1000)
        return "nine"

    async def on_user_turn_completed(self, turn_ctx, new_message):
        time.sleep(KNOBS.blocking / 1000)
        if KNOBS.retrieval:
            await asyncio.sleep(KNOBS.retrieval / 1000)
            turn_ctx.add_message(role="assistant", content="The shop opens at nine.")

    def llm_node(self, chat_ctx, tools, model_settings):
        if KNOBS.trims_history:
            chat_ctx = chat_ctx.copy().truncate(max_items=1)
        return agents.Agent.default.llm_node(self, chat_ctx, tools, model_settings)

    async def tts_node(self, text, model_settings):
        is_leading = KNOBS.trims_silence
        async for frame in agents.Agent.default.tts_node(self, text, model_settings):
            audio = bytes(frame.data)
            if is_leading:
                audio = audio[(len(audio) - len(audio.lstrip(b"\0"))) // 2 * 2 :]
                is_leading = not audio
            if audio:
                yield rtc.AudioFrame(audio, frame.sample_rate, 1, len(audio) // 2)


@server.rtc_session()
async def answer(context):
    provider = {"api_key": "none", "base_url": KNOBS.url()}
    voice = openai.TTS(response_format="pcm", **provider)
    if KNOBS.short_first_sentence:
        sentences = tokenize.blingfire.SentenceTokenizer(min_sentence_len=1)
        voice = tts.StreamAdapter(tts=voice, sentence_tokenizer=sentences)
    session = agents.AgentSession(
        vad=inference.VAD(min_silence_duration=KNOBS.vad_silence_s or 0.25),
        stt=openai.STT(model="gpt-4o-transcribe", use_realtime=False, **provider),
        llm=openai.LLM(**provider),
        tts=voice,
        turn_handling={
            "turn_detection": "vad",
            "endpointing": {"min_delay": KNOBS.turn_delay_s or 0.5},
            "interruption": {"mode": "vad"},
            "preemptive_generation": {"enabled": KNOBS.preemptive},
        },
        aec_warmup_duration=0,
    )
    agent = Shop(instructions=KNOBS.prompt)
    await session.start(agent, record=False)
    session.say("Hello there.")
    if KNOBS.warms_up:
        await session.llm.chat(chat_ctx=agent.chat_ctx).collect()
