"""Listens to one call: the caller's sounds, the event loop's stalls, and the recording."""

import asyncio
from collections.abc import Callable

from otelvoice._assembly.conversation.events import Sound, Stretch
from otelvoice._live.audio import Audio
from otelvoice._live.frame_clock import LOOKAHEAD, FrameClock
from otelvoice._live.recorder import AGENT, CALLER, Recorder
from otelvoice._live.sound_finder import SoundFinder
from otelvoice._model.turn import NS_PER_MS
from otelvoice._support.faults import never_raises
from otelvoice._support.settings import settings
from otelvoice._tracing.open_spans import OPEN, end_at_exit

_PULSE = 20 * NS_PER_MS
_SHORTEST_STALL = 10 * NS_PER_MS
_PULSES_A_REPORT = 10
_FLUSH_EVERY = 1_000 * NS_PER_MS
_MOST_FRAMES = 10_000  # waiting for a report; only audio far faster than real time comes near it


class Listener:
    """Frames are only noted as they pass. They are analysed together, five times a second."""

    def __init__(
        self,
        now: Callable[[], int],
        conversation: Callable[[], str],
        report: Callable[[list[Sound], Stretch | None], None],
    ) -> None:
        self._now, self._report = now, report
        self._clock, self._finder = FrameClock(), SoundFinder()
        folder = settings.recordings_folder
        self._recorder = Recorder(folder, now(), conversation) if folder else None
        self._timer: asyncio.TimerHandle | None = None
        self._due = self._next_flush = self._pulses = self._frames = 0
        self._stall: Stretch | None = None  # the longest since the last report

    def start(self) -> None:
        """Call this in the call's event loop."""
        if self._timer is None:
            self._schedule()
            end_at_exit(self, self.close)

    def caller_sent(self, frame: Audio) -> None:
        """The frame's time is that of its arrival."""
        self._clock.add(frame)
        self._frames += 1
        if self._frames > _MOST_FRAMES:
            self._analyse(frame.time)

    def agent_played(self, audio: Audio) -> None:
        if self._recorder:
            self._recorder.add(AGENT, audio)

    @never_raises
    def close(self) -> None:
        if not (OPEN.pop(self, None) and self._timer):
            return
        self._timer.cancel()
        self._analyse(self._now() + LOOKAHEAD)
        if self._recorder:
            self._recorder.close()

    def _schedule(self) -> None:
        self._due = self._now() + _PULSE
        self._timer = asyncio.get_running_loop().call_later(_PULSE / 1e9, self._pulse)

    @never_raises
    def _pulse(self) -> None:
        due, now = self._due, self._now()
        self._schedule()
        longest = self._stall.end - self._stall.start if self._stall else _SHORTEST_STALL
        if now - due >= longest:
            self._stall = Stretch(due, now)
        self._pulses += 1
        # Just after a stall, the frames that it held up have yet to arrive.
        if self._pulses >= _PULSES_A_REPORT and (
            now - due < _PULSE or self._pulses > 3 * _PULSES_A_REPORT
        ):
            self._analyse(now - LOOKAHEAD)

    def _analyse(self, until: int) -> None:
        for audio in self._clock.take(until):
            self._finder.add(audio)
            if self._recorder:
                self._recorder.add(CALLER, audio)
        sounds = self._finder.take(until - LOOKAHEAD)
        for sound in sounds:
            if sound.start < self._clock.doubtful_until:
                sound.clear_start = sound.clear_end = False
        stall, self._stall, self._pulses, self._frames = self._stall, None, 0, 0
        self._report(sounds, stall)
        if self._recorder and until >= self._next_flush:
            self._next_flush = until + _FLUSH_EVERY
            self._recorder.flush()
