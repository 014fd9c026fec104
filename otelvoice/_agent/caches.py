"""The text cache and the audio cache, which go stale for different reasons.

A new policy changes what the agent says. A new voice changes only how that sounds.
"""

import re
import threading
from collections import OrderedDict
from collections.abc import Sized
from dataclasses import dataclass
from datetime import date
from typing import Generic, TypeVar

from otelvoice._agent.interfaces import Audio

K = TypeVar("K")
V = TypeVar("V", bound=Sized)

_ABOUT_THE_CALLER = re.compile(
    r"\bmy (name|order|account|address|booking|number|phone|email|balance|appointment)|\d|@",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class TextKey:
    decision: str  # the fact to tell. Not the question: similar ones may need different answers
    store: str
    day: date
    language: str
    policy_version: str


@dataclass(frozen=True)
class AudioKey:
    sentence: str
    voice_version: str
    style: str
    format: str


class Cache(Generic[K, V]):
    """Holds values whose lengths add up to `capacity`. The least recently used go first."""

    def __init__(self, capacity: int) -> None:
        self._capacity, self._size = capacity, 0
        self._values: OrderedDict[K, V] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: K) -> V | None:
        with self._lock:
            if key in self._values:
                self._values.move_to_end(key)
            return self._values.get(key)

    def put(self, key: K, value: V, *, is_personal: bool) -> None:
        if is_personal or not 0 < len(value) <= self._capacity:
            return
        with self._lock:
            self._size += len(value) - len(self._values.pop(key, ()))
            self._values[key] = value
            while self._size > self._capacity:
                self._size -= len(self._values.popitem(last=False)[1])


def new_text_cache(characters: int = 1_000_000) -> Cache[TextKey, str]:
    return Cache(characters)


def new_audio_cache(samples: int = 16_000_000) -> Cache[AudioKey, Audio]:
    return Cache(samples)


def is_personal(question: str, names_a_person: bool) -> bool:
    """A reply to such a question may repeat the caller's details, so it is never cached."""
    return names_a_person or bool(_ABOUT_THE_CALLER.search(question))
