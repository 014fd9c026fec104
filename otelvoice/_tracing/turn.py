from __future__ import annotations

import math
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar, overload

from opentelemetry import trace

from otelvoice._model import names
from otelvoice._model.build import build_record
from otelvoice._model.record import TOTALS
from otelvoice._model.turn import NS_PER_MS, Endpoint, Instant, Outcome, TurnFacts, Work
from otelvoice._support.faults import never_raises, report_fault
from otelvoice._support.losses import count_dropped, warn_once
from otelvoice._tracing import runtime
from otelvoice._tracing.clock import Clock
from otelvoice._tracing.labels import MAX_MARKS, add_labels, as_text
from otelvoice._tracing.scope import Scope, set_attributes, start_span
from otelvoice._tracing.stage import IsOutput, Stage, UntracedStage
from otelvoice._tracing.stream import AsyncSource, AsyncStream, Stream

T = TypeVar("T")
Output: TypeAlias = Stage | Stream[Any] | AsyncStream[Any]
After: TypeAlias = Output | Sequence[Output] | None

_TOTAL_NAMES = tuple(TOTALS.values())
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
        clock = clock or Clock()
        facts = self._facts = TurnFacts(None, None, start=clock.now())
        self._lock = threading.RLock()
        self._children = 0
        self._discarded: list[int] = []
        self._open_streams: set[Stage] = set()
        self._identity: dict[str, Any] = {}  # on every span, so that an orphan can be named
        if id is not None:
            facts.id = self._identity[names.TURN_ID] = as_text(id)
        if conversation is not None:
            facts.conversation = self._identity[names.CONVERSATION] = as_text(conversation)
        if replaces:
            self._identity[names.REPLACES] = replaces
        self._tracer: trace.Tracer = trace.NoOpTracer()
        try:
            runtime.end_forgotten_spans()
            self._tracer = runtime.tracer()
        except Exception as error:
            report_fault("a turn", error)
        attributes = add_labels(facts.labels, labels) | self._identity
        attributes[names.FORMAT] = names.SPAN_FORMAT
        span = self._span = start_span(self._tracer, names.TURN_SPAN, None, facts.start, attributes)
        self._context, self._clock, self._start = (
            trace.set_span_in_context(span),
            clock,
            facts.start,
        )
        ids = span.get_span_context()
        self._is_traced = ids.is_valid
        if ids.is_valid:
            facts.trace_id, facts.span_id = f"{ids.trace_id:032x}", f"{ids.span_id:016x}"
        resource = getattr(span, "resource", None)
        if resource and (service := resource.attributes.get(names.SERVICE)) is not None:
            facts.labels.setdefault("service", service)
        runtime.open_spans[self] = None

    @never_raises
    def endpoint(self, silence_ms: float | None = None, *, ago_ms: float = 0) -> None:
        """The turn is judged over, `silence_ms` after speech ended. The last call counts."""
        now = self._clock.now()
        ago = _nanoseconds("ago_ms", ago_ms)
        if ago is None:
            return
        now -= ago
        silence = None if silence_ms is None else _nanoseconds("silence_ms", silence_ms)
        if silence is not None and silence < 0:
            silence = None
            warn_once("silence_ms", f"silence_ms={silence_ms} is negative: speech end is unknown")
        with self._lock:
            index = self._next_index()
            self._facts.endpoints.append(
                Endpoint(index, now, None if silence is None else now - silence)
            )
        attributes: dict[str, Any] = {names.STAGE: "endpoint", names.ENDPOINT_DECISION: True}
        if silence is not None:
            attributes[names.SILENCE_MS] = silence / NS_PER_MS
        self._start_child("endpoint", index, now - (silence or 0), attributes).end(now)

    def start_stage(
        self, kind: str, *, after: After = None, filler: bool = False, **labels: object
    ) -> Stage:
        """Start a span under the turn. `after` is the work whose output this needs."""
        start, facts = self._clock.now(), self._facts
        if not self._is_traced and after is None and type(kind) is str:
            # No span needs its number, so neither does it need the lock.
            work = Work(len(facts.work), kind, start, filler=bool(filler))
            facts.work.append(work)
            return UntracedStage(self, work)
        needed = () if after is None else _stages_of(after)
        own = tuple(stage._work.index for stage in needed if stage._turn is self) if needed else ()
        with self._lock:
            index = self._next_index() if self._is_traced else len(facts.work)
            work = Work(index, as_text(kind), start, after=own, filler=bool(filler))
            facts.work.append(work)
        return Stage(self, work, needed, labels) if self._is_traced else UntracedStage(self, work)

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
    ) -> Stream[T]: ...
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
    ) -> AsyncStream[T]: ...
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
        now, name = self._clock.now(), as_text(name)
        ago = _nanoseconds("ago_ms", ago_ms)
        with self._lock:
            marks = self._facts.marks
            if name in marks or ago is None:
                return
            if len(marks) >= MAX_MARKS and name not in names.MARKS:
                count_dropped("marks")
                warn_once("marks", f"mark {name!r} was dropped: a turn takes {MAX_MARKS} marks")
                return
            instant = marks[name] = Instant(now - ago, bool(estimated))
        self._publish({}, (name, instant))

    @never_raises
    def set(self, **labels: object) -> None:
        """Label the turn, for `--by` and `--where`."""
        with self._lock:
            added = add_labels(self._facts.labels, labels)
        self._publish(added)

    @never_raises
    def transcript(self, text: str) -> None:
        """What the user said. Recorded only on request; the last call counts."""
        if text is not None and runtime.may_record_text():
            self._facts.transcript = as_text(text)
            self._publish({names.TRANSCRIPT: self._facts.transcript})

    @never_raises
    def reply(self, text: str) -> None:
        """What the agent answered. Recorded only on request; the last call counts."""
        if text is not None and runtime.may_record_text():
            self._facts.reply = as_text(text)
            self._publish({names.REPLY: self._facts.reply})

    def record(self) -> dict[str, Any]:
        """The turn record as it stands now."""
        with self._lock:
            return build_record(self._facts).to_dict()

    def _next_index(self) -> int:
        self._children += 1
        return self._children - 1

    def _start_child(
        self,
        name: str,
        index: int,
        start: int,
        attributes: dict[str, Any],
        links: Sequence[trace.Link] | None = None,
    ) -> trace.Span:
        attributes |= self._identity
        attributes[names.INDEX] = index
        return start_span(self._tracer, name, self._context, start, attributes, links)

    def _publish(self, attributes: dict[str, Any], mark: tuple[str, Instant] | None = None) -> None:
        """Put news on the turn's span or, if that has ended, on a span of its own."""
        with self._lock:
            if self._facts.end is None:
                self._discarded += attributes.pop(names.TURN_DISCARDED, ())
                _annotate(self._span, attributes, mark)
                return
            index = self._next_index()
        now = self._clock.now()
        update = self._start_child(names.UPDATE_SPAN, index, now, {})
        _annotate(update, attributes, mark)
        update.end(now)

    @never_raises
    def _finish(self, outcome: Outcome, error: BaseException | None = None) -> None:
        if error is not None and self._facts.end is None:
            with self._lock:
                streams = list(self._open_streams)
            for stage in streams:  # nobody is left to read them
                stage._finish("cancelled")
        end = self._clock.now()
        with self._lock:
            if self._facts.end is not None:
                return
            self._facts.end, self._facts.outcome = end, outcome
            attributes = self._totals() if self._span.is_recording() else {}
            attributes[names.TURN_CHILDREN] = self._children
            if self._discarded:
                attributes[names.TURN_DISCARDED] = tuple(self._discarded)
        self._end_span(end, attributes, outcome, error)

    def _totals(self) -> dict[str, Any]:
        """Figures for back ends to chart. Records ignore them: later spans may revise a turn."""
        record = build_record(self._facts, with_path=False)
        totals: dict[str, Any] = {
            name: ms
            for name, ms in zip(_TOTAL_NAMES, record.metrics(), strict=True)
            if ms is not None
        }
        if record.status != "no_reply" or all(work.end is not None for work in self._facts.work):
            totals[names.STATUS] = record.status
        if record.inferred:
            totals[names.INFERRED] = tuple(record.inferred)
        return totals


def _annotate(
    span: trace.Span, attributes: Mapping[str, Any], mark: tuple[str, Instant] | None
) -> None:
    if attributes:
        set_attributes(span, attributes)
    if mark:
        name, instant = mark
        details = {names.ESTIMATED: True} if instant.estimated else None
        span.add_event(names.MARK_PREFIX + name, details, instant.time)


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
    warn_once(argument, f"{argument}={milliseconds!r} is not a duration in milliseconds")
    return None
