"""Loads and warms the models."""

from pathlib import Path

from otelvoice._agent.asr import SphinxRecogniser
from otelvoice._agent.filler import Filler
from otelvoice._agent.interfaces import LanguageModel
from otelvoice._agent.levers import AgentResources
from otelvoice._agent.normalise import Normaliser
from otelvoice._agent.pipeline import Agent
from otelvoice._agent.retrieval import KnowledgeBase, MiniLMEmbedder, shop_paragraphs
from otelvoice._agent.text import short_prompt
from otelvoice._agent.tts import PiperSynthesiser
from otelvoice._demo.own_data import own_paragraphs, own_queries
from otelvoice._demo.queries import Query, read_audio, write_queries

CALLER_VOICE, _AGENT_VOICE = "john", "ljspeech"


class Models:
    """The agent and its questions. `queries` and `kb` are the user's own, if any."""

    def __init__(
        self, out: Path, llm: LanguageModel, queries: Path | None = None, kb: Path | None = None
    ) -> None:
        paragraphs = own_paragraphs(kb) if kb else shop_paragraphs()
        self.queries: list[Query] = (
            own_queries(queries, out / "own-queries")
            if queries
            else write_queries(out / "queries", PiperSynthesiser(CALLER_VOICE), has_facts=not kb)
        )
        self.asked = [query for query in self.queries if query.is_asked]
        self._knowledge = KnowledgeBase(MiniLMEmbedder(), paragraphs)
        self.agent = Agent(SphinxRecogniser(), self._knowledge, llm, PiperSynthesiser(_AGENT_VOICE))

    def eager_resources(self) -> AgentResources:
        """Each extra model is run once, since its first use is slow."""
        agent, asr = self.agent, SphinxRecogniser(one_pass=True)
        voices = (agent.tts, PiperSynthesiser(CALLER_VOICE))
        normalise = Normaliser(self._knowledge.paragraphs)
        asr.feed(read_audio(self.queries[-1].wav))
        asr.finish()
        question = "do you sell helmets"
        messages = short_prompt(question, self._knowledge.best_passage(question).text)
        list(agent.llm.stream_on_demand(messages, 4, len(messages) - 1))
        voices[1].synthesise(question)
        return AgentResources(
            asr, agent.asr, normalise, self._knowledge, agent.llm, voices, Filler(agent.tts)
        )
