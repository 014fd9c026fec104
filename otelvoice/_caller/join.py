"""Makes one record of the caller's and the agent's: the caller's wait, and the agent's stages."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from msgspec.structs import replace

from otelvoice._caller import notes
from otelvoice._caller.call import CallResult
from otelvoice._caller.matching import match_turns
from otelvoice._model.record import SINCE_ENDPOINT, SINCE_SPEECH_END, Record
from otelvoice._model.turn import tidy_ms
from otelvoice.analysis._turns.tallies import AGREEMENT_MS

_SAME_SOUND_MS = 250
# What only the caller knows for sure, or knows better.
_HEARD_INSTANTS = ("playback_start", "caller_resumed", "barge_in", "playback_stop", "gave_up")
_HEARD_FIELDS = ("heard_ms", "perceived_ms", "barge_in_ms", "playback_ms", "speech_end", "cut_off")

T = TypeVar("T", float, float | None)


@dataclass(frozen=True)
class Disagreement:
    conversation_id: str | None
    id: str | None
    caller_status: str
    agent_status: str
    caller_wait_ms: float | None
    agent_wait_ms: float | None


@dataclass(frozen=True)
class Join:
    turns: int  # in which the caller spoke
    joined: int
    only_in_spans: int  # answers in these calls to something that the caller did not say
    disagreements: list[Disagreement]


def join(calls: Sequence[CallResult], inside: Sequence[Record]) -> Join:
    """Replaces each call's records with the joined ones."""
    spoken = [r for call in calls for r in call.records if r.speech_end_unix_ms is not None]
    pairs = match_turns(spoken, inside)
    theirs_of = {id(ours): theirs for ours, theirs in pairs}
    disagreements = []
    for call in calls:
        for place, ours in enumerate(call.records):
            if (theirs := theirs_of.get(id(ours))) is None:
                ours.notes += [notes.NOT_IN_SPANS] * (ours.speech_end_unix_ms is not None)
                continue
            joined = call.records[place] = _merge(ours, theirs, call.sounds_unix_ms)
            if not set(notes.DISAGREEMENTS).isdisjoint(joined.notes):
                ids, statuses = (ours.conversation_id, ours.id), (ours.status, theirs.status)
                disagreements.append(Disagreement(*ids, *statuses, ours.wait_ms, theirs.wait_ms))
    matched = {id(theirs) for _, theirs in pairs}
    conversations = {theirs.conversation_id for _, theirs in pairs} - {None}
    others = [r for r in inside if r.conversation_id in conversations and id(r) not in matched]
    extra = sum(record.status == "answered" for record in others)
    return Join(len(spoken), len(pairs), extra, disagreements)


def _merge(ours: Record, theirs: Record, sounds_unix_ms: Sequence[float]) -> Record:
    shared = {
        "trace_id": theirs.trace_id or ours.trace_id,
        "span_id": theirs.span_id or ours.span_id,
        "position": theirs.position,
        "attributes": theirs.attributes | ours.attributes,
        "text": theirs.text,
        "reply": theirs.reply,
    }
    has_answer = theirs.status == "answered" and theirs.wait_ms is not None
    if ours.status == "answered" and has_answer:
        return replace(_with_stages(ours, theirs, sounds_unix_ms), **shared)
    said = [*ours.notes]
    if ours.status == "answered" and "filler_start" in theirs.at and theirs.status == "no_reply":
        # All that the caller heard was a filler, which is no answer.
        ours = replace(theirs, id=ours.id, conversation_id=ours.conversation_id)
        said += theirs.notes
    elif ours.status == "answered":
        said.append(notes.NOT_ANSWERED_IN_SPANS)
    elif ours.status == "no_reply" and has_answer:
        said.append(notes.NOT_HEARD)
    return replace(ours, notes=said, **shared)


def _with_stages(ours: Record, theirs: Record, sounds_unix_ms: Sequence[float]) -> Record:
    first_sound, inside = ours.heard_ms or 0.0, theirs.wait_ms or 0.0
    heard, doubtful = first_sound, set(ours.inferred)
    filler = theirs.at.get("filler_start", inside)
    if filler < inside:
        heard, is_found = _answer_after_filler(ours, inside - filler, sounds_unix_ms)
        doubtful |= set() if is_found else {"heard_ms", "playback_start"}
    unseen = tidy_ms(heard - inside)
    # The agent cannot have taken longer than the caller waited. If its spans say so, it took the
    # speech to end too soon, or else its playback to start too late.
    excess = max(-unseen, 0)
    too_soon = (ours.speech_end_unix_ms or 0) - (theirs.speech_end_unix_ms or 0)
    shift = tidy_ms(min(excess, max(too_soon, 0), theirs.endpoint_ms or 0))
    stages = _shortened(theirs.stages, shift, excess - shift)
    path = _shortened(theirs.path or {"untraced": inside}, shift, excess - shift)
    transport = max(unseen, 0.0)
    stages["unattributed"] = tidy_ms((stages["unattributed"] or 0) + transport)
    at = {
        name: tidy_ms(ms - shift) for name, ms in theirs.at.items() if name not in _HEARD_INSTANTS
    }
    at |= {name: ms for name, ms in ours.at.items() if name in _HEARD_INSTANTS}
    at["playback_start"] = heard
    inferred = [name for name in theirs.inferred if name not in (*_HEARD_INSTANTS, *_HEARD_FIELDS)]
    if "heard_ms" in doubtful or "speech_end" in theirs.inferred:
        doubtful.add("transport_ms")
    said = [*ours.notes, *theirs.notes]
    if excess > AGREEMENT_MS:
        said.append(notes.LONGER_IN_SPANS)
        doubtful |= {stage for stage, ms in stages.items() if ms != theirs.stages[stage]}
    joined = replace(
        theirs,
        id=ours.id,
        conversation_id=ours.conversation_id,
        start_unix_ms=ours.start_unix_ms,
        speech_end_unix_ms=ours.speech_end_unix_ms,
        at=dict(sorted(at.items(), key=lambda instant: instant[1])),
        perceived_ms=first_sound,
        barge_in_ms=ours.barge_in_ms,
        gap_ms=ours.gap_ms,
        cut_off=ours.cut_off,
        transport_ms=transport,
        stages=stages,
        path={**path, "transport": transport},
        inferred=list(dict.fromkeys([*inferred, *sorted(doubtful)])),
        notes=said,
    )
    for field, instant in SINCE_SPEECH_END.items():
        setattr(joined, field, at.get(instant))
    if "endpoint" in at:
        joined.playback_ms = tidy_ms(at[SINCE_ENDPOINT["playback_ms"]] - at["endpoint"])
    return joined


def _answer_after_filler(
    ours: Record, later_ms: float, sounds_unix_ms: Sequence[float]
) -> tuple[float, bool]:
    """When the caller heard the answer, and whether a sound of its own shows that."""
    speech_end, filler = ours.speech_end_unix_ms or 0, ours.heard_ms or 0
    expected = filler + later_ms
    starts = [tidy_ms(ms - speech_end) for ms in sounds_unix_ms if ms - speech_end > filler + 1]
    nearest = min(starts, key=lambda ms: abs(ms - expected), default=None)
    if nearest is not None and abs(nearest - expected) <= _SAME_SOUND_MS:
        return nearest, True
    return tidy_ms(expected), False


def _shortened(parts: Mapping[str, T], from_start: float, from_end: float) -> dict[str, T]:
    left = dict(parts)
    for names, to_cut in (list(left), from_start), (list(left)[::-1], from_end):
        for name in names:
            if (ms := left[name]) and to_cut > 0:
                left[name], to_cut = tidy_ms(max(ms - to_cut, 0)), to_cut - ms
    return left
