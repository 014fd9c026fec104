"""The settings of a live pipeline that bear on the wait, from its processors and frames."""

from typing import Any

from pipecat.processors.aggregators.llm_response_universal import LLMUserAggregator
from pipecat.services.stt_service import SegmentedSTTService, STTService
from pipecat.services.tts_service import TTSService
from pipecat.services.websocket_service import WebsocketService

from otelvoice._frameworks.pipecat import compat
from otelvoice._live.call_log import CallLog
from otelvoice._model.settings import as_labels


class SettingFrames:
    def __init__(self, log: CallLog) -> None:
        self._log = log
        self._aggregator: Any = None
        self._stt_timeout_s: float | None = None
        self._stop_secs: float | None = None
        self._stt: Any = None
        self._is_finalized = False
        self.processed = {"StartFrame": self._found_processor}
        self.pushed = {
            "SpeechControlParamsFrame": self._params_changed,
            "STTMetadataFrame": self._stt_described,
            "VADUserStoppedSpeakingFrame": self._voice_stopped,
            "TranscriptionFrame": self._transcribed,
            "UserStoppedSpeakingFrame": self._turn_stopped,
        }

    def _found_processor(self, _: Any, processor: Any, now: int) -> None:
        if isinstance(processor, LLMUserAggregator):
            self._aggregator = processor

    def _params_changed(self, frame: Any, _: Any, now: int) -> None:
        self._stop_secs = getattr(frame.vad_params, "stop_secs", self._stop_secs)

    def _stt_described(self, frame: Any, _: Any, now: int) -> None:
        self._stt_timeout_s = frame.ttfs_p99_latency

    def _voice_stopped(self, frame: Any, _: Any, now: int) -> None:
        self._stop_secs = getattr(frame, "stop_secs", None) or self._stop_secs

    def _transcribed(self, frame: Any, source: Any, now: int) -> None:
        if isinstance(source, STTService):
            self._stt, self._is_finalized = source, getattr(frame, "finalized", False)

    def _turn_stopped(self, _: Any, source: Any, now: int) -> None:
        """The app may change any of these in the middle of a call, so each turn reads them."""
        if not (utterances := self._log.events.utterances):
            return
        strategy = compat.turn_settings(self._aggregator) if self._aggregator else {}
        # The two usual strategies wait out the STT's latency, unless it says that it is done.
        has_timers = not strategy.keys().isdisjoint(("user_speech_timeout", "smart_turn_stop_secs"))
        waits_for_stt = has_timers and self._stt and not self._is_finalized
        utterance, voices = utterances[-1], self._log.events.voices
        if waits_for_stt and self._stt_timeout_s and utterance.timers_end and voices:
            deadline = voices[-1].end + round(self._stt_timeout_s * 1e9)
            utterance.timers_end = min(max(utterance.timers_end, deadline), now)
        utterance.turn.labels |= as_labels(
            stop_secs=self._stop_secs if has_timers or not strategy else None,
            ttfs_p99_latency=self._stt_timeout_s if waits_for_stt else None,
            stt_streams=self._stt and not isinstance(self._stt, SegmentedSTTService),
            **strategy,
        )


def tts_settings(tts: TTSService) -> dict[str, object]:
    is_socket = isinstance(tts, WebsocketService)
    return as_labels(
        text_aggregation_mode=compat.aggregation_mode(tts),
        tts_takes_tokens=is_socket,
        tts_streams=is_socket or None,  # for any other, its audio frames tell
        chunk_size=None
        if is_socket or not tts.sample_rate
        else tts.chunk_size / tts.sample_rate / 2,
    )
