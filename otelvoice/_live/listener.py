"""Listens to one call: the caller's sounds, the event loop's stalls, and the recording."""

import asyncio
from collections.abc import Callable

from otelvoice._assembly.conversation.events import Sound, Stretch
from otelvoice._live.audio import Audio
from otelvoice._live.frame_clock import LOOKAHEAD, FrameClock
from otelvoice._live.pulse import PERIOD, Pulse, running_loops_pulse
from otelvoice._live.recorder import AGENT, CALLER, Recorder
from otelvoice._live.sound_finder import SoundFinder
from otelvoice._model.turn import NS_PER_MS
from otelvoice._support.faults import never_raises
from otelvoice._support.settings import settings
from otelvoice._tracing.open_spans import OPEN, end_at_exit

_REPORT_EVERY = 400 * NS_PER_MS
_MOST_DELAYS = 10
_STALLS_APART = 200 * NS_PER_MS  # of any that are closer, only the longest is reported
_FLUSH_EVERY = 1_000 * NS_PER_MS
_MOST_FRAMES = 10_000  # waiting for a report; only audio far faster than real time comes near it


class Listener:
    """Frames are only noted as they pass. They are analysed together, a few times a second."""

    def __init__(
        self,
        now: Callable[[], int],
        conversation: Callable[[], str],
        report: Callable[[list[Sound], list[Stretch]], None],
    ) -> None:
        self._now, self._report = now, report
        self._clock, self._finder = FrameClock(), SoundFinder()
        folder = settings.recordings_folder
        self._recorder = Recorder(folder, now(), conversation) if folder else None
        self._timer: asyncio.TimerHandle | None = None
        self._pulse: Pulse | None = None
        self._next_flush = self._frames = self._stalled_until = 0
        self._stalls: list[Stretch] = []  # since the last report

    def start(self) -> None:
        """Call this in the call's event loop."""
        if self._timer is None:
            self._pulse = running_loops_pulse()
            self._pulse.follow(self._stalled)
            self._schedule(_REPORT_EVERY)
            end_at_exit(self, self.close)

    def caller_sent(self, frame: Audio) -> None:
        """The frame's time is that of its arrival."""
        self._clock.add(frame)
        self._frames += 1
        if self._pulse:
            self._pulse.beat()
        if self._frames > _MOST_FRAMES:
            self._analyse(frame.time)

    def agent_played(self, audio: Audio) -> None:
        if self._recorder:
            self._recorder.add(AGENT, audio)

    @never_raises
    def close(self) -> None:
        if not (OPEN.pop(self, None) and self._timer and self._pulse):
            return
        self._timer.cancel()
        self._pulse.unfollow(self._stalled)
        self._pulse = None
        self._analyse(self._now() + LOOKAHEAD)
        if self._recorder:
            self._recorder.close()

    def _schedule(self, after: int, delays: int = 0) -> None:
        self._timer = asyncio.get_running_loop().call_later(after / 1e9, self._tick, delays)

    def _stalled(self, length: int) -> None:
        now = self._stalled_until = self._now()
        last = self._stalls[-1] if self._stalls else None
        if last is None or now - last.end > _STALLS_APART:
            self._stalls.append(Stretch(now - length, now))
        elif length >= last.end - last.start:
            self._stalls[-1] = Stretch(now - length, now)

    @never_raises
    def _tick(self, delays: int) -> None:
        if self._pulse:
            self._pulse.beat()
        now = self._now()
        # Just after a stall, the frames that it held up have yet to arrive.
        if now - self._stalled_until < PERIOD and delays < _MOST_DELAYS:
            self._schedule(PERIOD, delays + 1)
        else:
            self._schedule(_REPORT_EVERY)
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
        stalls, self._stalls, self._frames = self._stalls, [], 0
        self._report(sounds, stalls)
        if self._recorder and until >= self._next_flush:
            self._next_flush = until + _FLUSH_EVERY
            self._recorder.flush()
