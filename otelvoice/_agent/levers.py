"""The eager agent's settings, which we call levers, and the models and caches that it uses."""

from dataclasses import dataclass, field

from otelvoice._agent.caches import AudioKey, Cache, TextKey, new_audio_cache, new_text_cache
from otelvoice._agent.filler import Filler
from otelvoice._agent.interfaces import Audio, LanguageModel, Synthesiser, Transcriber
from otelvoice._agent.normalise import Normaliser
from otelvoice._agent.retrieval import KnowledgeBase


@dataclass(frozen=True)
class Levers:
    """The defaults are the demo's `eager` mode."""

    gap_ms: float = 400
    one_pass_asr: bool = True  # keep the transcript that was made in the pause
    short_prompt: bool = True
    cached_prefix: bool = True
    short_first_chunk: bool = True
    begun_reply: bool = True  # give the LLM its first words: it reads faster than it writes
    speculate: bool = True
    canned_replies: bool = True
    text_cache: bool = False
    audio_cache: bool = False
    filler_after_ms: float | None = None  # from the endpoint
    buffer_ms: float = 200
    empty_on_barge_in: bool = True


@dataclass(frozen=True)
class AgentResources:
    """The models and caches, which all calls share."""

    asr: Transcriber
    normalise: Normaliser
    knowledge: KnowledgeBase
    llm: LanguageModel
    voices: tuple[Synthesiser, ...]  # the main voice, then its fallbacks; all at one sample rate
    filler: Filler
    store: str = "bicycle-shop"
    language: str = "en"
    policy_version: str = "1"
    voice_version: str = "1"
    text_cache: Cache[TextKey, str] = field(default_factory=new_text_cache)
    audio_cache: Cache[AudioKey, Audio] = field(default_factory=new_audio_cache)
