"""A short gap of silence ends the turn, unless the sentence sounds unfinished."""

import re
import time
from collections import deque
from typing import Any

import numpy as np

from otelvoice._agent.canned_replies import canned_reply
from otelvoice._agent.interfaces import RATE, Audio
from otelvoice._agent.text import strip_fillers
from otelvoice.audio import Endpointer

SPEECH_IS_NOTICED_MS = 100  # after it starts
_PAUSE_MS = 96  # of silence, after which the ASR has received the last word
_EXTRA_GAP_MS = 600  # added to the gap after an unfinished phrase, such as "where is my"
_LEAD_IN = RATE // 2  # kept from before speech is noticed
_LONGEST_UTTERANCE = 60 * RATE
_UNFINISHED_ENDINGS = frozenset(
    ("a", "an", "the", "my", "your", "and", "but", "or", "if", "because")
)


def is_only_an_opening(transcript: str) -> bool:
    """Such as "Okay," or "So"."""
    words = _words(transcript)
    return not words or (len(words) == 1 and not canned_reply(transcript))


def sounds_unfinished(transcript: str) -> bool:
    return is_only_an_opening(transcript) or _words(transcript)[-1] in _UNFINISHED_ENDINGS


def _words(transcript: str) -> list[str]:
    return re.findall(r"[\w']+", strip_fillers(transcript).lower())


class _SpeechEnd:
    """Takes the place of the endpointer's turn, as its decision is not always our last word."""

    at = 0.0

    def endpoint(self, silence_ms: float, ago_ms: float) -> None:
        self.at = time.perf_counter() - (silence_ms + ago_ms) / 1000


class TurnTaking:
    def __init__(self, gap_ms: float) -> None:
        self._endpointer = Endpointer(RATE, gap_ms=gap_ms)
        self._overtime_ms: float | None = None  # silence beyond the gap
        self._speech_end = _SpeechEnd()
        self._frames: deque[Audio] = deque()  # what the caller has said since the last answer
        self._samples, self._has_spoken = 0, False

    @property
    def is_speaking(self) -> bool:
        silence_ms = self._endpointer.silence_ms
        return silence_ms is not None and silence_ms < _PAUSE_MS

    @property
    def is_pausing(self) -> bool:
        has_spoken = self._endpointer.silence_ms is not None or self._overtime_ms is not None
        return has_spoken and not self.is_speaking

    def hear(self, audio: Audio) -> None:
        notes_the_end: Any = self._speech_end
        if self._endpointer.feed(audio, notes_the_end):
            self._overtime_ms = 0
        elif self._endpointer.silence_ms is not None:
            self._overtime_ms = None
        elif self._overtime_ms is not None:
            self._overtime_ms += 1000 * len(audio) / RATE
        self._has_spoken |= self.is_speaking
        self._frames.append(audio)
        self._samples += len(audio)
        while self._samples > (_LONGEST_UTTERANCE if self._has_spoken else _LEAD_IN + len(audio)):
            self._samples -= len(self._frames.popleft())

    def utterance(self) -> Audio:
        """If the caller goes on before an answer, this has their earlier words too."""
        return np.concatenate(self._frames)

    def forget(self) -> None:
        """The utterance has been answered. Any thread may call this."""
        self._has_spoken = False

    def ms_since_speech(self) -> float:
        """Call this once the turn is over."""
        return 1000 * (time.perf_counter() - self._speech_end.at)

    def is_over(self, transcript: str) -> bool:
        if self._overtime_ms is None:
            return False
        return self._overtime_ms >= _EXTRA_GAP_MS or not sounds_unfinished(transcript)
