"""Listens to one `AgentSession`, and adds what it hears to LiveKit's trace as spans."""

import time
import uuid
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any
from weakref import WeakSet

import wrapt
from livekit.agents.telemetry import tracer
from opentelemetry import context, trace

from otelvoice._assembly.conversation.events import Sound, Stretch
from otelvoice._frameworks.livekit.attributes import PHONE_CALL_IDS, call_ids
from otelvoice._frameworks.livekit.playout import Playout, Segment
from otelvoice._frameworks.livekit.settings import settings_of, streams
from otelvoice._live.audio import Audio
from otelvoice._live.listener import Listener
from otelvoice._live.patching import Patches
from otelvoice._model import names
from otelvoice._model.turn import NS_PER_MS
from otelvoice._support.faults import never_raises
from otelvoice._tracing.open_spans import OPEN, end_at_exit

# Each session that is open, and each of their audio inputs and outputs.
_LISTENERS: dict[int, "SessionListener"] = {}
_WRAPPED_OUTPUTS: WeakSet[Any] = WeakSet()


class SessionListener:
    @classmethod
    def of(cls, session: Any, patches: Patches) -> "SessionListener":
        return _LISTENERS.get(id(session)) or cls(session, patches)

    def __init__(self, session: Any, patches: Patches) -> None:
        self._session, self._patches = session, patches
        self._listener = Listener(time.time_ns, self._conversation, self._report)
        self.playout = Playout(self._listener.agent_played, self._played)
        self._input = self._output = None
        self._root: trace.Span = trace.INVALID_SPAN
        self._fallback_id = str(uuid.uuid4())
        self._handlers = {
            "speech_created": self._speech_created,
            "agent_state_changed": self._follow_audio,
            "user_state_changed": self._user_state_changed,
            "close": self.close,
        }
        self._begin()

    @never_raises
    def _begin(self) -> None:
        _LISTENERS[id(self._session)] = self
        for event, handler in self._handlers.items():
            self._session.on(event, handler)
        self._listener.start()
        end_at_exit(self, self.close)

    @never_raises
    def session_started(self) -> None:
        if id(self._session) in _LISTENERS:
            self._follow_audio(None)

    @never_raises
    def close(self, _: object = None) -> None:
        OPEN.pop(self, None)
        if _LISTENERS.pop(id(self._session), None):
            self.playout.finished(interrupted=True)
            self._listener.close()
            for each in (self._input, self._output):
                _LISTENERS.pop(id(each), None)

    @never_raises
    def caller_sent(self, frame: Any) -> None:
        self._listener.caller_sent(_audio(frame))

    @never_raises
    def _follow_audio(self, _: object) -> None:
        """The app, or the room, may set the session's input and output at any time."""
        if id(self._session) not in _LISTENERS:
            return
        if self._root is trace.INVALID_SPAN:
            span = trace.get_current_span()  # `start` leaves the session's span current
            self._root = span if getattr(span, "name", "") == "agent_session" else self._root
        source, sink = self._session.input.audio, self._session.output.audio
        if source is not None and source is not self._input:
            _LISTENERS.pop(id(self._input), None)
            _LISTENERS[id(source)], self._input = self, source
            # A tap in the chain would replace `session.input.audio`, which the app may be using.
            self._patches.wrap(type(source), "__anext__", _next_frame)
        if sink is not None and sink is not self._output:
            _LISTENERS.pop(id(self._output), None)
            _LISTENERS[id(sink)], self._output = self, sink
            _watch_output(sink)

    @never_raises
    def _user_state_changed(self, event: Any) -> None:
        if event.old_state == "speaking":
            now, is_segmented = time.time_ns(), streams(self._session, "stt") is False
            self._add_span(names.VAD_STOP_SPAN, now, now, segmented_stt=is_segmented)

    @never_raises
    def _speech_created(self, _: object) -> None:
        self._follow_audio(None)
        now = time.time_ns()
        self._write_span(names.SETTINGS_SPAN, now, now, settings_of(self._session))

    def _report(self, sounds: list[Sound], stalls: list[Stretch]) -> None:
        self._follow_audio(None)
        self.playout.advance()
        for sound in sounds:
            flags = {name: getattr(sound, name) for name in ("voiced", "clear_start", "clear_end")}
            self._add_span(
                names.CALLER_SOUND_SPAN, sound.start, sound.end, level_db=sound.level_db, **flags
            )
        for stall in stalls:
            self._add_span(names.STALL_SPAN, stall.start, stall.end)

    def _played(self, segment: Segment) -> None:
        first = (
            {}
            if segment.first_sound is None
            else {"first_ms": max(segment.first_sound - segment.start, 1) / NS_PER_MS}
        )
        self._add_span(
            names.AGENT_SOUND_SPAN, segment.start, segment.last_sound or segment.start, **first
        )

    def _add_span(self, name: str, start: int, end: int, **values: float | bool) -> None:
        attributes = {names.SOUND_PREFIX + key: value for key, value in values.items()}
        self._write_span(name, start, end, attributes)

    def _write_span(self, name: str, start: int, end: int, attributes: dict[str, Any]) -> None:
        if self._root.get_span_context().is_valid:
            parent = trace.set_span_in_context(self._root, context.Context())
            tracer.start_span(
                name, parent, attributes=attributes | self._phone_call(), start_time=start
            ).end(end)

    def _phone_call(self) -> dict[str, Any]:
        """LiveKit puts these on the session's span too, but only from 1.8, and that ends last."""
        try:
            known = self._session.room_io.linked_participant.attributes
        except (RuntimeError, AttributeError):  # there is no room, or no caller in it yet
            return {}
        return {
            key: known[key.removeprefix("lk.")]
            for key in PHONE_CALL_IDS
            if key.removeprefix("lk.") in known
        }

    def _conversation(self) -> str:
        ids = call_ids({**(getattr(self._root, "attributes", None) or {}), **self._phone_call()})
        root = self._root.get_span_context()
        return str(
            next(
                filter(None, ids.values()),
                f"{root.span_id:016x}" if root.is_valid else self._fallback_id,
            )
        )


def _audio(frame: Any) -> Audio:
    return Audio(time.time_ns(), bytes(frame.data), frame.sample_rate, frame.num_channels)


async def _next_frame(
    read: Callable[..., Awaitable[Any]], source: Any, args: Any, kwargs: Any
) -> Any:
    frame = await read(*args, **kwargs)
    if listener := _LISTENERS.get(id(source)):
        listener.caller_sent(frame)
    return frame


def _watch_output(sink: Any) -> None:
    if sink in _WRAPPED_OUTPUTS:
        return
    _WRAPPED_OUTPUTS.add(sink)
    tell = partial(_tell_playout, id(sink))
    sink.on("playback_started", lambda event: tell("started", event))
    sink.on("playback_finished", lambda event: tell("finished", event))
    for name in ("capture_frame", "pause", "resume", "clear_buffer"):

        def tell_first(
            method: Callable[..., Any], _: Any, args: Any, kwargs: Any, name: str = name
        ) -> Any:
            tell(name, next(iter((*args, *kwargs.values())), None))
            return method(*args, **kwargs)

        setattr(sink, name, wrapt.FunctionWrapper(getattr(sink, name), tell_first))


@never_raises
def _tell_playout(sink_id: int, event: str, argument: Any) -> None:
    if (listener := _LISTENERS.get(sink_id)) is None:
        return
    playout = listener.playout
    if event == "capture_frame":
        playout.add(_audio(argument))
    elif event == "started":
        playout.started(round(argument.created_at * 1e9))
    elif event == "finished":
        playout.finished(interrupted=argument.interrupted)
    else:
        {"pause": playout.pause, "resume": playout.resume, "clear_buffer": playout.clear}[event]()
