"""A phrase that covers a late answer: the caller hears something sooner, but not the answer."""

from collections.abc import Callable

from otelvoice import Turn
from otelvoice._agent.parts import Synthesiser
from otelvoice._agent.playback import PlaybackBuffer, Utterance


class Filler:
    def __init__(self, voice: Synthesiser) -> None:
        self._audio = voice.synthesise("One moment.")  # now, and not when the agent is late

    def cover(
        self, turn: Turn, buffer: PlaybackBuffer, after_ms: float, is_ready: Callable[[float], bool]
    ) -> None:
        """`is_ready` waits up to so many seconds for the answer."""
        phrase = Utterance(on_start=lambda: turn.mark("filler_start"))
        if not is_ready(after_ms / 1000):
            with turn.stage("tts", filler=True):
                buffer.put(phrase, self._audio)
