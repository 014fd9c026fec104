"""Makes the reply to one transcript on a thread of its own, perhaps before the caller is done."""

import threading
import time
from collections.abc import Generator, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import closing, suppress
from datetime import date
from queue import SimpleQueue

import numpy as np

from otelvoice import Stage, Turn
from otelvoice._agent import chunker
from otelvoice._agent.caches import AudioKey, TextKey, is_personal
from otelvoice._agent.canned_replies import NOT_KNOWN, canned_reply
from otelvoice._agent.fallback import FallbackVoices
from otelvoice._agent.interfaces import Audio
from otelvoice._agent.levers import AgentResources, Levers
from otelvoice._agent.retrieval import Passage
from otelvoice._agent.text import (
    MAX_TOKENS,
    PARAGRAPHS_RETRIEVED,
    prompt,
    short_prompt,
    strip_fillers,
)

# Pauses to add after a chunk, since silence is trimmed from the TTS's audio.
_AFTER_A_SENTENCE_S, _AFTER_A_WORD_S = 0.2, 0.03
_LEAST_SIMILARITY = 0.2  # a question on another subject scores about 0.1, and a garbled one 0.3


class SpeculativeReply:
    def __init__(
        self, transcript: str, turn: Turn, resources: AgentResources, levers: Levers
    ) -> None:
        self.transcript, self._turn, self._resources, self._levers = (
            transcript,
            turn,
            resources,
            levers,
        )
        self.said: list[str] = []
        self.cache_result = "generated"
        self.voices = FallbackVoices(self._stage, resources.voices)
        self.has_begun = threading.Event()  # set once there is audio, or it is clear there is none
        self._audio: SimpleQueue[Audio | Exception | None] = SimpleQueue()
        self._lock = threading.Lock()
        self._stages: list[Stage] = []
        self._instants: dict[str, float] = {}
        self._is_stopped = self._is_personal = False
        self._thread = threading.Thread(target=self._run, name="reply", daemon=True)
        self._thread.start()

    def audio(self) -> Iterator[Audio]:
        while (item := self._audio.get()) is not None and not self._is_stopped:
            if isinstance(item, Exception):
                raise item
            yield item

    def is_done(self) -> bool:
        return not self._thread.is_alive()

    def cancel(self) -> None:
        """The LLM stops at its next token, and the TTS after the chunk that it is on."""
        with self._lock:
            self._is_stopped = True
        self._audio.put(None)
        self.has_begun.set()

    def discard(self) -> None:
        self.cancel()
        for stage in self._stages:
            stage.discard()

    def finish(self) -> None:
        """Call this for the reply that was used. Marks wait until now: they cannot be discarded."""
        self._thread.join()
        for name, at in self._instants.items():
            self._turn.mark(name, ago_ms=1000 * (time.perf_counter() - at))
        self._turn.reply("".join(self.said).strip())
        self._turn.set(cache=self.cache_result, fallback=self.voices.fallback)

    def _stage(self, kind: str, **labels: object) -> Stage:
        with self._lock:
            if self._is_stopped:
                raise CancelledError
            self._stages.append(self._turn.start_stage(kind, after=None, filler=False, **labels))
            return self._stages[-1]

    def _run(self) -> None:
        lengths = chunker.GROWING if self._levers.short_first_chunk else chunker.EVEN
        try:
            # Run the LLM and the TTS alternately: on few cores, running both halves their speed.
            with suppress(CancelledError), closing(self._text()) as text:
                for chunk in chunker.chunks(text, lengths):
                    self._instants.setdefault("first_text", time.perf_counter())
                    self.said.append(chunk)
                    self._speak(chunk.strip())
        except Exception as error:
            self._audio.put(error)
        self._audio.put(None)
        self.has_begun.set()

    def _text(self) -> Generator[str, None, None]:
        resources = self._resources
        with self._stage("normalise"):
            heard = resources.normalise(strip_fillers(self.transcript))
        self._is_personal = is_personal(heard.text, heard.names_a_person)
        if self._levers.canned_replies and (reply := canned_reply(heard.text)):
            yield reply
            return
        with self._stage("retrieve"):
            passage = resources.knowledge.best_passage(heard.text)
        self._instants["decided"] = time.perf_counter()
        if self._levers.canned_replies and passage.similarity < _LEAST_SIMILARITY:
            yield NOT_KNOWN
            return
        if not self._levers.text_cache:
            yield from self._generate(heard.text, passage)
            return
        key = TextKey(
            passage.fact,
            resources.store,
            date.today(),
            resources.language,
            resources.policy_version,
        )
        with self._stage("text_cache"):
            reply = None if self._is_personal else resources.text_cache.get(key)
        if reply:
            self.cache_result = "text_hit"
            yield reply
            return
        tokens = []
        for token in self._generate(heard.text, passage):
            tokens.append(token)
            yield token
        resources.text_cache.put(key, "".join(tokens), is_personal=self._is_personal)

    def _generate(self, question: str, passage: Passage) -> Iterable[str]:
        llm, levers = self._resources.llm, self._levers
        if levers.short_prompt:
            messages = short_prompt(question, passage.text)
        else:
            messages = prompt(
                question, self._resources.knowledge.search(question, PARAGRAPHS_RETRIEVED)
            )
        fixed = len(messages) - 1 if levers.cached_prefix else 0
        opening = ""
        if levers.begun_reply and llm.continues_replies:
            opening = next(chunker.chunks([passage.text])).rstrip()
            messages.append({"role": "assistant", "content": opening})
        stage = self._stage("llm", model=llm.name)
        with stage.stream(llm.stream_on_demand(messages, MAX_TOKENS, fixed)) as tokens:
            for token in tokens:
                if self._is_stopped:
                    raise CancelledError
                yield opening + token
                opening = ""
        yield opening

    def _speak(self, text: str) -> None:
        resources, voice = self._resources, self.voices.current
        if not (voice and any(map(str.isalnum, text))):
            return
        key = AudioKey(
            text, f"{voice.name}/{resources.voice_version}", "neutral", f"f32/{voice.rate}"
        )
        audio = resources.audio_cache.get(key) if self._levers.audio_cache else None
        if audio is not None:
            with self._stage("tts", cached=True) as stage:
                stage.first()
            self.cache_result = self.cache_result if self.has_begun.is_set() else "audio_hit"
        elif (audio := self.voices.speak(text)) is None:
            return
        elif self._levers.audio_cache and self.voices.current is voice:
            resources.audio_cache.put(key, audio, is_personal=self._is_personal)
        self._audio.put(with_pause(audio, text, voice.rate))
        self.has_begun.set()


def with_pause(audio: Audio, text: str, rate: int) -> Audio:
    pause_s = _AFTER_A_SENTENCE_S if text.strip().endswith((".", "!", "?")) else _AFTER_A_WORD_S
    return np.pad(audio, (0, round(pause_s * rate)))
