from importlib.resources import files

import numpy as np
from numpy.typing import NDArray
from tokenizers import Tokenizer

from otelvoice._agent.downloads import fetch
from otelvoice._agent.onnx import open_session
from otelvoice._agent.parts import Embedder

_MODEL = "Xenova/all-MiniLM-L6-v2"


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


class KnowledgeBase:
    def __init__(self, embedder: Embedder, paragraphs: list[str]) -> None:
        self._embedder = embedder
        self._paragraphs = paragraphs
        self._vectors = np.stack([embedder.embed(paragraph) for paragraph in paragraphs])

    def search(self, question: str, count: int) -> list[str]:
        similarity = self._vectors @ self._embedder.embed(question)
        return [self._paragraphs[index] for index in np.argsort(-similarity)[:count]]


def shop_paragraphs() -> list[str]:
    text = files("otelvoice._agent").joinpath("knowledge.txt").read_text(encoding="utf-8")
    return text.strip().split("\n\n")
