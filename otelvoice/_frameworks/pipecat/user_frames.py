"""The caller's side of a live call, from the frames of the VAD, the STT and the turn strategies."""

from collections.abc import Callable
from typing import Any

from pipecat.processors.aggregators.llm_response_universal import LLMUserAggregator
from pipecat.services.llm_service import LLMService
from pipecat.services.stt_service import SegmentedSTTService, STTService

from otelvoice._assembly.conversation.events import Utterance, Voice, Words
from otelvoice._frameworks.pipecat import compat
from otelvoice._live.call_log import CallLog
from otelvoice._model.turn import NS_PER_MS, Instant, TurnFacts

_SAME_EVENT = 200 * NS_PER_MS
_LATEST_WORDS = 2_500 * NS_PER_MS


class UserFrames:
    def __init__(self, log: CallLog, from_unix: Callable[[float], int]) -> None:
        self._log, self._from_unix = log, from_unix
        self._has_stt = False
        self._speech_timeout_s: float | None = None
        self._vad_params: Any = None  # before 0.0.102, the VAD's frames do not carry its delays
        self._voice_start: int | None = None
        self._timers_end: int | None = None
        self._open: Utterance | None = None
        self._between: tuple[Any, Any, int] | None = None  # a transcript that came between turns
        self.processed = {"StartFrame": self._found_processor}
        self.pushed = {
            "SpeechControlParamsFrame": self._params_changed,
            "VADUserStartedSpeakingFrame": self._voice_started,
            "VADUserStoppedSpeakingFrame": self._voice_stopped,
            "UserStartedSpeakingFrame": self._turn_started,
            "UserStoppedSpeakingFrame": self._turn_stopped,
            "TranscriptionFrame": self._transcribed,
            "MetricsFrame": self._measured,
        }

    def _found_processor(self, _: Any, processor: Any, now: int) -> None:
        self._has_stt |= isinstance(processor, STTService)
        if isinstance(processor, LLMUserAggregator):
            self._speech_timeout_s = compat.speech_timeout_s(processor)

    def _params_changed(self, frame: Any, _: Any, now: int) -> None:
        self._vad_params = frame.vad_params or self._vad_params

    def _edge(self, frame: Any, delay_name: str, now: int) -> tuple[int, float]:
        """When the voice started or stopped, and how long the VAD took to be sure of it."""
        delay_s = getattr(frame, delay_name, None) or getattr(self._vad_params, delay_name, 0)
        told = self._from_unix(frame.timestamp) if hasattr(frame, "timestamp") else now
        return told - round(delay_s * 1e9), delay_s

    def _voice_started(self, frame: Any, _: Any, now: int) -> None:
        self._voice_start, self._timers_end = self._edge(frame, "start_secs", now)[0], None
        self._log.last_event = now

    def _voice_stopped(self, frame: Any, _: Any, now: int) -> None:
        if self._voice_start is None:
            return  # a second VAD in the pipeline, or a copy of the frame
        end, delay_s = self._edge(frame, "stop_secs", now)
        voice = Voice(min(self._voice_start, end), end, self._log.new_id(), bool(delay_s), now)
        self._log.events.voices.append(voice)
        self._voice_start, self._log.last_event = None, now
        if self._speech_timeout_s is not None:
            self._timers_end = now + round(self._speech_timeout_s * 1e9)

    def _measured(self, frame: Any, _: Any, now: int) -> None:
        """A turn-detection model reports each of its verdicts as a metric."""
        if any(getattr(each, "is_complete", False) for each in frame.data):
            self._timers_end = self._timers_end or now

    def _turn_started(self, _: Any, source: Any, now: int) -> None:
        self._log.last_event = now
        if self._open:
            return
        self._open = Utterance(TurnFacts(None, self._log.new_id(), self._voice_start or now))
        between, self._between = self._between, None
        if between and now - between[2] < _SAME_EVENT:  # it is what opened this turn
            loose = self._log.events.loose_words
            loose[:] = [words for words in loose if words.time != between[2]]
            self._transcribed(*between)

    def _turn_stopped(self, frame: Any, source: Any, now: int) -> None:
        if self._open is None:
            utterances = self._log.events.utterances
            if utterances and (last := utterances[-1].endpoint) and now - last.time < _SAME_EVENT:
                return  # both the service and the aggregator tell of it
            self._turn_started(frame, source, now)
        utterance, self._open = self._open, None
        assert utterance
        utterance.endpoint, utterance.timers_end = Instant(now), self._timers_end
        # A service that ends turns itself sends its transcript with its decision.
        utterance.needs_transcript = bool(self._log.events.voices and utterance.has_words)
        if self._has_stt and not utterance.has_words:
            utterance.has_words = False
        self._log.events.utterances.append(utterance)
        self._timers_end, self._log.last_event = None, now

    def _transcribed(self, frame: Any, source: Any, now: int) -> None:
        if not frame.text.strip():
            return
        events, self._log.last_event = self._log.events, now
        if isinstance(source, LLMService):  # a speech-to-speech model's, which nothing waits for
            events.loose_words.append(Words(now, frame.text))
        elif self._open:
            self._add_words(self._open, frame, source, now)
        else:
            self._between = frame, source, now
            last = events.utterances[-1] if events.utterances else None
            if last and last.endpoint and self._is_late_for(last.endpoint.time, now):
                if last.has_words:
                    events.loose_words.append(Words(now, frame.text))
                else:
                    self._add_words(last, frame, source, now)

    def _is_late_for(self, endpoint: int, now: int) -> bool:
        voices = self._log.events.voices
        spoke_again = self._voice_start is not None or (bool(voices) and voices[-1].end > endpoint)
        return now - endpoint < _LATEST_WORDS and not spoke_again

    def _add_words(self, utterance: Utterance, frame: Any, source: Any, now: int) -> None:
        turn = utterance.turn
        turn.transcript = f"{turn.transcript or ''} {frame.text.strip()}".strip()
        if model := compat.model_of(source):
            turn.labels["asr_model"] = model
        utterance.transcript, utterance.has_words = Instant(now), True
        # A segmented STT starts at the VAD's stop, and Deepgram's is told to finalize then.
        utterance.stt_follows_vad = getattr(frame, "finalized", False) or isinstance(
            source, SegmentedSTTService
        )
