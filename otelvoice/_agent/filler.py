"""Says "One moment" if the answer is late. That shortens the silence, not the wait."""

from collections.abc import Callable

from otelvoice import Turn
from otelvoice._agent.interfaces import Synthesiser
from otelvoice._agent.playback import PlaybackBuffer, Utterance


class Filler:
    def __init__(self, voice: Synthesiser) -> None:
        self._audio = voice.synthesise("One moment.")  # in advance, so that it plays at once

    def play_if_late(
        self, turn: Turn, buffer: PlaybackBuffer, after_ms: float, is_ready: Callable[[float], bool]
    ) -> None:
        """`is_ready(seconds)` waits that long for the answer, and says whether it came."""
        phrase = Utterance(on_start=lambda: turn.mark("filler_start"))
        if not is_ready(after_ms / 1000):
            with turn.stage("tts", filler=True):
                buffer.put(phrase, self._audio)
