"""Writes a finished turn as otelvoice's own spans, each with the time at which it happened."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from opentelemetry import context, trace
from opentelemetry.context import Context

from otelvoice._model import names
from otelvoice._model.record import TOTALS
from otelvoice._model.turn import NS_PER_MS, TurnFacts, Work
from otelvoice._tracing.clock import Clock
from otelvoice._tracing.stage import work_of
from otelvoice._tracing.turn import Turn


@dataclass
class WorkDetails:
    """What a stage's span says that `Work` does not."""

    labels: dict[str, str | None] = field(default_factory=dict)
    error: BaseException | None = None


class _SetClock(Clock):
    time = 0

    def now(self) -> int:
        return self.time


def write_turn(
    facts: TurnFacts,
    details: Mapping[str | None, WorkDetails],
    parent: Context,
    replaces: str | None,
) -> None:
    """`details` is by each work's `span_id`."""
    clock = _SetClock()
    clock.time = facts.start
    token = context.attach(parent)
    try:
        with Turn(None, facts.conversation, facts.labels, clock, replaces) as turn:
            _write_marks(turn, clock, facts)
            for work in (*facts.work, *_playback(facts)):
                _write_work(turn, clock, work, details.get(work.span_id, WorkDetails()), facts.end)
            if facts.transcript:
                turn.transcript(facts.transcript)
            if facts.reply:
                turn.reply(facts.reply)
            span = trace.get_current_span()
            if facts.notes:
                span.set_attribute(names.TURN_NOTES, "\n".join(facts.notes))
            if facts.loop_lag_ms is not None:
                span.set_attribute(TOTALS["loop_lag_ms"], facts.loop_lag_ms)
            if facts.cut_off is not None:
                span.set_attribute(names.CUT_OFF, facts.cut_off)
            clock.time = facts.end or facts.start
    finally:
        context.detach(token)


def _write_marks(turn: Turn, clock: _SetClock, facts: TurnFacts) -> None:
    marks = dict(facts.marks)
    if (endpoint := marks.get("endpoint")) and not endpoint.estimated:
        clock.time = marks.pop("endpoint").time
        is_exact = "speech_end" in marks and not marks["speech_end"].estimated
        turn.endpoint((clock.time - marks.pop("speech_end").time) / NS_PER_MS if is_exact else None)
    for name, instant in marks.items():
        clock.time = instant.time
        turn.mark(name, estimated=instant.estimated)


def _playback(facts: TurnFacts) -> list[Work]:
    start, stop = facts.marks.get("playback_start"), facts.marks.get("playback_stop")
    return [Work(0, "playback", start.time, stop.time, streamed=True)] if start and stop else []


def _write_work(
    turn: Turn, clock: _SetClock, work: Work, details: WorkDetails, turn_end: int | None
) -> None:
    clock.time = work.start
    stage = turn.start_stage(work.kind, after=None, filler=work.filler, **details.labels)
    written = work_of(stage)
    written.first_output, written.input_ready = work.first_output, work.input_ready
    written.streamed, written.discarded = work.streamed, work.discarded
    clock.time = max(work.end or turn_end or 0, work.start)
    if work.outcome == "error":
        stage.end(details.error or RuntimeError("the service failed"))
    else:
        stage.end(None if work.finished else GeneratorExit())
