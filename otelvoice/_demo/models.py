"""Loads and warms the models."""

from pathlib import Path

import soxr

from otelvoice._agent.asr import BufferingRecogniser, Moonshine
from otelvoice._agent.filler import Filler
from otelvoice._agent.interfaces import RATE, LanguageModel, Synthesiser, Transcriber
from otelvoice._agent.levers import AgentResources
from otelvoice._agent.normalise import Normaliser
from otelvoice._agent.pipeline import Agent
from otelvoice._agent.retrieval import KnowledgeBase, MiniLMEmbedder, shop_paragraphs
from otelvoice._agent.text import MAX_TOKENS, short_prompt
from otelvoice._agent.tts import PiperSynthesiser
from otelvoice._demo.own_data import own_paragraphs, own_queries
from otelvoice._demo.queries import Query, write_queries

CALLER_VOICE, _AGENT_VOICE = "john", "ljspeech"


class Models:
    """The agent and its questions. `queries` and `kb` are the user's own, if any."""

    def __init__(
        self, out: Path, llm: LanguageModel, queries: Path | None = None, kb: Path | None = None
    ) -> None:
        self._knowledge = _knowledge(kb)
        self.queries: list[Query] = (
            own_queries(queries, out / "own-queries")
            if queries
            else write_queries(out / "queries", PiperSynthesiser(CALLER_VOICE), has_facts=not kb)
        )
        self.asked = [query for query in self.queries if query.is_asked]
        self._asr = Moonshine()
        voice = PiperSynthesiser(_AGENT_VOICE)
        self.agent = Agent(BufferingRecogniser(self._asr), self._knowledge, llm, voice)

    def eager_resources(self) -> AgentResources:
        return eager_resources(self._asr, self._knowledge, self.agent.llm, self.agent.tts)


def phone_resources(llm: LanguageModel, kb: Path | None) -> AgentResources:
    return eager_resources(Moonshine(), _knowledge(kb), llm, PiperSynthesiser(_AGENT_VOICE))


def eager_resources(
    asr: Transcriber, knowledge: KnowledgeBase, llm: LanguageModel, voice: Synthesiser
) -> AgentResources:
    """Each model is run once, since its first use is slow."""
    fallback, question = PiperSynthesiser(CALLER_VOICE), "Do you sell helmets?"
    asr.transcribe(soxr.resample(fallback.synthesise(question), fallback.rate, RATE))
    messages = short_prompt(question, knowledge.best_passage(question).text)
    list(llm.stream_on_demand(messages, MAX_TOKENS, len(messages) - 1))
    normalise = Normaliser(knowledge.paragraphs)
    return AgentResources(asr, normalise, knowledge, llm, (voice, fallback), Filler(voice))


def _knowledge(kb: Path | None) -> KnowledgeBase:
    paragraphs = own_paragraphs(kb) if kb else shop_paragraphs()
    return KnowledgeBase(MiniLMEmbedder(), paragraphs)
