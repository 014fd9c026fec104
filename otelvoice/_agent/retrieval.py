"""Finds the paragraphs that are nearest in meaning to a question."""

import re
from dataclasses import dataclass
from functools import cached_property
from importlib.resources import files

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from otelvoice._agent.downloads import fetch
from otelvoice._agent.interfaces import Embedder
from otelvoice._agent.onnx import open_session

_MODEL = "Xenova/all-MiniLM-L6-v2"
_SENTENCE_END = re.compile(r"(?<=[a-z0-9]{3}[.!?])\s+(?=[A-Z])")
_PASSAGE_WORDS = 36


class MiniLMEmbedder:
    def __init__(self) -> None:
        self._tokenizer = Tokenizer.from_file(str(fetch(_MODEL, "tokenizer.json")))
        self._tokenizer.no_padding()
        self._session = open_session(fetch(_MODEL, "onnx/model.onnx"))

    def embed(self, text: str) -> NDArray[np.float32]:
        ids = np.array([self._tokenizer.encode(text).ids], dtype=np.int64)
        inputs = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
        }
        mean: NDArray[np.float32] = self._session.run(None, inputs)[0][0].mean(axis=0)
        return (mean / np.linalg.norm(mean)).astype(np.float32)


@dataclass(frozen=True)
class Passage:
    fact: str  # the sentence that is nearest to the question
    text: str  # that sentence and its neighbours
    similarity: float = 1.0  # the cosine of the question and the nearest text


class KnowledgeBase:
    def __init__(self, embedder: Embedder, paragraphs: list[str]) -> None:
        self._embedder = embedder
        self.paragraphs = paragraphs
        self._vectors = np.stack([embedder.embed(paragraph) for paragraph in paragraphs])

    def search(self, question: str, count: int) -> list[str]:
        similarity = self._vectors @ self._embedder.embed(question)
        return [self.paragraphs[index] for index in np.argsort(-similarity)[:count]]

    def best_passage(self, question: str) -> Passage:
        """As much of the best paragraph as a short prompt has room for."""
        asked = self._embedder.embed(question)
        similarities = self._vectors @ asked
        paragraph = self.paragraphs[int(np.argmax(similarities))]
        sentences, vectors = self._sentences[paragraph]
        first = last = best = int(np.argmax(vectors @ asked))
        for start, end in ((best, best + 1), (best - 1, best + 1)):
            if len(" ".join(sentences[max(start, 0) : end + 1]).split()) <= _PASSAGE_WORDS:
                first, last = max(start, 0), end
        similarity = float(max(similarities.max(), vectors[best] @ asked))
        return Passage(sentences[best], " ".join(sentences[first : last + 1]), similarity)

    @cached_property
    def _sentences(self) -> dict[str, tuple[list[str], NDArray[np.float32]]]:
        split = {paragraph: _SENTENCE_END.split(paragraph) for paragraph in self.paragraphs}
        return {
            p: (each, np.stack(list(map(self._embedder.embed, each)))) for p, each in split.items()
        }


def shop_paragraphs() -> list[str]:
    text = files("otelvoice._agent").joinpath("knowledge.txt").read_text(encoding="utf-8")
    return text.strip().split("\n\n")
