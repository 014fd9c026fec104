"""Adds an observer to each Pipecat pipeline, and passes its frames to those who follow the call."""

import time
import uuid
from collections.abc import Callable
from importlib.metadata import version
from types import ModuleType
from typing import Any
from weakref import WeakValueDictionary

from opentelemetry import trace
from pipecat.frames import frames
from pipecat.observers.base_observer import BaseObserver
from pipecat.processors.frame_processor import FrameDirection
from pipecat.transports.base_output import BaseOutputTransport

from otelvoice._assembly.conversation.events import Sound, Stretch
from otelvoice._frameworks.pipecat import compat
from otelvoice._frameworks.pipecat.bot_frames import BotFrames
from otelvoice._frameworks.pipecat.output_frames import OutputFrames
from otelvoice._frameworks.pipecat.setting_frames import SettingFrames
from otelvoice._frameworks.pipecat.spans import USUAL_STOP_SECS
from otelvoice._frameworks.pipecat.user_frames import UserFrames
from otelvoice._live.audio import Audio
from otelvoice._live.call_log import CallLog
from otelvoice._live.listener import Listener
from otelvoice._live.patching import Patches, release_of
from otelvoice._model import names
from otelvoice._support.faults import never_raises
from otelvoice._support.losses import warn_once
from otelvoice._tracing.clock import Clock
from otelvoice._tracing.open_spans import OPEN, end_at_exit


def patch(module: ModuleType, patches: Patches) -> None:
    worker_class = getattr(module, "PipelineWorker", None) or module.PipelineTask
    if worker_class.__module__ != module.__name__:
        return  # from 1.3, `PipelineTask` is another name for the worker
    if release_of(version("pipecat-ai")) < compat.OLDEST_RELEASE:
        warn_once("pipecat", "Pipecat before 0.0.100 is not supported, so its calls are not traced")
        return
    patches.wrap(worker_class, "__init__", _add_observer)
    if hub := compat.observer_hub(module):
        patches.wrap(hub, "__init__", _observe_directly)


def _add_observer(initialise: Callable[..., None], worker: Any, args: Any, kwargs: Any) -> None:
    observer = CallObserver(
        worker, kwargs.get("conversation_id"), kwargs.get("additional_span_attributes")
    )
    # A copy, because the app may share its list between calls.
    initialise(*args, **kwargs | {"observers": [*(kwargs.get("observers") or ()), observer]})


def _observe_directly(initialise: Callable[..., None], hub: Any, args: Any, kwargs: Any) -> None:
    """The hub queues every frame at every processor for each observer. Ours wants few of them."""
    observers = kwargs.get("observers") or ()
    ours = next((each for each in observers if isinstance(each, CallObserver)), None)
    others = {"observers": [each for each in observers if each is not ours]} if ours else {}
    initialise(*args, **kwargs | others)
    if ours:
        ours.intercept(hub)


class CallObserver(BaseObserver):  # type: ignore[misc]
    def __init__(
        self, worker: Any, conversation: str | None, labels: dict[str, object] | None
    ) -> None:
        super().__init__(**{"observe_every_push": False} if compat.CAN_SKIP_REPEATS else {})
        self._worker, self._has_id = worker, bool(conversation)
        self._clock = Clock()
        self._origin: int | None = None  # of the pipeline's clock, on ours
        self._seen: WeakValueDictionary[int, Any] = WeakValueDictionary()
        self._microphone: tuple[object, ...] | None = None
        self._is_over = False
        labels = {"framework": "pipecat", **(labels or {})}
        log = self._log = CallLog(conversation or str(uuid.uuid4()), labels, USUAL_STOP_SECS)
        self._listener = Listener(self._clock.now, lambda: log.conversation, self._heard)
        self._user, self._bot = UserFrames(log, self._from_unix), BotFrames(log, self._clock.now)
        self._output = OutputFrames(log, self._listener, self._bot.speech_of)
        followers = (self._user, SettingFrames(log), self._bot, self._output)
        self._on_push = _Handlers([follower.pushed for follower in followers])
        self._on_process = _Handlers([follower.processed for follower in followers])

    def intercept(self, hub: Any) -> None:
        """Most frames are the caller's audio, at some ten processors each, and go straight on."""
        on_process, on_push, cleanup = hub.on_process_frame, hub.on_push_frame, hub.cleanup
        handlers_of, plain_audio = self._on_process, frames.InputAudioRawFrame

        def process(data: Any) -> Any:
            kind = type(data.frame)
            if kind is not plain_audio and handlers_of[kind]:
                self._processed(data)
            return on_process(data)

        def push(data: Any) -> Any:
            microphone = self._microphone
            if (
                type(data.frame) is not plain_audio
                or not microphone
                or data.source is microphone[0]
            ):
                self._pushed(data)
            return on_push(data)

        async def end_and_clean_up() -> None:
            await self.cleanup()
            await cleanup()

        hub.on_process_frame, hub.on_push_frame, hub.cleanup = process, push, end_and_clean_up

    async def on_process_frame(self, data: Any) -> None:
        self._processed(data)

    async def on_push_frame(self, data: Any) -> None:
        self._pushed(data)

    async def cleanup(self) -> None:
        self._end()
        await super().cleanup()

    @never_raises
    def _processed(self, data: Any) -> None:
        frame = data.frame
        handlers = self._on_process[type(frame)]
        if handlers and data.direction is FrameDirection.DOWNSTREAM:
            if isinstance(frame, frames.StartFrame):
                self._start(data.processor)
            now = self._time_of(data.timestamp, data.processor)
            for handle in handlers:
                handle(frame, data.processor, now)

    @never_raises
    def _pushed(self, data: Any) -> None:
        frame, source = data.frame, data.source
        if isinstance(frame, frames.InputAudioRawFrame):
            if self._microphone is None or source is self._microphone[0]:
                self._caller_sent(frame, source, self._time_of(data.timestamp, source))
        elif (handlers := self._on_push[type(frame)]) and self._is_new(frame):
            # Other frames that go upstream are the twins of ones that go downstream.
            is_own = isinstance(frame, (frames.ErrorFrame, frames.TranscriptionFrame))
            if is_own or data.direction is FrameDirection.DOWNSTREAM:
                now = self._time_of(data.timestamp, source)
                for handle in handlers:
                    handle(frame, source, now)

    def _caller_sent(self, frame: Any, source: Any, now: int) -> None:
        """Only one stream is followed: a processor may send copies, and a room has other people."""
        stream = source, getattr(frame, "user_id", None), frame.transport_source
        self._microphone = self._microphone or stream
        if stream == self._microphone and not self._is_over:
            self._listener.caller_sent(
                Audio(now, bytes(frame.audio), frame.sample_rate, frame.num_channels)
            )

    def _is_new(self, frame: Any) -> bool:
        """A frame is pushed again by each processor that passes it on, however much later."""
        if frame.id in self._seen:
            return False
        self._seen[frame.id] = frame
        return True

    def _start(self, processor: Any) -> None:
        self._listener.start()
        end_at_exit(self, self._end)
        needs_id = not self._has_id and isinstance(processor, BaseOutputTransport)
        if needs_id and (call_id := compat.phone_call_id(processor)):
            self._log.conversation, self._has_id = call_id, True

    def _time_of(self, timestamp: int, processor: Any) -> int:
        if self._origin is None or not timestamp:
            self._origin = self._clock.now() - processor.get_clock().get_time()
        return self._origin + timestamp

    def _from_unix(self, unix_s: float) -> int:
        return self._clock.now() - round((time.time() - unix_s) * 1e9)

    def _heard(self, sounds: list[Sound], stalls: list[Stretch]) -> None:
        self._log.heard(sounds, stalls)
        if not self._log.replaces:
            self._join_pipecats_trace()
        if not self._is_over:
            self._log.write_finished_turns(self._clock.now())

    def _join_pipecats_trace(self) -> None:
        log = self._log
        if own := compat.own_conversation(self._worker):
            log.parent, log.replaces = own[0], "pipecat"
            if not self._has_id:
                log.conversation = own[1] or log.conversation
            attributes = {names.REPLACES: "pipecat", names.CONVERSATION: log.conversation}
            trace.get_tracer("otelvoice").start_span(
                names.CALL_SPAN, log.parent, attributes=attributes
            ).end()

    @never_raises
    def _end(self) -> None:
        if OPEN.pop(self, None) and not self._is_over:
            self._is_over, now = True, self._clock.now()
            self._listener.close()
            self._bot.hung_up(now)
            self._output.hung_up()
            self._log.end(now)


Handler = Callable[[Any, Any, int], None]


class _Handlers(dict[type, list[Handler]]):
    """For each class of frame, each follower's handler of its nearest kind."""

    def __init__(self, tables: list[Any]) -> None:
        self._tables = tables

    def __missing__(self, frame_class: type) -> list[Handler]:
        # Frames are known by name, because releases differ in which classes they have.
        kinds = [each.__name__ for each in frame_class.__mro__]
        nearest = (next((t[kind] for kind in kinds if kind in t), None) for t in self._tables)
        self[frame_class] = [handler for handler in nearest if handler]
        return self[frame_class]
