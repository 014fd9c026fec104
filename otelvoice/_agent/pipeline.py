"""One turn of the agent, traced with nothing but otelvoice's public API."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain
from typing import Literal

from otelvoice import Stage, Turn
from otelvoice._agent.interfaces import Audio, Knowledge, LanguageModel, Recogniser, Synthesiser
from otelvoice._agent.text import (
    MAX_TOKENS,
    PARAGRAPHS_RETRIEVED,
    prompt,
    speakable_chunks,
    strip_fillers,
    whole_answer,
)

Mode = Literal["serial", "overlap"]

_CHUNKERS = {"serial": whole_answer, "overlap": speakable_chunks}  # the modes' only difference


@dataclass(frozen=True)
class Reply:
    notes: list[str]
    audio: list[Audio]


@dataclass(frozen=True)
class Agent:
    asr: Recogniser
    knowledge: Knowledge
    llm: LanguageModel
    tts: Synthesiser

    def hear(self, audio: Audio) -> None:
        self.asr.feed(audio)

    def answer(self, turn: Turn, mode: Mode) -> Reply:
        """Call this at the endpoint."""
        with turn.stage("asr_final"):
            transcript = self.asr.finish()
        turn.transcript(transcript)
        with turn.stage("retrieve"):
            question = strip_fillers(transcript)
            notes = self.knowledge.search(question, PARAGRAPHS_RETRIEVED)
        messages = prompt(question, notes)
        with turn.stream(
            "llm", lambda: self.llm.stream(messages, MAX_TOKENS), model=self.llm.name
        ) as tokens:
            first_token = next(tokens, None)
            if first_token is None:
                return Reply(notes, [])
            chunks = _CHUNKERS[mode](chain([first_token], tokens))
            return Reply(notes, self._speak(turn, chunks))

    def warm_up(self) -> None:
        """The first use of each model is slower than the rest."""
        question = "do you sell helmets"
        messages = prompt(question, self.knowledge.search(question, PARAGRAPHS_RETRIEVED))
        self.tts.synthesise("".join(self.llm.stream(messages, MAX_TOKENS)))

    def _speak(self, turn: Turn, chunks: Iterator[str]) -> list[Audio]:
        """Hand each chunk to the TTS thread as soon as the LLM has written it."""
        said, pieces = [], []
        with turn.stage("tts", model=self.tts.name) as tts, ThreadPoolExecutor(1) as tts_thread:
            while True:
                with turn.stage("llm.chunk") as writing:
                    chunk = next(chunks, None)
                if chunk is None:
                    break
                turn.mark("first_text")
                said.append(chunk)
                pieces.append(tts_thread.submit(self._synthesise, turn, tts, writing, chunk))
            audio = [piece.result() for piece in pieces]
            if not any(map(len, audio)):
                tts.discard()
        turn.reply(" ".join(said))
        return audio

    def _synthesise(self, turn: Turn, tts: Stage, writing: Stage, chunk: str) -> Audio:
        with turn.stage("tts.chunk", after=writing, words=len(chunk.split())):
            audio = self.tts.synthesise(chunk)
            if len(audio):
                tts.first()
        return audio
