"""Tells a `CallTracer` what the frames in a Pipecat pipeline mean."""

import time
import uuid
from functools import wraps
from types import ModuleType
from typing import Any

from opentelemetry import context
from pipecat.frames import frames
from pipecat.observers.base_observer import BaseObserver, FrameProcessed, FramePushed
from pipecat.processors.aggregators.llm_response_universal import LLMUserAggregator
from pipecat.processors.frame_processor import FrameDirection
from pipecat.services.llm_service import LLMService
from pipecat.services.tts_service import TTSService
from pipecat.transports.base_output import BaseOutputTransport

from otelvoice._instrument.call import CallTracer
from otelvoice._support.faults import never_raises
from otelvoice._tracing.clock import Clock


def patch(worker_module: ModuleType) -> None:
    initialise = worker_module.PipelineWorker.__init__

    @wraps(initialise)
    def initialise_and_observe(worker: Any, *args: Any, **kwargs: Any) -> None:
        initialise(worker, *args, **kwargs)
        _observe(worker)

    worker_module.PipelineWorker.__init__ = initialise_and_observe


@never_raises
def _observe(worker: Any) -> None:
    # Not `add_observer`, which would also change a list that the app may share between calls.
    relay = worker._observer
    relay._observers = [*relay._observers, TurnObserver(worker)]


class ServiceError(Exception):
    """What an `ErrorFrame` without an exception is recorded as."""


class TurnObserver(BaseObserver):  # type: ignore[misc]
    def __init__(self, worker: Any) -> None:
        super().__init__(observe_every_push=False)
        self._own_tracing = getattr(worker, "_tracing_context", None)
        conversation = getattr(worker, "_conversation_id", None) or str(uuid.uuid4())
        labels = {"framework": "pipecat", **getattr(worker, "_additional_span_attributes", {})}
        self._call = CallTracer(conversation, labels, context.get_current())
        self._clock = Clock()
        self._origin: int | None = None  # of the pipeline's clock, on ours

    async def on_process_frame(self, data: FrameProcessed) -> None:
        if isinstance(data.frame, frames.LLMContextFrame) and isinstance(
            data.processor, LLMService
        ):
            self._llm_was_asked(data)

    async def on_push_frame(self, data: FramePushed) -> None:
        self._pushed(data)

    async def cleanup(self) -> None:
        self._hung_up()
        await super().cleanup()

    @never_raises
    def _hung_up(self) -> None:
        self._call.advance(self._clock.now())
        self._call.hung_up()

    @never_raises
    def _llm_was_asked(self, data: FrameProcessed) -> None:
        self._advance(data.timestamp, data.processor)
        if not _is_speech_to_speech(data.processor):
            self._call.llm_started(_model(data.processor))

    @never_raises
    def _pushed(self, data: FramePushed) -> None:
        frame, source = data.frame, data.source
        self._advance(data.timestamp, source)
        if isinstance(frame, frames.InputAudioRawFrame):
            return
        if isinstance(frame, frames.ErrorFrame):
            self._failed(frame.processor or source, frame.exception or ServiceError(frame.error))
        elif isinstance(frame, frames.TranscriptionFrame):
            self._call.transcribed(frame.text, _model(source))
        elif data.direction is not FrameDirection.DOWNSTREAM:
            return  # the twin of a broadcast frame
        elif isinstance(source, BaseOutputTransport) and self._from_transport(frame, source):
            return
        elif not self._from_user(frame):
            self._from_agent(frame, source)

    def _advance(self, timestamp: int, processor: Any) -> None:
        if self._origin is None or not timestamp:
            self._origin = self._clock.now() - processor.get_clock().get_time()
        self._call.advance(self._origin + timestamp)
        tracing = self._own_tracing
        if tracing and not self._call.replaces and (parent := tracing.get_conversation_context()):
            self._call.parent, self._call.replaces = parent, "pipecat"
            self._call.conversation = tracing.conversation_id or self._call.conversation

    def _from_user(self, frame: Any) -> bool:
        call = self._call
        if isinstance(frame, frames.VADUserStartedSpeakingFrame):
            call.voice_started(self._on_our_clock(frame.timestamp - frame.start_secs))
        elif isinstance(frame, frames.VADUserStoppedSpeakingFrame):
            call.voice_stopped(self._on_our_clock(frame.timestamp - frame.stop_secs))
        elif isinstance(frame, frames.UserStartedSpeakingFrame):
            call.user_started()
        elif isinstance(frame, frames.UserStoppedSpeakingFrame):
            call.user_stopped()
        elif isinstance(frame, frames.InterruptionFrame):
            call.interrupted()
        elif isinstance(frame, frames.EagerEndOfTurnCancelFrame):
            call.discarded()
        else:
            return False
        return True

    def _from_agent(self, frame: Any, source: Any) -> None:
        call = self._call
        if isinstance(frame, frames.LLMContextFrame) and isinstance(source, LLMUserAggregator):
            call.asked()
        elif isinstance(frame, frames.FunctionCallInProgressFrame):
            call.tool_started(frame.tool_call_id, frame.function_name)
        elif isinstance(frame, frames.FunctionCallResultFrame):
            call.tool_ended(frame.tool_call_id, ServiceError(frame.error) if frame.error else None)
        elif isinstance(frame, frames.FunctionCallCancelFrame):
            call.tool_ended(frame.tool_call_id, GeneratorExit())
        elif isinstance(frame, frames.TTSAudioRawFrame):
            if frame.audio:
                call.audio_made()
        elif isinstance(source, TTSService):
            if isinstance(frame, frames.TTSStartedFrame):
                call.tts_started(_model(source))
            elif isinstance(frame, frames.TTSStoppedFrame):
                call.ended("tts")
        elif isinstance(frame, frames.LLMTextFrame):
            call.llm_wrote(frame.text)
        elif isinstance(frame, frames.LLMFullResponseEndFrame):
            call.ended("llm")

    def _from_transport(self, frame: Any, transport: Any) -> bool:
        if isinstance(frame, frames.BotStartedSpeakingFrame):
            # Any other transport only sends audio on, to be played some time later.
            plays = any(
                c.__module__.startswith("pipecat.transports.local") for c in type(transport).__mro__
            )
            self._call.playback_started(estimated=not plays)
        elif isinstance(frame, frames.BotStoppedSpeakingFrame):
            self._call.playback_stopped()
        elif isinstance(frame, frames.TTSAudioRawFrame):  # it is passed on once it is written
            self._call.chunk_played()
        else:
            return False
        return True

    def _failed(self, service: Any, error: BaseException) -> None:
        if isinstance(service, LLMService | TTSService):
            self._call.ended("llm" if isinstance(service, LLMService) else "tts", error)

    def _on_our_clock(self, unix_s: float) -> int:
        return self._clock.now() - round((time.time() - unix_s) * 1e9)


def _model(service: Any) -> str | None:
    model = getattr(getattr(service, "_settings", None), "model", None)
    return model if isinstance(model, str) else None


def _is_speech_to_speech(llm: Any) -> bool:
    return bool(getattr(llm.service_metadata_frame(), "is_realtime_service", False))
