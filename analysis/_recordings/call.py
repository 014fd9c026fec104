"""A recorded call as turn records."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from otelvoice._model.build import build_record
from otelvoice._model.record import Record
from otelvoice._model.turn import Instant, TurnFacts, Untimed
from otelvoice.analysis._recordings.exchanges import Conversation, Exchange, follow, is_brief
from otelvoice.analysis._recordings.recording import Recording, read_recording

_FROM_AUDIO = "In a recording, the wait ends at the agent's first sound, even if that is a filler."
_TALKED_ON = "The agent talked on through an interruption, so that one has no time to silence."
_NOTES = {
    "overlapped": "A turn in which the agent began before the caller had finished is superseded.",
    "cut_short": "A turn whose recording ends too soon to show an answer is superseded.",
}


@dataclass(frozen=True)
class Call:
    recording: Recording
    conversation: Conversation
    records: list[Record]  # one for each exchange

    def exchanges(self) -> list[tuple[Exchange, Record]]:
        return list(zip(self.conversation.exchanges, self.records, strict=True))


def read_call(
    paths: Sequence[Path], user_channel: int, warn: Callable[[str], None], name: str | None = None
) -> Call:
    recording = read_recording(paths, user_channel, warn, name)
    conversation = follow(recording.user.speech, recording.agent.speech, recording.seconds)
    fingerprint = recording.fingerprint
    records = [
        _record(exchange, recording.name, fingerprint, position)
        for position, exchange in enumerate(conversation.exchanges)
    ]
    return Call(recording, conversation, records)


def _record(exchange: Exchange, name: str, fingerprint: str, position: int) -> Record:
    facts = TurnFacts(fingerprint[:32], fingerprint[32:48], 0, position=position)
    facts.id, facts.conversation = f"{name}#{position + 1}", name
    facts.labels, facts.notes = {"source": "recording"}, [_FROM_AUDIO]
    said, reply, marks = exchange.utterance, exchange.reply, facts.marks
    if exchange.outcome in _NOTES:
        facts.untimed = Untimed("superseded")
        facts.notes.append(_NOTES[exchange.outcome])
    elif said:
        marks["speech_end"] = _instant(said.end, said.faint_end)
        facts.labels["speech_end_s"] = round(said.end, 3)
    if reply:
        marks["playback_start"] = _instant(reply.start, reply.faint_start)
    if said and reply:
        facts.cut_off = exchange.outcome == "overlapped"
    if exchange.gave_up_s is not None:
        marks["gave_up"] = _instant(exchange.gave_up_s, False)
    if (barge_in := exchange.barge_in) and barge_in.agent:
        marks["barge_in"] = _instant(barge_in.user.start, barge_in.user.faint_start)
        # Unless it broke off, the agent may simply have come to the end of its reply.
        marks["playback_stop"] = _instant(barge_in.agent.end, not barge_in.agent.cut_off)
    if exchange.talked_through:
        facts.notes.append(_TALKED_ON)
        if words := next((b.user for b in exchange.talked_through if not is_brief(b.user)), None):
            marks["caller_resumed"] = _instant(words.start, words.faint_start)
    record = build_record(facts)
    record.start_unix_ms = record.speech_end_unix_ms = None  # a recording has no time of day
    return record


def _instant(seconds: float, estimated: bool) -> Instant:
    return Instant(10**9 + round(seconds * 1e9), estimated)  # from 1 s, as a time of 0 is unknown
