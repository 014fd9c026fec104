"""What the bot sets out to say on a live call, from the frames of its LLMs, tools and TTS."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from pipecat.services.ai_service import AIService
from pipecat.services.llm_service import LLMService
from pipecat.services.tts_service import TTSService
from pipecat.transports.base_input import BaseInputTransport
from pipecat.transports.base_output import BaseOutputTransport

from otelvoice._assembly.conversation.events import Speech
from otelvoice._frameworks.pipecat import compat
from otelvoice._frameworks.pipecat.request_delays import ChunkFill, Retries
from otelvoice._frameworks.pipecat.setting_frames import tts_settings
from otelvoice._live.call_log import CallLog
from otelvoice._model.turn import NS_PER_MS, SPEECH_TO_SPEECH, Instant, Outcome, Work

_SHORTEST_RETRIEVAL = (
    10 * NS_PER_MS
)  # a processor that holds the context for less only passes it on
_MODEL_THINKS = 10_000 * NS_PER_MS
_SAME_REPLY = 1_000 * NS_PER_MS
_REMEMBERED_FRAMES = 5_000
_PLUMBING = (
    "pipecat.pipeline.",
    "pipecat.processors.aggregators.",
    "pipecat.processors.frameworks.rtvi",
)
_CONTEXT_FRAMES = ("LLMContextFrame", "OpenAILLMContextFrame", "LLMMessagesFrame")


class ServiceError(Exception):
    """What an `ErrorFrame` without an exception is recorded as."""


@dataclass
class _Synthesiser:
    """The state of one TTS service."""

    waiting: list[Speech] = field(default_factory=list)  # it has their text, and has not begun
    speech: Speech | None = None
    work: Work | None = None


class BotFrames:
    def __init__(self, log: CallLog, now: Callable[[], int]) -> None:
        self._log, self._now = log, now
        self._requests: dict[Any, Speech] = {}  # the one that each LLM service has open
        self._speech_models: set[Any] = set()
        self._synthesisers: dict[Any, _Synthesiser] = {}
        self._tools: dict[str, Work] = {}
        self._speech_by_frame: dict[int, Speech] = {}
        self._context_released: dict[Any, int] = {}
        self._context_holder: tuple[Any, int] | None = None
        self._tool_ended = self._decided = 0
        self._retries, self._chunk_fill = Retries(log, now, self._open_work), ChunkFill(log)
        self.processed = {
            "StartFrame": self._found_processor,
            **dict.fromkeys(_CONTEXT_FRAMES, self._context_arrived),
            "TTSSpeakFrame": self._phrase_arrived,
            "TextFrame": self._text_arrived,
            "InterruptionFrame": self._synthesis_interrupted,
        }
        self.pushed = {
            "UserStoppedSpeakingFrame": self._turn_ended,
            "LLMFullResponseStartFrame": self._response_started,
            "LLMTextFrame": self._wrote,
            "LLMFullResponseEndFrame": self._response_ended,
            "FunctionCallsStartedFrame": self._chose_tools,
            "FunctionCallInProgressFrame": self._tool_started,
            "FunctionCallResultFrame": self._tool_returned,
            "FunctionCallCancelFrame": self._tool_cancelled,
            "TTSStartedFrame": self._synthesis_started,
            "TTSAudioRawFrame": self._made_audio,
            "TTSStoppedFrame": self._synthesis_ended,
            "ErrorFrame": self._failed,
            "InterruptionFrame": self._interrupted,
            "EagerEndOfTurnCancelFrame": self._speculation_cancelled,
        }

    def speech_of(self, audio_frame: Any) -> Speech | None:
        return self._speech_by_frame.pop(audio_frame.id, None)

    def _open_work(self, service: Any) -> tuple[Speech, Work] | None:
        if speech := self._requests.get(service):
            return speech, speech.work[0]
        state = self._synthesisers.get(service)
        return (state.speech, state.work) if state and state.speech and state.work else None

    def hung_up(self, now: int) -> None:
        self._retries.stop()
        self._interrupted(None, None, now)
        for tts in self._synthesisers:
            self._synthesis_interrupted(None, tts, now)
        for call_id in list(self._tools):
            self._end(self._tools.pop(call_id), now, "cancelled")

    # Retrieval: the time for which one of the app's processors holds the context.

    def _found_processor(self, _: Any, processor: Any, now: int) -> None:
        if isinstance(processor, LLMService | TTSService):
            self._retries.watch(processor)
        is_plumbing = type(processor).__module__.startswith(_PLUMBING)
        is_service = isinstance(processor, AIService | BaseInputTransport | BaseOutputTransport)
        if not (is_plumbing or is_service or processor in self._context_released):
            self._context_released[processor] = 0
            processor.add_event_handler("on_before_push_frame", self._note_release)

    def _note_release(self, processor: Any, frame: Any) -> None:
        # An observer would see only the next processor's start, which is later by any loop lag.
        if type(frame).__name__ in _CONTEXT_FRAMES:
            self._context_released[processor] = self._now()

    def _context_arrived(self, frame: Any, processor: Any, now: int) -> None:
        if self._context_holder:
            (holder, since), self._context_holder = self._context_holder, None
            if self._context_released[holder] - since >= _SHORTEST_RETRIEVAL:
                work = self._log.new_work("retrieve", since)
                work.end = min(self._context_released[holder], now)
                self._log.events.work.append(work)
        if processor in self._context_released:
            self._context_holder = processor, now
        elif isinstance(processor, LLMService) and not self._is_speech_model(processor):
            self._open_request(processor, now)

    # The LLM

    def _is_speech_model(self, llm: Any) -> bool:
        return llm in self._speech_models or compat.is_speech_to_speech(llm)

    def _turn_ended(self, _: Any, source: Any, now: int) -> None:
        self._decided = now

    def _open_request(self, llm: Any, now: int) -> Speech:
        self._close_request(llm, now, "cancelled")
        model = compat.model_of(llm)
        speech = self._requests[llm] = self._new_speech("llm", now)
        speech.work.append(self._log.new_work("llm", now, model=model))
        speech.labels = {"llm_model": model} if model else {}
        speech.follows_tool = (
            self._tool_ended > self._decided and now - self._tool_ended < _MODEL_THINKS
        )
        speech.from_tool = bool(self._tools)
        if self._is_speech_model(llm):
            self._make_speech_model(llm, speech)
        return speech

    def _make_speech_model(self, llm: Any, speech: Speech) -> None:
        """Such a model was at work from the moment that it had its input."""
        self._speech_models.add(llm)
        asked, work = max(self._decided, self._tool_ended), speech.work[0]
        speech.source, work.kind, work.first_output = "speech_model", SPEECH_TO_SPEECH, None
        earlier = self._log.events.speeches[-2:-1]
        if 0 <= speech.begun - asked < _MODEL_THINKS and not any(
            each.begun >= asked for each in earlier
        ):
            speech.begun = work.start = asked

    def _new_speech(self, source: Any, now: int) -> Speech:
        speech = Speech(self._log.new_id(), now, source)
        self._log.events.speeches.append(speech)
        self._log.last_event = now
        return speech

    def _response_started(self, _: Any, source: Any, now: int) -> None:
        if isinstance(source, LLMService) and source not in self._requests:
            self._open_request(source, now)

    def _wrote(self, frame: Any, source: Any, now: int) -> None:
        speech = self._requests.get(source)
        if (
            speech is None
            or getattr(frame, "skip_tts", False)
            or not (speech.text or frame.text.strip())
        ):
            return
        speech.text = (speech.text or "") + frame.text
        if speech.source == "llm":
            speech.work[0].first_output = speech.work[0].first_output or now
        self._remember(frame, speech)

    def _response_ended(self, _: Any, source: Any, now: int) -> None:
        self._close_request(source, now, "ok")

    def _close_request(
        self, llm: Any, now: int, outcome: Outcome, error: BaseException | None = None
    ) -> None:
        if speech := self._requests.pop(llm, None):
            self._end(speech.work[0], now, outcome, error)

    def _speculation_cancelled(self, _: Any, source: Any, now: int) -> None:
        for speech in self._log.events.speeches:
            if speech.begun > self._decided and speech.source == "llm" and not speech.heard_at:
                speech.discarded = True

    # Tools

    def _chose_tools(self, _: Any, llm: Any, now: int) -> None:
        if speech := self._requests.get(llm):
            speech.calls_tool = True

    def _tool_started(self, frame: Any, llm: Any, now: int) -> None:
        if frame.tool_call_id not in self._tools:
            work = self._log.new_work("tool", now, tool=frame.function_name)
            self._tools[frame.tool_call_id] = work
            self._log.events.work.append(work)

    def _tool_returned(self, frame: Any, _: Any, now: int) -> None:
        properties, error = frame.properties, getattr(frame, "error", None)
        if getattr(properties, "run_llm", None) is not False:
            self._tool_ended = now
        if getattr(properties, "is_final", True) and (
            work := self._tools.pop(frame.tool_call_id, None)
        ):
            self._end(work, now, "error" if error else "ok", ServiceError(error) if error else None)

    def _tool_cancelled(self, frame: Any, _: Any, now: int) -> None:
        if work := self._tools.pop(frame.tool_call_id, None):
            self._end(work, now, "cancelled")

    # The TTS

    def _phrase_arrived(self, frame: Any, tts: Any, now: int) -> None:
        if isinstance(tts, TTSService):
            speech = self._new_speech("script", now)
            speech.text = frame.text
            # Its audio is asked for at once, ahead of text whose sentence is not yet complete.
            waiting = self._synthesiser(tts).waiting
            waiting.insert(sum(each.source == "script" for each in waiting), speech)

    def _text_arrived(self, frame: Any, tts: Any, now: int) -> None:
        if not isinstance(tts, TTSService) or "Transcription" in type(frame).__name__:
            return
        speech = self._speech_by_frame.pop(frame.id, None)
        if speech is None and (words := frame.text.strip()):  # a processor has made a new frame
            written = [
                each
                for each in self._log.events.speeches[-3:]
                if each.source != "script" and each.text
            ]
            speech = next((each for each in reversed(written) if words in (each.text or "")), None)
            speech = speech or next(
                (each for each in reversed(written) if each.end >= now - _SAME_REPLY), None
            )
        state = self._synthesiser(tts)
        is_new = speech and sum(not work.is_part for work in speech.work) == 1
        if speech and is_new and not any(each is speech for each in state.waiting):
            state.waiting.append(speech)

    def _synthesiser(self, tts: Any) -> _Synthesiser:
        return self._synthesisers.setdefault(tts, _Synthesiser())

    def _synthesis_started(self, _: Any, tts: Any, now: int) -> None:
        if not isinstance(tts, TTSService):
            return
        state = self._synthesiser(tts)
        if state.work and not state.waiting:
            return
        self._synthesis_ended(None, tts, now)
        if state.waiting:
            state.speech = state.waiting.pop(0)
        elif state.speech is None or now - state.speech.end > _SAME_REPLY:
            state.speech = self._new_speech("script", now)
        model = compat.model_of(tts)
        state.work = self._log.new_work("tts", now, model=model)
        state.speech.work.append(state.work)
        state.speech.labels |= tts_settings(tts) | ({"tts_model": model} if model else {})
        if state.speech.source == "speech_model":  # it wrote text, for this TTS to speak
            state.speech.source, state.speech.work[0].kind = "llm", "llm"

    def _made_audio(self, frame: Any, source: Any, now: int) -> None:
        if not frame.audio:
            return
        if isinstance(source, TTSService):
            state = self._synthesiser(source)
            if state.speech is None or (state.work is None and state.waiting):
                self._synthesis_started(frame, source, now)
            if state.work and state.speech:
                self._chunk_fill.made_audio(source, frame, state.speech, state.work, now)
                state.work.first_output = state.work.first_output or now
            self._remember(frame, state.speech)
        elif isinstance(source, LLMService):
            speech = (
                self._requests.get(source) or self._trailing(now) or self._open_request(source, now)
            )
            if speech.source != "speech_model":
                self._make_speech_model(source, speech)
            if speech.first_audio is None:
                speech.first_audio = Instant(now)
                self._end(speech.work[0], now, "ok")
            self._remember(frame, speech)

    def _trailing(self, now: int) -> Speech | None:
        """The model's last reply, if this is audio of it that was already on its way."""
        last = next((s for s in reversed(self._log.events.speeches) if s.first_audio), None)
        is_recent = last and last.begun >= self._decided and now - last.end < _SAME_REPLY
        return last if is_recent else None

    def _synthesis_ended(self, _: Any, source: Any, now: int) -> None:
        if (state := self._synthesisers.get(source)) and state.work:
            self._end(state.work, now, "ok")
            state.work = None

    # All of them

    def _failed(self, frame: Any, source: Any, now: int) -> None:
        service = getattr(frame, "processor", None) or source
        error = getattr(frame, "exception", None) or ServiceError(frame.error)
        self._close_request(service, now, "error", error)
        if (state := self._synthesisers.get(service)) and state.work:
            self._end(state.work, now, "error", error)
            state.work = None

    def _interrupted(self, _: Any, source: Any, now: int) -> None:
        for llm, speech in list(self._requests.items()):
            speech.interrupted |= not speech.heard_at
            self._close_request(llm, now, "cancelled")

    def _synthesis_interrupted(self, _: Any, tts: Any, now: int) -> None:
        if (state := self._synthesisers.get(tts)) is None:
            return
        for speech in (*state.waiting, state.work and state.speech):
            if speech and not speech.heard_at:
                speech.interrupted = True
        if state.work:
            self._end(state.work, now, "cancelled")
        state.waiting, state.work = [], None

    def _end(
        self, work: Work, now: int, outcome: Outcome, error: BaseException | None = None
    ) -> None:
        if work.end is None:
            work.end, work.outcome, self._log.last_event = now, outcome, now
            if details := self._log.details.get(work.span_id):
                details.error = error

    def _remember(self, frame: Any, speech: Speech | None) -> None:
        if len(self._speech_by_frame) > _REMEMBERED_FRAMES:  # of frames that never got there
            del self._speech_by_frame[next(iter(self._speech_by_frame))]
        if speech:
            self._speech_by_frame[frame.id] = speech
