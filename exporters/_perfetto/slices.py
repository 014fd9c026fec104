"""What to draw for one turn, and on which track. Times are Unix nanoseconds."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

from otelvoice._model.answer import Answer, find_answer
from otelvoice._model.build import build_record
from otelvoice._model.record import STAGE_OF_INSTANT, Record
from otelvoice._model.turn import NS_PER_MS, TurnFacts, Work, to_ms
from otelvoice.exporters._perfetto.details import Details


class Track(IntEnum):
    """The values are thread ids, by which Perfetto sorts the tracks."""

    PIPELINE = 1
    TTS = 2
    PLAYBACK = 3
    ENDPOINT = 4
    TURN = 5
    TEXT = 6
    DISCARDED = 7
    DETAIL = 8
    CALLER_SPEECH = 9
    AGENT_SPEECH = 19  # free, as one side's speech never needs a second lane


TRACK_NAMES = {
    Track.PIPELINE: "ASR, retrieval, LLM",
    Track.TTS: "TTS",
    Track.PLAYBACK: "Playback",
    Track.ENDPOINT: "Endpointing",
    Track.TURN: "Caller waits",
    Track.TEXT: "Text chunks",
    Track.DISCARDED: "Discarded work",
    Track.DETAIL: "Other spans",
    Track.CALLER_SPEECH: "Caller speech",
    Track.AGENT_SPEECH: "Agent speech",
}

_TRACK_OF = {
    **dict.fromkeys(("tts", "first_audio", "first_audio_after_token"), Track.TTS),
    **dict.fromkeys(("playback", "playback_start", "playback_stop"), Track.PLAYBACK),
    **dict.fromkeys(("filler_start", "barge_in"), Track.PLAYBACK),
    **dict.fromkeys(("endpoint", "speech_end", "gave_up"), Track.ENDPOINT),
}
_ENDS_OF_SLICES = ("endpoint", "transcript", "retrieved")


@dataclass(eq=False, slots=True)
class Slice:
    track: Track
    name: str
    start: int
    end: int | None  # None for an instant
    args: dict[str, Any] = field(default_factory=dict)


@dataclass(slots=True)
class Arrow:
    source: Slice
    target: Slice


@dataclass(slots=True)
class Drawing:
    conversation: str | None
    slices: list[Slice]
    arrows: list[Arrow] = field(default_factory=list)


def draw_turn(turn: TurnFacts, details: Details) -> Drawing:
    record, answer = build_record(turn), find_answer(turn)
    stages = {work.index: _stage(work) for work in turn.work}
    slices = list(stages.values())
    speech_end, final = answer.times.get("speech_end"), turn.endpoint
    slices += [
        Slice(Track.ENDPOINT, "endpoint (withdrawn)", early.speech_end or early.time, early.time)
        for early in turn.endpoints
        if early is not final
    ]
    if endpoint := answer.times.get("endpoint"):
        name = "endpoint (estimated)" if "endpoint" in answer.estimates else "endpoint"
        slices.append(Slice(Track.ENDPOINT, name, speech_end or endpoint, endpoint))
    if not answer.of_kind("playback"):
        slices += _playback(answer)
    slices += [
        _instant(name, time, record)
        for name, time in answer.times.items()
        if name not in _ENDS_OF_SLICES
    ]
    start = turn.start if speech_end is None else speech_end
    slices.append(_wait(record, start, turn.end or start))
    parents = [turn.span_id, *(work.span_id for work in turn.work)]
    slices += [Slice(Track.DETAIL, *detail) for detail in details.under(turn.trace_id, parents)]
    return Drawing(turn.conversation, slices, _arrows(turn, answer, stages))


def draw_record(record: Record, fallback_start: int) -> Drawing:
    """Without spans, all that can be drawn is the stages, end to end, and the instants."""
    start = fallback_start if record.time is None else round(record.time * NS_PER_MS)
    slices = [_wait(record, start, start)]
    reached = 0.0
    for instant, stage in STAGE_OF_INSTANT.items():
        length = record.stages.get(stage)
        if length is not None:
            begins = max(reached, record.at.get(instant, reached + length) - length)
            reached = begins + length
            bounds = (start + round(ms * NS_PER_MS) for ms in (begins, reached))
            slices.append(Slice(_track(stage), stage, next(bounds), next(bounds)))
    slices += [
        _instant(name, start + round(ms * NS_PER_MS), record)
        for name, ms in record.at.items()
        if name not in _ENDS_OF_SLICES
    ]
    return Drawing(record.conversation_id, slices)


def _track(name: str) -> Track:
    if name.startswith("llm."):
        return Track.TEXT
    return _TRACK_OF.get(name.partition(".")[0], Track.PIPELINE)


def _stage(work: Work) -> Slice:
    state = "discarded" if work.discarded else None if work.outcome == "ok" else work.outcome
    notes = ", ".join(filter(None, ["filler" if work.filler else None, state]))
    first = None if work.first_output is None else to_ms(work.first_output - work.start)
    return Slice(
        Track.DISCARDED if work.discarded else _track(work.kind),
        f"{work.kind} ({notes})" if notes else work.kind,
        work.start,
        work.end or work.start,
        {"first_output_ms": first, "items": work.items},
    )


def _instant(name: str, time: int, record: Record) -> Slice:
    return Slice(_track(name), name, time, None, {"estimated": name in record.inferred or None})


def _playback(answer: Answer) -> list[Slice]:
    audio, start, stop = map(answer.times.get, ("first_audio", "playback_start", "playback_stop"))
    stretches = (("playback", audio, start), ("playing", start, stop))
    return [Slice(Track.PLAYBACK, name, a, b) for name, a, b in stretches if a and b and a <= b]


def _wait(record: Record, start: int, turn_end: int) -> Slice:
    wait = record.waited_ms if record.wait_ms is None else record.wait_ms
    answered = record.status == "answered" and wait is not None
    name = f"{record.id or 'turn'}: " + (f"{wait:,.0f} ms" if answered else record.status)
    end = turn_end if wait is None else start + round(wait * NS_PER_MS)
    return Slice(Track.TURN, name, start, end, {k: v for k, v in record.to_dict().items() if v})


def _arrows(turn: TurnFacts, answer: Answer, stages: dict[int, Slice]) -> list[Arrow]:
    arrows = [
        Arrow(stages[index], stages[work.index])
        for work in turn.work
        for index in work.after
        if index in stages
    ]
    if answer.llm and not any(work.after for work in turn.work if work.kind.startswith("tts.")):
        llm = stages[answer.llm.index]
        arrows += [Arrow(llm, stages[tts.index]) for tts in answer.of_kind("tts") if not tts.after]
    return arrows
