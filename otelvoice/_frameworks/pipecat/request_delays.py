"""What holds up a service's first output and sends no frame: retries, and filling a chunk."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pipecat.services.websocket_service import WebsocketService

from otelvoice._assembly.conversation.events import Speech
from otelvoice._frameworks.pipecat import compat
from otelvoice._live.call_log import CallLog
from otelvoice._model import names
from otelvoice._model.settings import as_labels
from otelvoice._model.turn import NS_PER_MS, Work
from otelvoice._support.faults import never_raises

_AT_ONCE = 5 * NS_PER_MS  # frames that come this close together were cut from one response
_LONGEST_STREAMED_BURST_S = 0.55


class Retries:
    """OpenAI's and Anthropic's clients try again by themselves, and raise nothing if that works."""

    def __init__(
        self,
        log: CallLog,
        now: Callable[[], int],
        request_of: Callable[[Any], tuple[Speech, Work] | None],
    ) -> None:
        self._log, self._now, self._request_of = log, now, request_of
        self._last_sent: dict[Any, int] = {}
        self._hooks: list[tuple[list[Any], Any]] = []

    def watch(self, service: Any) -> None:
        async def hook(request: Any) -> None:
            self._sent(service, request)

        if (hooks := compat.request_hooks(service)) is not None:
            hooks.append(hook)
            self._hooks.append((hooks, hook))

    def stop(self) -> None:
        """The app may share a client between calls."""
        for hooks, hook in self._hooks:
            if hook in hooks:
                hooks.remove(hook)

    @never_raises
    def _sent(self, service: Any, request: Any) -> None:
        before, now = self._last_sent.get(service, 0), self._now()
        self._last_sent[service] = now
        if compat.is_retry(service, request) and (open_request := self._request_of(service)):
            speech, work = open_request
            if work.first_output is None and before >= work.start:
                speech.work.append(self._log.new_work(f"{work.kind}.failed", before))
                speech.work[-1].end, speech.work[-1].outcome = now, "error"


@dataclass
class _FirstChunk:
    speech: Speech
    work: Work
    seconds: float  # of audio


class ChunkFill:
    """An HTTP TTS service may hold its audio back until it has `chunk_size` bytes.

    The pace at which the next frame comes tells how long the first took to fill.
    """

    def __init__(self, log: CallLog) -> None:
        self._log = log
        self._first: dict[Any, _FirstChunk] = {}
        self._bursts: dict[Any, tuple[float, int]] = {}  # seconds of audio, and when the last came
        self._pace: dict[Any, float] = {}  # nanoseconds for each second of audio

    def made_audio(self, tts: Any, frame: Any, speech: Speech, work: Work, now: int) -> None:
        seconds = len(frame.audio) / (2 * frame.sample_rate * frame.num_channels)
        self._note_streaming(tts, seconds, speech, work, now)
        first = self._first.pop(tts, None)
        if work.first_output is None:
            if len(frame.audio) == tts.chunk_size:
                self._first[tts] = _FirstChunk(speech, work, seconds)
            elif len(frame.audio) < tts.chunk_size and tts in self._pace:  # a very short sentence
                self._add(tts, _FirstChunk(speech, work, seconds), now)
        elif first and first.work is work and work.first_output:
            took = now - work.first_output
            self._pace[tts] = took / seconds if took > _AT_ONCE else 0
            self._add(tts, first, work.first_output)

    def _note_streaming(
        self, tts: Any, seconds: float, speech: Speech, work: Work, now: int
    ) -> None:
        """A TTS that does not stream gives a whole sentence's audio in one burst."""
        burst, last = self._bursts.get(tts, (0, 0)) if work.first_output else (0, now)
        if now - last <= _AT_ONCE and not isinstance(tts, WebsocketService):
            self._bursts[tts] = burst + seconds, now
            speech.labels |= as_labels(tts_streams=burst + seconds <= _LONGEST_STREAMED_BURST_S)

    def _add(self, tts: Any, first: _FirstChunk, filled: int) -> None:
        began = max(filled - round(first.seconds * self._pace[tts]), first.work.start)
        if began < filled:
            first.speech.work.append(self._log.new_work(names.CHUNK_FILL, began))
            first.speech.work[-1].end = filled
