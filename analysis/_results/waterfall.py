"""One turn as steps on an axis. Times are ms after the caller stopped speaking."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from otelvoice._model.answer import Answer, find_answer
from otelvoice._model.path import critical_stretches
from otelvoice._model.record import STAGE_OF_KIND, STAGES, Record
from otelvoice._model.turn import NS_PER_MS, TurnFacts, Work, tidy_ms, to_ms
from otelvoice.analysis._turns.table import Turn
from otelvoice.exporters._perfetto.details import Details

MOST_STEPS = 60
_PART_OF = {"text_buffer": "llm", "leading_silence": "playback"}  # keys of `path`, and their work
_INSTANTS = ("filler_start", "caller_resumed", "barge_in", "gave_up")

Stretch = tuple[float, float]


@dataclass(frozen=True)
class Step:
    kind: str
    start_ms: float
    end_ms: float
    name: str | None = None  # of its tool or model
    first_output_ms: float | None = None
    state: str | None = None  # such as `error` or `discarded`
    failure: str | None = None
    estimated: bool = False
    critical: list[Stretch] = field(default_factory=list)  # when the answer was waiting for it
    is_detail: bool = False  # a part of another step, or another library's span


@dataclass(frozen=True)
class Waterfall:
    steps: list[Step]
    path: list[tuple[str, float, float]]  # the critical path: each kind, with its start and end
    steps_left_out: int
    has_spans: bool


def waterfall(turn: Turn, details: Details) -> Waterfall:
    record, facts = turn
    if facts and facts.work:
        steps, path = _from_spans(record, facts, details)
    else:
        steps = list(_stages(record))
        path = [(step.kind, step.start_ms, step.end_ms) for step in steps]
    steps += [
        Step(name, ms, ms, estimated=name in record.inferred)
        for name, ms in record.at.items()
        if name in _INSTANTS
    ]
    kept = sorted(steps, key=lambda step: (not step.failure, step.is_detail))[:MOST_STEPS]
    kept.sort(key=lambda step: step.start_ms)
    return Waterfall(kept, path, len(steps) - len(kept), bool(facts and facts.work))


def _stages(record: Record) -> Iterator[Step]:
    """The path where there is one, since it tells more apart. Its order is not the turn's."""
    if record.path:
        usual = [kind for kind in STAGE_OF_KIND if kind in record.path]
        parts = {kind: record.path[kind] for kind in (*usual, *record.path)}
    else:
        parts = {stage: record.stages.get(stage) or 0 for stage in STAGES}
    reached = 0.0
    for name, ms in parts.items():
        if ms:
            ends = reached, reached + ms
            estimated = STAGE_OF_KIND.get(name, name) in record.inferred
            yield Step(name, *ends, estimated=estimated, critical=[ends])
            reached += ms


def _from_spans(
    record: Record, facts: TurnFacts, details: Details
) -> tuple[list[Step], list[tuple[str, float, float]]]:
    answer = find_answer(facts)
    origin = answer.times.get("speech_end", facts.start)
    is_unsure = "speech_end" in answer.estimates
    path, unseen = [], []
    if record.path and record.wait_ms is not None and "speech_end" in answer.times:
        seen = tidy_ms(record.wait_ms - (record.transport_ms or 0))  # by the spans
        stretches = critical_stretches(answer, origin, origin + round(seen * NS_PER_MS))
        path = [
            (kind, to_ms(start - origin), to_ms(end - origin)) for kind, start, end in stretches
        ]
        if record.transport_ms:
            ends = seen, record.wait_ms
            path.append(("transport", *ends))
            unseen.append(Step("transport", *ends, critical=[ends]))
    steps = [_step(work, origin, path, is_unsure) for work in facts.work]
    for kind, start, end in _stretches_between_instants(answer):
        ends = to_ms(answer.times[start] - origin), to_ms(answer.times[end] - origin)
        estimated = is_unsure or not answer.estimates.isdisjoint((start, end))
        steps.append(Step(kind, *ends, estimated=estimated, critical=_on(path, kind, ends)))
    parents = [facts.span_id, *(work.span_id for work in facts.work)]
    own = {(work.start, work.end) for work in facts.work}
    for name, start_ns, end_ns in details.under(facts.trace_id, parents):
        if (start_ns, end_ns) not in own:
            steps.append(
                Step(name, to_ms(start_ns - origin), to_ms(end_ns - origin), is_detail=True)
            )
    return steps + unseen, path


def _stretches_between_instants(answer: Answer) -> Iterator[tuple[str, str, str]]:
    stretches = [
        ("endpoint", "speech_end", "endpoint"),
        ("playback", "first_audio", "playback_start"),
    ]
    stretches += [("speaking", "playback_start", "playback_stop")] * (
        not answer.of_kind("playback")
    )
    for kind, start, end in stretches:
        if 0 < answer.times.get(start, 0) < answer.times.get(end, 0):
            yield kind, start, end


def _step(work: Work, origin: int, path: list[tuple[str, float, float]], unsure: bool) -> Step:
    ends = to_ms(work.start - origin), to_ms(max(work.end or 0, work.start) - origin)
    state = "discarded" if work.discarded else None if work.outcome == "ok" else work.outcome
    is_used = not (work.discarded or work.filler or work.kind == "playback")
    return Step(
        "speaking" if work.kind == "playback" else work.kind,
        *ends,
        work.name,
        None if work.first_output is None else to_ms(work.first_output - origin),
        "error" if work.outcome == "error" else state or ("filler" if work.filler else None),
        work.failure,
        unsure or work.first_estimated,
        _on(path, work.kind, ends) if is_used else [],
        work.is_part,
    )


def _on(path: list[tuple[str, float, float]], kind: str, ends: Stretch) -> list[Stretch]:
    own = ((start, end) for name, start, end in path if _PART_OF.get(name, name) == kind)
    shared = ((max(start, ends[0]), min(end, ends[1])) for start, end in own)
    return [(start, end) for start, end in shared if start < end]
