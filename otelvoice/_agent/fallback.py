"""If a voice fails or is too slow, the next one speaks. After the last, there is only text."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from threading import Thread

from otelvoice import Stage
from otelvoice._agent.interfaces import Audio, Synthesiser

TIMEOUT_S = 5.0


class FallbackVoices:
    """The voices for one reply. A voice that has failed is not tried again."""

    def __init__(
        self,
        start_stage: Callable[..., Stage],
        voices: Sequence[Synthesiser],
        timeout_s: float = TIMEOUT_S,
    ) -> None:
        self._start_stage, self._voices, self._timeout_s = start_stage, list(voices), timeout_s
        self.fallback: str | None = None  # the value of the turn's label `fallback`

    @property
    def current(self) -> Synthesiser | None:
        return self._voices[0] if self._voices else None

    def speak(self, text: str) -> Audio | None:
        while voice := self.current:
            stage = self._start_stage("tts", model=voice.name)
            try:
                with stage:
                    audio = _in_a_thread(voice, text).result(self._timeout_s)
                    stage.first() if len(audio) else stage.discard()
                    stage.set(audio_ms=1000 * len(audio) / voice.rate)
                    return audio
            except Exception:  # the stage's span records the error
                self._voices.pop(0)
                self.fallback = "voice" if self._voices else "text"
        return None


def _in_a_thread(voice: Synthesiser, text: str) -> Future[Audio]:
    """A daemon thread, since a voice that hangs would use up a pool and block the exit."""
    result: Future[Audio] = Future()

    def synthesise() -> None:
        try:
            result.set_result(voice.synthesise(text))
        except Exception as error:
            result.set_exception(error)

    Thread(target=synthesise, daemon=True).start()
    return result
