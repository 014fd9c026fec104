"""From what the caller did and heard on one call to turn records."""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise, takewhile

from otelvoice._caller import notes
from otelvoice._caller.answers import Act, came_before, find_answer, had_stopped
from otelvoice._caller.earpiece import SECOND
from otelvoice._caller.sounds import Sound
from otelvoice._model.build import build_record
from otelvoice._model.record import Record
from otelvoice._model.turn import NS_PER_MS, Instant, TurnFacts, to_ms

_SHORTEST_GAP = 150 * NS_PER_MS  # a shorter silence may be inside a word
_SHORTEST_LEADING_SILENCE = 20 * NS_PER_MS
_TALKS_ON = 500 * NS_PER_MS  # past the end of what the caller said
_STOPS_WITHIN = SECOND  # of the end of a cough
_SAME_MOMENT = 50 * NS_PER_MS
_OVERLAP = "the agent was still speaking when the caller finished, so no answer could be timed"


@dataclass(frozen=True)
class Heard:
    """One call. Times are Unix nanoseconds."""

    id: str
    start: int
    end: int
    acts: Sequence[Act]
    sounds: Sequence[Sound]  # the agent's
    clears: Sequence[int] = ()
    resumed: Sequence[int] = ()  # when the agent's audio began after a time with none
    slips: Sequence[Sound] = ()  # when the caller was behind its schedule
    ending: str | None = None  # the note that says why the call ended early

    def slipped(self, since: int, until: int) -> bool:
        return any(slip.end >= since and slip.start <= until for slip in self.slips)


@dataclass
class _Exchange:
    name: str
    start: int
    speech_end: int | None = None
    gave_up: int | None = None
    reply: list[Sound] = field(default_factory=list)
    resumed: int | None = None  # when the caller next spoke
    interruption: Sound | None = None
    coughs: list[Act] = field(default_factory=list)
    labels: dict[str, object] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    is_overlapped: bool = False

    @property
    def is_late(self) -> bool:
        return self.gave_up is not None and not (self.reply and self.reply[0].start < self.gave_up)


def records_of(call: Heard, labels: Mapping[str, object]) -> list[Record]:
    trace_id, records = secrets.token_hex(16), []
    for exchange in _Matcher(call).exchanges():
        if exchange.reply or exchange.gave_up or exchange.is_overlapped:
            facts = TurnFacts(trace_id, secrets.token_hex(8), exchange.start)
            facts.id, facts.conversation = exchange.name, call.id
            facts.labels = {**labels, "clip": exchange.name}
            records.append(_record(facts, exchange, call))
    if call.ending and records:
        records[-1].notes.append(call.ending)
    return records


def failed_call(call_id: str, time: int, labels: Mapping[str, object]) -> Record:
    """A caller who could not get through got no answer, and must count against a budget."""
    return Record(
        id="connection",
        conversation_id=call_id,
        trace_id=secrets.token_hex(16),
        span_id=secrets.token_hex(8),
        status="no_reply",
        start_unix_ms=to_ms(time),
        notes=[notes.NOT_CONNECTED],
        attributes={**labels, "clip": "connection"},
    )


class _Matcher:
    """Gives each of the agent's sounds to the thing that it replies to."""

    def __init__(self, call: Heard) -> None:
        self._call = call
        self._exchanges = [_Exchange("greeting", call.start)]
        self._place = 0  # of the first sound that has not been given

    def exchanges(self) -> list[_Exchange]:
        acts = self._call.acts
        for number, act in enumerate(acts):
            self._give_until(act.start)
            if act.step.into_reply_ms is not None and not act.interrupts:
                self._exchanges[-1].notes.append(notes.NOTHING_TO_INTERRUPT)
            if act.step.kind == "say":
                later = (each.start for each in acts[number + 1 :] if each.step.kind == "say")
                self._said(act, next(later, None))
            elif act.step.kind == "silence":
                self._exchanges.append(_Exchange(act.step.name, act.start))
            elif act.interrupts:
                self._exchanges[-1].coughs.append(act)
        self._give_until(None)
        return self._exchanges

    def _next_before(self, time: int | None) -> Sound | None:
        sounds = self._call.sounds
        sound = sounds[self._place] if self._place < len(sounds) else None
        return sound if sound and (time is None or sound.start < time) else None

    def _give(self, sound: Sound) -> None:
        self._exchanges[-1].reply.append(sound)
        self._place += 1

    def _give_until(self, time: int | None) -> None:
        while sound := self._next_before(time):
            self._give(sound)

    def _said(self, act: Act, next_speech: int | None) -> None:
        call, before = self._call, self._exchanges[-1]
        before.resumed = act.start
        before.interruption = Sound(act.start, act.end) if act.interrupts else None
        while sound := self._next_before(act.end):
            self._spoke_over(act, sound)
            self._give(sound)
        if act.queued_at_end is None:  # the call ended first
            return
        turn = _Exchange(act.step.name, act.start, act.end, act.gave_up)
        sounds = list(takewhile(lambda s: not next_speech or s.start < next_speech, call.sounds))
        answer = find_answer(act, sounds, call.clears)
        self._give_until(next_speech if answer is None else sounds[answer].start)
        last = self._exchanges[-1]
        if answer is None and last.reply and last.reply[-1].end > act.end + _TALKS_ON:
            turn.is_overlapped, turn.gave_up = True, None
        elif answer is None and not turn.gave_up and (next_speech or call.ending):
            turn.gave_up = next_speech or call.end
        elif answer is not None and last.is_late and not last.reply:
            turn.notes.append(notes.MAY_BE_LATE_ANSWER)
        if len(act.step.parts) > 1 or last is not before:
            turn.labels["cut_off_in_pause"] = last is not before
        self._exchanges.append(turn)

    def _spoke_over(self, act: Act, sound: Sound) -> None:
        """Opens an exchange if the agent took a pause in the caller's speech for its end."""
        current = self._exchanges[-1]
        if current.reply and not had_stopped(current.reply[-1], sound, self._call.clears):
            return
        pauses = [(a, b) for a, b in pairwise(act.speech) if a.end < sound.start]
        if not pauses:
            current.notes += [notes.SPOKE_LATE] * (not act.interrupts)
            return
        # A later, shorter pause is more likely to be the gap before a word.
        said, rest = max(pauses, key=lambda pair: pair[1].start - pair[0].end)
        if current.speech_end == said.end:
            said, rest = pauses[-1]
        cut = _Exchange(f"{act.step.name} (first part)", act.start, said.end, resumed=rest.start)
        cut.notes.append(notes.CUT_OFF)
        if sound.start < rest.start:
            cut.interruption = Sound(rest.start, act.end)
        else:
            cut.gave_up = rest.start
        self._exchanges.append(cut)


def _record(facts: TurnFacts, exchange: _Exchange, call: Heard) -> Record:
    reply, speech_end = exchange.reply, exchange.speech_end
    facts.notes = list(dict.fromkeys(exchange.notes))
    facts.labels |= exchange.labels
    facts.problems += [_OVERLAP] * exchange.is_overlapped
    times = {"speech_end": speech_end, "gave_up": exchange.gave_up}
    if reply:
        times |= _reply_times(facts, exchange, call)
        since = exchange.start if speech_end is None else speech_end
        facts.notes += [notes.SLIPPED] * call.slipped(since, reply[0].start)
    facts.marks = {name: Instant(time) for name, time in times.items() if time is not None}
    is_doubtful = notes.SLIPPED in facts.notes or notes.MAY_BE_LATE_ANSWER in facts.notes
    if reply and is_doubtful:
        facts.marks["playback_start"] = Instant(reply[0].start, estimated=True)
    barge_in, stop = times.get("barge_in"), times.get("playback_stop")
    if barge_in and stop and call.slipped(barge_in, stop):
        facts.marks["playback_stop"] = Instant(stop, estimated=True)
        facts.notes += [notes.SLIPPED] * (notes.SLIPPED not in facts.notes)
    record = build_record(facts)
    if reply and speech_end is not None:  # the script knows a pause from an early barge-in
        record.cut_off = notes.CUT_OFF in facts.notes
        record.inferred = [name for name in record.inferred if name != "cut_off"]
    if record.status == "superseded" and notes.CUT_OFF not in facts.notes:
        record.status = "no_reply"  # however short the wait: the caller did not choose to go on
    if record.status == "answered":
        record.gap_ms = _longest_gap_ms(exchange)
    elif record.status == "unprompted" and exchange.start == call.start:
        record.greeting_ms = to_ms(max(reply[0].start - call.start, 0))
        record.inferred += ["greeting_ms"] * is_doubtful
    elif record.status == "unprompted":
        record.attributes["after_silence_ms"] = round(to_ms(reply[0].start - exchange.start))
    return record


def _reply_times(facts: TurnFacts, exchange: _Exchange, call: Heard) -> dict[str, int | None]:
    first, last = exchange.reply[0], exchange.reply[-1]
    times: dict[str, int | None] = {"playback_start": first.start}
    silences = [t for t in call.resumed if (exchange.speech_end or first.start) < t <= first.start]
    if silences and first.start - silences[-1] >= _SHORTEST_LEADING_SILENCE:
        times["leading_silence_start"] = silences[-1]
    if exchange.resumed and exchange.resumed < last.end:
        times["caller_resumed"] = exchange.resumed
    stop = last.end
    if (interruption := exchange.interruption) and interruption.start < last.end:
        times["barge_in"] = interruption.start
        stop = _first_stop(exchange.reply, interruption.start, call)
        facts.labels["talked_on"] = stop > interruption.end
        facts.notes += [notes.TALKED_ON] * (stop > interruption.end)
    if exchange.coughs:
        stopped = any(_stopped_for(cough, exchange.reply, call) for cough in exchange.coughs)
        facts.labels["stopped_for_cough"] = stopped
        facts.notes += [notes.STOPPED_FOR_COUGH] * stopped
    if stop < call.end - _SAME_MOMENT:  # or else it was the call that stopped
        times["playback_stop"] = stop
    return times


def _first_stop(reply: list[Sound], after: int, call: Heard) -> int:
    stops = (a.end for a, b in pairwise(reply) if a.end > after and had_stopped(a, b, call.clears))
    return next(stops, reply[-1].end)


def _stopped_for(cough: Act, reply: list[Sound], call: Heard) -> bool:
    stop = _first_stop(reply, cough.start, call)
    if stop > min(cough.end + _STOPS_WITHIN, call.end - _SAME_MOMENT):
        return False
    if any(cough.start <= clear <= stop + _SAME_MOMENT for clear in call.clears):
        return True
    return not came_before(cough, Sound(cough.start, stop))  # or it simply played to its end


def _longest_gap_ms(exchange: _Exchange) -> float:
    """Up to the caller's next sound, after which a gap may be the agent giving way."""
    until = min([*(cough.start for cough in exchange.coughs), exchange.resumed or 2**63])
    gaps = [b.start - a.end for a, b in pairwise(exchange.reply) if a.end < until]
    return to_ms(max((gap for gap in gaps if gap >= _SHORTEST_GAP), default=0))
