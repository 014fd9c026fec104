"""One call, in real time: sends each frame on its deadline, and keeps the recording."""

import asyncio
import random
from array import array
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from otelvoice._caller import notes
from otelvoice._caller.dialogue import FRAME, Dialogue, Patience
from otelvoice._caller.earpiece import SECOND
from otelvoice._caller.errors import CallFailed
from otelvoice._caller.recording import Recording
from otelvoice._caller.script import Script
from otelvoice._caller.sounds import Sound
from otelvoice._caller.transports.base import SLIP, Transport
from otelvoice._caller.turns import Heard, failed_call, records_of
from otelvoice._live.audio import Audio
from otelvoice._model.record import Record
from otelvoice._model.turn import NS_PER_MS, to_ms

_RECORD_EVERY = SECOND
_STUCK_S, _LAST_WORDS_S = 15, 1


@dataclass
class CallResult:
    id: str
    records: list[Record]
    late_ms: "array[float]" = field(default_factory=lambda: array("f"))  # of each frame sent
    failure: str | None = None
    sounds_unix_ms: list[float] = field(default_factory=list)  # when each of the agent's began

    @property
    def agent_made_sound(self) -> bool:
        return bool(self.sounds_unix_ms)


class Call:
    """Its transport is already connected."""

    def __init__(
        self, transport: Transport, script: Script, patience: Patience, recordings: Path
    ) -> None:
        self._transport, self._earpiece, self._now = transport, transport.earpiece, transport.now
        start = self._now()
        self._dialogue = Dialogue(script, patience, self._earpiece, transport.rate, start)
        self._jitter = round(script.jitter_ms * NS_PER_MS)
        self._recording = Recording(recordings, transport.connected_at, transport.call_id)
        self._spoken, self._recorded_until = bytearray(), start
        self._late_ms = array("f")
        self._slips: list[Sound] = []

    async def run(self, stop: asyncio.Event, labels: Mapping[str, object]) -> CallResult:
        work = (self._speak(), self._transport.listen(), stop.wait(), self._watch())
        speaking, listening, *_ = tasks = [asyncio.ensure_future(each) for each in work]
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        end, failure = self._now(), None
        we_hung_up = stop.is_set() or (speaking.done() and not speaking.exception())
        if speaking.done() and not we_hung_up:  # what the agent sent last may still be unread
            await asyncio.wait([listening], timeout=_LAST_WORDS_S)
        speaking.cancel()
        await self._transport.hang_up()
        for task in tasks:
            task.cancel()
        outcomes = await asyncio.gather(*tasks, return_exceptions=True)
        for outcome in outcomes:
            if isinstance(outcome, CallFailed):
                failure = str(outcome)
            elif isinstance(outcome, Exception) and not isinstance(outcome, ConnectionError):
                self._recording.close()
                raise outcome
        if not we_hung_up:  # the agent's last words are heard out
            end = max(end, self._earpiece.ends_at)
        self._earpiece.stop(end)
        self._record(end)
        self._recording.close()
        return self._result(end, we_hung_up, failure, labels)

    async def _speak(self) -> None:
        dialogue, transport, now = self._dialogue, self._transport, self._now
        frames, due = dialogue.frames(), 0
        while True:
            # A frame can go only once its 20 ms have passed. Jitter does not reorder frames.
            delay = random.randrange(self._jitter) if self._jitter else 0
            ends = dialogue.time + FRAME - transport.encoder_delay  # the audio in its packet
            due = transport.due = max(due, ends + delay)
            await asyncio.sleep((due - now()) / SECOND)
            if (frame := next(frames, None)) is None:
                return
            late = now() - due + transport.backlog
            self._late_ms.append(late / NS_PER_MS)
            if late > SLIP:
                self._slips.append(Sound(due, due + late))
            await transport.send(frame)
            self._spoken += frame
            if dialogue.time - self._recorded_until >= _RECORD_EVERY:
                self._record(now())

    async def _watch(self) -> None:
        """Sending blocks if the agent stops reading."""
        while True:
            frames = len(self._late_ms)
            await asyncio.sleep(_STUCK_S)
            if len(self._late_ms) == frames:
                raise CallFailed(f"the agent took none of the caller's audio for {_STUCK_S} s")

    def _record(self, now: int) -> None:
        spoken = Audio(self._recorded_until, bytes(self._spoken), self._transport.rate, 1)
        self._spoken.clear()
        self._recorded_until += spoken.duration
        self._recording.add(spoken, self._earpiece.take_played(now))

    def _result(
        self, end: int, we_hung_up: bool, failure: str | None, labels: Mapping[str, object]
    ) -> CallResult:
        dialogue, earpiece, transport = self._dialogue, self._earpiece, self._transport
        sounds = earpiece.sounds()
        ending = notes.NEVER_SILENT if dialogue.never_fell_silent else None
        if not we_hung_up and not dialogue.is_done(sounds):
            ending = notes.HUNG_UP
        heard = Heard(
            *(transport.call_id, transport.connected_at, end, dialogue.acts, sounds),
            *(earpiece.clears, earpiece.resumed, self._slips, ending),
        )
        records = records_of(heard, labels)
        if not failure and not earpiece.has_audio:
            failure = transport.complaint
        if not we_hung_up and all(record.status == "unprompted" for record in records):
            if not (failure or sounds):
                failure = f"the agent hung up at once{transport.why_closed}. {transport.doubt}"
            records.append(failed_call(transport.call_id, end, labels))
        starts = [to_ms(sound.start) for sound in sounds]
        return CallResult(transport.call_id, records, self._late_ms, failure, starts)
