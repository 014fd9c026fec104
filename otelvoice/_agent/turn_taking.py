"""A short gap of silence ends the turn, unless the sentence sounds unfinished."""

from otelvoice._agent.canned_replies import canned_reply
from otelvoice._agent.interfaces import RATE, Audio
from otelvoice._agent.text import strip_fillers
from otelvoice.audio import Endpointer

_PAUSE_MS = 96  # of silence, after which the ASR has received the last word
_EXTRA_GAP_MS = 600  # added to the gap after an unfinished phrase, such as "where is my"
_UNFINISHED_ENDINGS = frozenset(
    ("a", "an", "the", "my", "your", "and", "but", "or", "if", "because")
)


def sounds_unfinished(transcript: str) -> bool:
    words = strip_fillers(transcript).split()
    return words[-1] in _UNFINISHED_ENDINGS if len(words) > 1 else not canned_reply(transcript)


class TurnTaking:
    def __init__(self, gap_ms: float) -> None:
        self._endpointer = Endpointer(RATE, gap_ms=gap_ms)
        self._overtime_ms: float | None = None  # silence beyond the gap

    @property
    def is_speaking(self) -> bool:
        silence_ms = self._endpointer.silence_ms
        return silence_ms is not None and silence_ms < _PAUSE_MS

    @property
    def is_pausing(self) -> bool:
        has_spoken = self._endpointer.silence_ms is not None or self._overtime_ms is not None
        return has_spoken and not self.is_speaking

    def hear(self, audio: Audio) -> None:
        if self._endpointer.feed(audio):
            self._overtime_ms = 0
        elif self._endpointer.silence_ms is not None:
            self._overtime_ms = None
        elif self._overtime_ms is not None:
            self._overtime_ms += 1000 * len(audio) / RATE

    def is_over(self, transcript: str) -> bool:
        if self._overtime_ms is None:
            return False
        return self._overtime_ms >= _EXTRA_GAP_MS or not sounds_unfinished(transcript)
