"""A turn: one exchange between the user and the agent, as a span with a child for each stage."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar, overload

from otelvoice._model import names
from otelvoice._model.build import build_record
from otelvoice._model.turn import NS_PER_MS, Endpoint, Instant, Outcome, TurnFacts
from otelvoice._support.faults import never_raises
from otelvoice._support.losses import count_dropped, warn_once
from otelvoice._support.settings import settings
from otelvoice._tracing.clock import Clock
from otelvoice._tracing.labels import MAX_MARKS, add_labels, as_text
from otelvoice._tracing.limits import attributes_lost, events_lost
from otelvoice._tracing.open_spans import OPEN, process_exit
from otelvoice._tracing.scope import Scope, failure_in
from otelvoice._tracing.stage import IsOutput, Stage, UntracedStage
from otelvoice._tracing.stream import AsyncSource, AsyncStream, Stream
from otelvoice._tracing.totals import LATE_TOTALS, LateTotals, totals
from otelvoice._tracing.turn_state import TurnState

T = TypeVar("T")
Output: TypeAlias = Stage | Stream[Any, Stage] | AsyncStream[Any, Stage]
After: TypeAlias = Output | Sequence[Output] | None

_NOW = 0  # the default of `ago_ms`, which needs no checking
_LONGEST_AGO_MS = 86_400_000  # more than a day is a clock reading, not a duration


def start_turn(id: object = None, *, conversation: object = None, **labels: object) -> Turn:
    """Start a turn under the current span, if any. End it with `.end()`, or use `with`."""
    return Turn(id, conversation, labels)


class Turn(Scope):
    """One exchange. Any thread or task may use it; marks and labels may follow its end."""

    def __init__(
        self,
        id: object,
        conversation: object,
        labels: Mapping[str, object],
        clock: Clock | None = None,
        replaces: str | None = None,
    ) -> None:
        """Apps call `start_turn`. `replaces` names a framework whose spans show the same turn."""
        clock = clock or Clock()
        facts = self._facts = TurnFacts(None, None, start=clock.now())
        identity = {}
        if id is not None:
            facts.id = identity[names.TURN_ID] = as_text(id)
        if conversation is not None:
            facts.conversation = identity[names.CONVERSATION] = as_text(conversation)
        if replaces:
            identity[names.REPLACES] = replaces
        state = self._state = TurnState(facts, clock, identity, add_labels(facts.labels, labels))
        self._span, self._context = state.span, state.context
        OPEN[self] = clock, facts.start, self._finish

    @never_raises
    def endpoint(self, silence_ms: float | None = None, *, ago_ms: float = 0) -> None:
        """The turn is judged over, `silence_ms` after speech ended. The last call counts."""
        now = self._state.clock.now()
        ago = 0 if ago_ms is _NOW else _nanoseconds("ago_ms", ago_ms)
        if ago is None:
            return
        now -= ago
        silence = None if silence_ms is None else _nanoseconds("silence_ms", silence_ms)
        if silence is not None and silence < 0:
            silence = None
            warn_once(
                "silence_ms", f"silence_ms={silence_ms} is negative, so speech end is unknown"
            )
        state = self._state
        with state.lock:
            index, state.children = state.children, state.children + 1
            self._facts.endpoints.append(
                Endpoint(index, now, None if silence is None else now - silence)
            )
        attributes: dict[str, Any] = {names.STAGE: "endpoint", names.ENDPOINT_DECISION: True}
        if silence is not None:
            attributes[names.SILENCE_MS] = silence / NS_PER_MS
        state.start_child("endpoint", index, now - (silence or 0), attributes).end(now)

    def start_stage(
        self, kind: str, *, after: After = None, filler: bool = False, **labels: object
    ) -> Stage:
        """Start a span under the turn. `after` is the work whose output this needs."""
        needed = () if after is None else _stages_of(after)
        if self._state.is_traced:
            return Stage(self._state, kind, needed, bool(filler), labels)
        return UntracedStage(self._state, kind, needed, bool(filler))

    stage = start_stage

    @overload
    def stream(
        self,
        kind: str,
        items: Iterable[T] | Callable[[], Iterable[T]],
        *,
        after: After = None,
        filler: bool = False,
        first: IsOutput = None,
        **labels: object,
    ) -> Stream[T, Stage]: ...
    @overload
    def stream(
        self,
        kind: str,
        items: AsyncSource[T] | Callable[[], AsyncSource[T]],
        *,
        after: After = None,
        filler: bool = False,
        first: IsOutput = None,
        **labels: object,
    ) -> AsyncStream[T, Stage]: ...
    def stream(
        self,
        kind: str,
        items: Any,
        *,
        after: After = None,
        filler: bool = False,
        first: IsOutput = None,
        **labels: object,
    ) -> Any:
        """A stage around `items`. Pass a function if making the iterable sends the request."""
        return self.start_stage(kind, after=after, filler=filler, **labels).stream(
            items, first=first
        )

    @never_raises
    def mark(self, name: str, *, ago_ms: float = 0, estimated: bool = False) -> None:
        """Note an instant. The first of each name counts."""
        now, name = self._state.clock.now(), as_text(name)
        ago = 0 if ago_ms is _NOW else _nanoseconds("ago_ms", ago_ms)
        with self._state.lock:
            marks = self._facts.marks
            if name in marks or ago is None:
                return
            if len(marks) >= MAX_MARKS and name not in names.MARKS:
                count_dropped("marks")
                warn_once("marks", f"mark {name!r} was dropped: a turn takes {MAX_MARKS} marks")
                return
            instant = marks[name] = Instant(now - ago, bool(estimated))
        self._state.publish({}, (name, instant))

    @never_raises
    def set(self, **labels: object) -> None:
        """Label the turn, for `--by` and `--where`."""
        with self._state.lock:
            added = add_labels(self._facts.labels, labels)
        self._state.publish(added)

    @never_raises
    def transcript(self, text: str) -> None:
        """What the user said. Recorded only on request; the last call counts."""
        if text is not None and settings.may_record_text:
            self._facts.transcript = as_text(text)
            self._state.publish({names.TRANSCRIPT: self._facts.transcript})

    @never_raises
    def reply(self, text: str) -> None:
        """What the agent answered. Recorded only on request; the last call counts."""
        if text is not None and settings.may_record_text:
            self._facts.reply = as_text(text)
            self._state.publish({names.REPLY: self._facts.reply})

    def record(self) -> dict[str, Any]:
        """The turn record as it stands now."""
        with self._state.lock:
            self._state.add_ids()
            return build_record(self._facts).to_dict()

    def _finish(self, outcome: Outcome, error: BaseException | None = None) -> None:
        if process_exit.has_begun:
            process_exit.hold()
        state, facts = self._state, self._facts
        if error is not None and facts.end is None:
            with state.lock:
                streams = list(state.open_streams)
            for stage in streams:  # cancel them, since nobody is left to read them
                stage.end(GeneratorExit())
        end = state.clock.now()
        with state.lock:
            if facts.end is not None:
                return
            facts.end, facts.outcome = end, outcome
            if outcome == "error":
                facts.failure = failure_in(error)
            attributes = self._totals()
            attributes[names.TURN_CHILDREN] = state.children
            if state.discarded:
                attributes[names.TURN_DISCARDED] = state.discarded
        self._end_span(end, attributes, outcome, error)

    def _totals(self) -> dict[str, Any]:
        span: Any = self._span
        if not span.is_recording():
            return {}
        state = self._state
        if settings.adds_totals_later is state.provider and not (
            state.limit_met or span.dropped_attributes or span.dropped_events or span.dropped_links
        ):
            LATE_TOTALS[span.context.span_id] = LateTotals(self._facts)
            return {}
        return totals(self._facts)

    def _check_limits(self) -> None:
        span: Any = self._span
        problem = self._state.limit_met
        if getattr(span, "dropped_attributes", 0):
            problem = attributes_lost(span)
        if getattr(span, "dropped_events", 0):
            kept = {event.name.removeprefix(names.MARK_PREFIX) for event in span.events}
            problem = problem if kept >= self._facts.marks.keys() else events_lost(span)
        if problem:
            self._facts.problems.append(problem)
            # Before 1.46 the SDK keeps the newest attributes. Since then, only the event fits.
            span.add_event(names.TURN_PROBLEM, {names.TURN_PROBLEM: problem}, self._facts.end)
            last = {names.STATUS: "incomplete", names.TURN_PROBLEM: problem}
            span.set_attributes(last | {names.FORMAT: names.SPAN_FORMAT})


def _stages_of(after: After) -> list[Stage]:
    outputs = after if isinstance(after, list | tuple | set) else [after]
    stages = [getattr(output, "stage", output) for output in outputs]
    return [stage for stage in stages if isinstance(stage, Stage)]


def _nanoseconds(argument: str, milliseconds: Any) -> int | None:
    try:
        if math.isfinite(milliseconds) and abs(milliseconds) <= _LONGEST_AGO_MS:
            return round(float(milliseconds) * NS_PER_MS)
    except (TypeError, OverflowError):
        pass
    count_dropped("calls")
    warn_once(argument, f"{argument}={milliseconds!r} was ignored: it must be a duration in ms")
    return None
