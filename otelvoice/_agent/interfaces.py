"""What the agent needs of each model."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

RATE = 16_000  # of the caller's audio

Audio = NDArray[np.float32]  # mono, from -1 to 1
Messages = list[dict[str, str]]


class Transcriber(Protocol):
    def transcribe(self, audio: Audio) -> str: ...


class Recogniser(Protocol):
    def feed(self, audio: Audio) -> None: ...

    def finish(self) -> str:
        """The final transcript. The next `feed` begins a new utterance."""


class Embedder(Protocol):
    def embed(self, text: str) -> NDArray[np.float32]:
        """A unit vector."""


class Knowledge(Protocol):
    def search(self, question: str, count: int) -> list[str]:
        """The nearest paragraphs, best first."""


class LanguageModel(Protocol):
    name: str
    continues_replies: bool  # it goes on from a last message that is the assistant's

    def stream(self, messages: Messages, max_tokens: int) -> Iterator[str]:
        """Pieces of the answer's text, none of them empty, up to the end of its first line."""

    def stream_on_demand(self, messages: Messages, max_tokens: int, fixed: int) -> Iterator[str]:
        """Like `stream`, but may pause between pieces, and cache the first `fixed` messages."""


class Synthesiser(Protocol):
    name: str
    rate: int

    def synthesise(self, text: str) -> Audio:
        """Audio that starts and ends with sound."""
