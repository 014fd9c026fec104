"""A stage: one piece of a turn's work, as a span."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar, overload

from opentelemetry import context, propagate, trace
from opentelemetry.context import Context
from typing_extensions import Self

from otelvoice._model import names
from otelvoice._model.turn import NS_PER_MS, Outcome, Work
from otelvoice._support.faults import never_raises, report_fault
from otelvoice._tracing.items.classify import classifier_for
from otelvoice._tracing.labels import add_labels, as_text
from otelvoice._tracing.limits import attributes_lost
from otelvoice._tracing.open_spans import OPEN
from otelvoice._tracing.scope import Scope, failure_in, outcome_of
from otelvoice._tracing.stream import AsyncSource, AsyncStream, Stream, open_stream
from otelvoice._tracing.stream_state import StreamState
from otelvoice._tracing.timer import Timer
from otelvoice._tracing.turn_state import TurnState

T = TypeVar("T")
IsOutput = Callable[[Any], object] | None


class Stage(Scope):
    """One piece of a turn's work. As a `with` block it is the current span, and ends on exit."""

    _labels: dict[str, Any] | None = None
    _stream: StreamState | None = None
    _stream_error: BaseException | None = None

    def __init__(
        self,
        turn: TurnState,
        kind: str,
        after: Sequence[Stage],
        filler: bool,
        labels: Mapping[str, object],
    ) -> None:
        self._turn, start = turn, turn.clock.now()
        operation = names.OPERATIONS.get(kind) if type(kind) is str else None
        if operation is None:
            operation = names.OPERATIONS.get(kind := as_text(kind))
        with turn.lock:
            work = self._work = Work(turn.children, kind, start)
            work.filler = filler
            turn.children += 1
            turn.facts.work.append(work)
        attributes: dict[str, Any] = {names.STAGE: kind}
        if labels:
            attributes |= self._add_labels(labels)
        if operation:
            attributes[names.OPERATION] = operation
        if filler:
            attributes[names.STAGE_FILLER] = True
        links = [self._wait_for(stage) for stage in after] if after else None
        if work.after:
            attributes[names.STAGE_AFTER] = work.after
        self._span = turn.start_child(kind, work.index, start, attributes, links)
        self._context = trace.set_span_in_context(self._span)
        OPEN[self] = turn.clock, start, self._finish

    def first(self) -> None:
        """The first output (token, audio, sound) exists now. Only the first call counts."""
        work = self._work
        if (work.first_output is None or work.first_estimated) and work.end is None:
            work.first_output, work.first_estimated = self._turn.clock.now(), False

    @overload
    def stream(
        self, items: Iterable[T] | Callable[[], Iterable[T]], *, first: IsOutput = None
    ) -> Stream[T, Stage]: ...
    @overload
    def stream(
        self, items: AsyncSource[T] | Callable[[], AsyncSource[T]], *, first: IsOutput = None
    ) -> AsyncStream[T, Stage]: ...
    def stream(self, items: Any, *, first: IsOutput = None) -> Any:
        """Time `items` as this stage's output. Their end is its end, except in a `with` block.

        `first` says whether an item is real output, for clients whose items are not recognised.
        """
        work, turn = self._work, self._turn
        with turn.lock:
            work.streamed = True
            self._stream = self._stream or StreamState(work, turn.clock)
            turn.open_streams.add(self)
        classify = classifier_for(work.kind, first)
        timer = Timer(self._stream, self._context, classify, self._stream_ended)
        return open_stream(self, items, timer)

    @never_raises
    def discard(self) -> None:
        """The work is thrown away. This ends the stage, and may also follow its end."""
        with self._turn.lock:
            if self._work.discarded:
                return
            self._work.discarded = True
            already_ended = self._work.end is not None
        if already_ended:
            self._turn.publish({names.TURN_DISCARDED: (self._work.index,)})
        else:
            self._finish("cancelled")

    @never_raises
    def set(self, **labels: object) -> None:
        """Label the stage's span. Has no effect once it has ended."""
        if self._work.end is None:
            self._span.set_attributes(self._add_labels(labels))

    def headers(self) -> dict[str, str]:
        """Trace context that makes another service's spans children of this stage."""
        headers: dict[str, str] = {}
        try:
            propagate.inject(headers, self._context)
        except Exception as error:
            report_fault("Stage.headers", error)
        return headers

    def _add_labels(self, labels: Mapping[str, object]) -> dict[str, Any]:
        self._labels = self._labels or {}
        added = add_labels(self._labels, labels)
        standard = {name: added[key] for key, name in names.GEN_AI_LABELS.items() if key in added}
        return added | standard

    def _wait_for(self, other: Stage) -> trace.Link:
        if other._turn is self._turn:
            self._work.after += (other._work.index,)
        return trace.Link(other._span.get_span_context())

    def _stream_ended(self, error: BaseException | None) -> None:
        if not self._tokens:
            self.end(error)
        elif self._stream_error is None:
            self._stream_error = error  # the `with` block may catch it, and so exit without it

    def _finish(self, outcome: Outcome, error: BaseException | None = None) -> None:
        work, turn = self._work, self._turn
        end = turn.clock.now()
        if outcome == "ok" and self._stream_error is not None:
            outcome, error = outcome_of(self._stream_error), self._stream_error
        with turn.lock:
            if work.end is not None:
                return
            work.end, work.outcome = end, outcome
            if outcome == "error":
                work.failure = failure_in(error)
            if stream := self._stream:
                turn.open_streams.discard(self)
                work.items = stream.items
                # The app may keep the turn for long, and these would keep tasks and frames alive.
                self._stream_error = stream.input = stream.reader = None
            attributes = _end_attributes(work, stream)
        self._end_span(end, attributes, outcome, error)

    def _check_limits(self) -> None:
        if getattr(self._span, "dropped_attributes", 0):
            self._turn.limit_met = attributes_lost(self._span)


class UntracedStage(Stage):
    """A cheap stage for when no span can be made, as with OTEL_SDK_DISABLED. It feeds `record`."""

    _span = trace.INVALID_SPAN

    def __init__(self, turn: TurnState, kind: str, after: Sequence[Stage], filler: bool) -> None:
        # No span carries its index, so a race for that does no harm and needs no lock.
        all_work, kind = turn.facts.work, kind if type(kind) is str else as_text(kind)
        self._turn, self._work = turn, Work(len(all_work), kind, turn.clock.now(), filler=filler)
        all_work.append(self._work)
        for stage in after:
            self._wait_for(stage)

    @property
    def _context(self) -> Context:  # type: ignore[override]
        return context.get_current()

    def __enter__(self) -> Self:
        self._tokens = (None,)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is not None or self._stream:
            self._tokens = ()
            self.end(error)
        elif self._work.end is None:
            self._work.end = self._turn.clock.now()

    def _end_span(self, *_: Any) -> None:
        pass


def work_of(stage: Stage) -> Work:
    """The stage's facts so far, for code inside otelvoice that makes stages from events."""
    return stage._work  # noqa: SLF001 - a method would become part of the public API


def expect_stream(stage: Stage) -> None:
    """Say that the stage streams: if `first()` is never called, it gave no output at all."""
    work_of(stage).streamed = True


def _end_attributes(work: Work, stream: StreamState | None) -> dict[str, Any]:
    found: dict[str, Any] = {}
    if work.first_output is not None:
        found[names.STAGE_FIRST_MS] = (work.first_output - work.start) / NS_PER_MS
        if work.kind == "llm":
            found[names.TIME_TO_FIRST_CHUNK] = (work.first_output - work.start) / 1e9
    if work.streamed:
        found[names.STAGE_STREAMED] = True
    if work.discarded:
        found[names.STAGE_DISCARDED] = True
    if stream:
        found[names.STAGE_ITEMS] = stream.items
        found[names.STAGE_CONSUMER_WAIT_MS] = stream.consumer_wait / NS_PER_MS
        if (last := stream.last_item_time) is not None:
            found[names.STAGE_LAST_MS] = (last - work.start) / NS_PER_MS
    if work.input_ready is not None:
        found[names.STAGE_INPUT_MS] = (work.input_ready - work.start) / NS_PER_MS
    if work.leading_silence:
        found[names.STAGE_LEADING_SILENCE] = True
    if work.first_estimated:
        found[names.STAGE_FIRST_ESTIMATED] = True
    return found
