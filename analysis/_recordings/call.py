"""A recorded call as turn records."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from otelvoice._model.build import build_record
from otelvoice._model.record import Record
from otelvoice._model.turn import Instant, TurnFacts, Untimed
from otelvoice.analysis._recordings.checks import doubts_about
from otelvoice.analysis._recordings.exchanges import Conversation, Exchange, follow, is_brief
from otelvoice.analysis._recordings.options import About, RecordingOptions, about, is_users_side
from otelvoice.analysis._recordings.recording import Recording, read_recording
from otelvoice.analysis._turns.extents import Extent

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
    about: About | None = None
    doubts: Sequence[str] = ()  # each may make every wait wrong

    def exchanges(self) -> list[tuple[Exchange, Record]]:
        return list(zip(self.conversation.exchanges, self.records, strict=True))


def read_call(
    paths: Sequence[Path],
    options: RecordingOptions,
    warn: Callable[[str], None],
    name: str | None = None,
) -> Call:
    """otelvoice's own recordings need no options, nor do files that are named for their side."""
    known, sides = about(paths[0]), list(map(is_users_side, paths))
    if options.user_channel is None and (known or set(sides) == {True, False}):
        options = replace(options, user_channel=0 if known else sides.index(True))
    if known and options.offset_s is None:
        options = replace(options, offset_s=0)
    recording = read_recording(paths, options, warn, name or paths[0].stem)
    conversation = follow(recording.user.speech, recording.agent.speech, recording.seconds)
    call = Call(recording, conversation, [], known, doubts_about(recording, conversation, options))
    for doubt in call.doubts:
        warn(f"{recording.name}: {doubt}")
    fingerprint = recording.fingerprint
    for position, exchange in enumerate(conversation.exchanges):
        call.records.append(_record(call, exchange, fingerprint, position))
    return call


def _record(call: Call, exchange: Exchange, fingerprint: str, position: int) -> Record:
    name, background = call.recording.name, call.recording.background
    facts = TurnFacts(fingerprint[:32], fingerprint[32:48], 0, position=position)
    facts.id = f"{name}#{position + 1}"
    facts.conversation = call.about.conversation_id if call.about else name
    facts.labels, facts.notes = {"source": "recording"}, [Extent.RECORDING.note, *call.doubts]
    said, reply, marks = exchange.utterance, exchange.reply, facts.marks
    if exchange.outcome in _NOTES:
        facts.untimed = Untimed("superseded")
        facts.notes.append(_NOTES[exchange.outcome])
    elif said:
        marks["speech_end"] = _instant(said.end, said.faint_end or bool(call.doubts))
        facts.labels["speech_end_s"] = round(said.end, 3)
        until = reply.start if reply else exchange.gave_up_s
        if background and until and (sound := background.first_sound(said.end, until)):
            marks["filler_start"] = _instant(sound, False)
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
    record.start_unix_ms = record.speech_end_unix_ms = None
    if call.about and (first := said or reply):  # other recordings have no time of day
        record.start_unix_ms = round(call.about.start_unix_ms + 1000 * first.start, 3)
        if said:
            record.speech_end_unix_ms = round(call.about.start_unix_ms + 1000 * said.end, 3)
    return record


def _instant(seconds: float, estimated: bool) -> Instant:
    return Instant(10**9 + round(seconds * 1e9), estimated)  # from 1 s, as a time of 0 is unknown
