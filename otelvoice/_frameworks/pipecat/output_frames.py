"""When each of the bot's speeches sounded, from the audio that its transport took in and wrote."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pipecat.frames import frames
from pipecat.transports.base_output import BaseOutputTransport

from otelvoice._assembly.conversation.events import Speech
from otelvoice._live.audio import Audio
from otelvoice._live.call_log import CallLog
from otelvoice._live.listener import Listener
from otelvoice._model.turn import NS_PER_MS, Instant

_LAST_CHUNK = 200 * NS_PER_MS  # the chunk in hand plays on after an interruption
_LEFT_OVER = 100 * NS_PER_MS  # the transport may drop or pad the end of a speech
_STARVED = 10 * NS_PER_MS
_SHORTEST_SILENCE = 10 * NS_PER_MS
_CLIP_GAP = 500 * NS_PER_MS


@dataclass
class _Queued:
    """One speech's audio in the transport. A chunk does not say whose it is, so this counts."""

    speech: Speech
    is_tts: bool  # else it is a clip of the app's, and its chunks are of another class
    received: int = 0
    played: int = 0
    silence: int | None = None  # before its first sound, as made; a mixer would hide that later
    start: int | None = None
    has_sounded: bool = False


class OutputFrames:
    def __init__(
        self, log: CallLog, listener: Listener, speech_of: Callable[[Any], Speech | None]
    ) -> None:
        self._log, self._listener, self._speech_of = log, listener, speech_of
        self._queue: deque[_Queued] = deque()
        self._cut_off: tuple[_Queued, int] | None = None
        self._bot_started: int | None = None  # until the first chunk since then has been written
        self._played_until = 0
        self._only_sends = True
        self._stream: Speech | None = None
        self.processed = {
            "OutputAudioRawFrame": self._received,
            "InterruptionFrame": self._interrupted,
        }
        self.pushed = {
            "BotStartedSpeakingFrame": self._started,
            "OutputAudioRawFrame": self._wrote,
            "BotStoppedSpeakingFrame": self._stopped,
        }

    def hung_up(self) -> None:
        while self._queue:
            self._finish(self._queue.popleft())

    def _received(self, frame: Any, transport: Any, now: int) -> None:
        if not isinstance(transport, BaseOutputTransport) or _is_stream(frame) or not frame.audio:
            return
        is_tts, last = (
            isinstance(frame, frames.TTSAudioRawFrame),
            self._queue[-1] if self._queue else None,
        )
        speech = self._speech_of(frame) or self._speech_for_unknown_audio(is_tts, now)
        if last is None or last.speech is not speech:
            last = _Queued(speech, is_tts, has_sounded=speech.heard_at is not None)
            self._queue.append(last)
            speech.is_open = True
        audio = Audio(last.received, frame.audio, frame.sample_rate, frame.num_channels)
        if last.silence is None and (sound := audio.sound()):
            last.silence = sound[0]
        last.received += audio.duration

    def _speech_for_unknown_audio(self, is_tts: bool, now: int) -> Speech:
        """A processor has made new frames of the TTS's, or the app plays a clip of its own."""
        speeches = self._log.events.speeches
        for speech in reversed(speeches[-3:]):
            has_audio = speech.first_audio or any(
                w.kind == "tts" and w.first_output for w in speech.work
            )
            is_clip = speech.source == "script" and not speech.work and not speech.text
            is_current = (
                speech.is_open
                or now - speech.end < _CLIP_GAP
                or any(not w.end for w in speech.work)
            )
            if is_current and ((is_tts and has_audio) or is_clip):
                return speech
        speeches.append(Speech(self._log.new_id(), now, "script"))
        return speeches[-1]

    def _started(self, _: Any, transport: Any, now: int) -> None:
        if not isinstance(transport, BaseOutputTransport):
            return
        # Any other transport only sends audio on, to be played some time later.
        modules = (each.__module__ for each in type(transport).__mro__)
        self._only_sends = not any(name.startswith("pipecat.transports.local") for name in modules)
        self._bot_started, self._cut_off = now, None
        self._drop_played()
        if not self._queue:  # a service that sends one endless stream, silence included
            speeches = self._log.events.speeches
            if not speeches or speeches[-1].heard_at or speeches[-1].interrupted:
                speeches.append(Speech(self._log.new_id(), now, "speech_model"))
            self._stream = speeches[-1]
            self._sounded(self._stream, now, now)

    def _wrote(self, frame: Any, transport: Any, now: int) -> None:
        """A chunk is passed on once it is written, which takes about as long as it plays."""
        if not isinstance(transport, BaseOutputTransport):
            return
        audio = Audio(0, frame.audio, frame.sample_rate, frame.num_channels)
        began, self._bot_started = self._bot_started, None
        if began is None:
            is_starved = now - audio.duration > self._played_until + _STARVED
            began = now - audio.duration if is_starved else self._played_until
        audio.time, self._played_until = began, began + audio.duration
        self._listener.agent_played(audio)
        if self._cut_off and now < self._cut_off[1] + _LAST_CHUNK:
            self._play(self._cut_off[0], audio, until=now)
        elif queued := self._next(isinstance(frame, frames.TTSAudioRawFrame)):
            self._play(queued, audio, until=None)
            if not queued.is_tts and queued.received - queued.played < audio.duration:
                queued.speech.is_open = False  # no frame tells of a clip's end

    def _next(self, is_tts: bool) -> _Queued | None:
        queue = self._queue
        while len(queue) > 1 and queue[0].played >= queue[0].received - _STARVED // 2:
            done = queue.popleft()
            queue[0].played = max(
                done.played - done.received, 0
            )  # the last chunk held some of each
            self._finish(done)
        has_more = queue and queue[0].played < queue[0].received + _LEFT_OVER
        return queue[0] if has_more and queue[0].is_tts == is_tts else None

    def _play(self, queued: _Queued, audio: Audio, until: int | None) -> None:
        if queued.start is None:
            queued.start = audio.time - queued.played
        position, queued.played = queued.played, queued.played + audio.duration
        if (
            queued.silence is None
            or queued.played <= queued.silence
            or not (sound := audio.sound())
        ):
            return
        first, last = sound
        if not queued.has_sounded:
            queued.has_sounded = True
            made = audio.time + queued.silence - position
            first = max(first, made) if queued.silence >= position else made
            if first - queued.start > _SHORTEST_SILENCE:
                queued.speech.silence_start = queued.start
        self._sounded(queued.speech, first, min(last, max(until, first)) if until else last)

    def _sounded(self, speech: Speech, first: int, last: int, *, is_guess: bool = False) -> None:
        if speech.heard_at is None:
            speech.heard_at, speech.playback_start = (
                first,
                Instant(first, self._only_sends or is_guess),
            )
        speech.playback_stop = Instant(last, self._only_sends or is_guess)
        self._log.last_event = last

    def _stopped(self, _: Any, transport: Any, now: int) -> None:
        if isinstance(transport, BaseOutputTransport):
            self._drop_played()
            if self._stream:
                self._sounded(self._stream, now, now, is_guess=True)
                self._stream = None

    def _drop_played(self) -> None:
        queue = self._queue
        while queue and queue[0].played and queue[0].received - queue[0].played < _LEFT_OVER:
            self._finish(queue.popleft())

    def _finish(self, queued: _Queued) -> None:
        queued.speech.is_open = False
        if queued.start and queued.speech.heard_at is None:  # it played, but nothing in it was loud
            self._sounded(queued.speech, queued.start, queued.start + queued.played, is_guess=True)

    def _interrupted(self, _: Any, transport: Any, now: int) -> None:
        if not isinstance(transport, BaseOutputTransport):
            return
        if self._stream:
            self._stream.interrupted = True
        if self._played_until < now - _LAST_CHUNK:
            self._drop_played()
        if self._queue and (self._queue[0].played or self._bot_started):
            playing = self._queue[0]
            self._cut_off = playing, now
            if (stop := playing.speech.playback_stop) and stop.time > now - _LEFT_OVER:
                # What was sent ahead is cleared, and a chunk in hand may never be told of.
                playing.speech.playback_stop = Instant(now, stop.estimated)
        while self._queue:
            speech = self._queue.popleft().speech
            speech.interrupted, speech.is_open = True, False


def _is_stream(frame: Any) -> bool:
    return type(frame).__name__ == "SpeechOutputAudioRawFrame"
