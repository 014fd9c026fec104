from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar, overload

from opentelemetry import context, propagate, trace
from opentelemetry.context import Context

from otelvoice._model import names
from otelvoice._model.turn import NS_PER_MS, Outcome, Work
from otelvoice._support.faults import never_raises, report_fault
from otelvoice._tracing import runtime
from otelvoice._tracing.items import item_test
from otelvoice._tracing.labels import add_labels
from otelvoice._tracing.scope import Scope, outcome_of, set_attributes
from otelvoice._tracing.stream import AsyncSource, AsyncStream, Stream, wrap
from otelvoice._tracing.timer import CURRENT_STAGE

if TYPE_CHECKING:
    from otelvoice._tracing.turn import Turn

T = TypeVar("T")
IsOutput = Callable[[Any], object] | None


class Stage(Scope):
    """One piece of a turn's work. As a `with` block it is the current span, and ends on exit."""

    _error: BaseException | None = None
    _labels: dict[str, Any] | None = None
    # Kept up to date by this stage's streams. `_last_item` is on the monotonic clock.
    _last_item: int | None = None
    _consumer_wait = 0
    _puller: object = None
    _input: Stage | None = None

    def __init__(
        self, turn: Turn, work: Work, after: Sequence[Stage], labels: Mapping[str, object]
    ) -> None:
        self._turn, self._work, self._clock, self._start = turn, work, turn._clock, work.start
        attributes: dict[str, Any] = {names.STAGE: work.kind}
        if labels:
            attributes |= self._add_labels(labels)
        if work.kind in names.OPERATIONS:
            attributes[names.OPERATION] = names.OPERATIONS[work.kind]
        if work.filler:
            attributes[names.STAGE_FILLER] = True
        if work.after:
            attributes[names.STAGE_AFTER] = work.after
        links = [trace.Link(stage._span.get_span_context()) for stage in after] if after else None
        self._span = turn._start_child(work.kind, work.index, work.start, attributes, links)
        self._context = trace.set_span_in_context(
            self._span, context.set_value(CURRENT_STAGE, self)
        )
        runtime.open_spans[self] = None

    def first(self) -> None:
        """The first output (token, audio, sound) exists now. Only the first call counts."""
        if self._work.first_output is None and self._work.end is None:
            self._work.first_output = self._clock.now()

    @overload
    def stream(
        self, items: Iterable[T] | Callable[[], Iterable[T]], *, first: IsOutput = None
    ) -> Stream[T]: ...
    @overload
    def stream(
        self, items: AsyncSource[T] | Callable[[], AsyncSource[T]], *, first: IsOutput = None
    ) -> AsyncStream[T]: ...
    def stream(self, items: Any, *, first: IsOutput = None) -> Any:
        """Time `items` as this stage's output. Their end is its end, except in a `with` block.

        `first` says whether an item is real output, for clients whose items are not recognised.
        """
        return wrap(self, items, item_test(self._work.kind, first))

    @never_raises
    def discard(self) -> None:
        """The work is thrown away. This ends the stage, and may also follow its end."""
        with self._turn._lock:
            if self._work.discarded:
                return
            self._work.discarded = True
            already_ended = self._work.end is not None
        if already_ended:
            self._turn._publish({names.TURN_DISCARDED: (self._work.index,)})
        else:
            self._finish("cancelled")

    @never_raises
    def set(self, **labels: object) -> None:
        """Label the stage's span. Has no effect once it has ended."""
        if self._work.end is None:
            set_attributes(self._span, self._add_labels(labels))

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

    def _last_item_time(self) -> int | None:
        return None if self._last_item is None else self._clock.offset + self._last_item

    def _expect_stream(self) -> None:
        """If no first output is noted, there was none: its end must not stand for one."""
        self._work.streamed = True

    def _stream_ended(self, error: BaseException | None) -> None:
        if not self._tokens:
            self.end(error)
        elif self._error is None:
            self._error = error  # the block may catch it, and then leave as if all were well

    @never_raises
    def _finish(self, outcome: Outcome, error: BaseException | None = None) -> None:
        work = self._work
        end = self._clock.now()
        if outcome == "ok" and self._error is not None:
            outcome, error = outcome_of(self._error), self._error
        with self._turn._lock:
            if work.end is not None:
                return
            work.end, work.outcome = end, outcome
            attributes = self._results()
            self._turn._open_streams.discard(self)
        self._error = self._input = self._puller = None
        self._end_span(end, attributes, outcome, error)

    def _results(self) -> dict[str, Any]:
        work = self._work
        results: dict[str, Any] = {}
        if work.first_output is not None:
            results[names.STAGE_FIRST_MS] = (work.first_output - work.start) / NS_PER_MS
        if (last := self._last_item_time()) is not None:
            results[names.STAGE_LAST_MS] = (last - work.start) / NS_PER_MS
        if work.input_ready is not None:
            results[names.STAGE_INPUT_MS] = (work.input_ready - work.start) / NS_PER_MS
        if work.kind == "llm" and work.first_output is not None:
            results[names.TIME_TO_FIRST_CHUNK] = (work.first_output - work.start) / 1e9
        if work.streamed:
            results[names.STAGE_STREAMED] = True
        if work.items is not None:
            results[names.STAGE_ITEMS] = work.items
            results[names.STAGE_CONSUMER_WAIT_MS] = self._consumer_wait / NS_PER_MS
        if work.leading_silence:
            results[names.STAGE_LEADING_SILENCE] = True
        if work.discarded:
            results[names.STAGE_DISCARDED] = True
        return results


class UntracedStage(Stage):
    """For when no span can be made, as with OTEL_SDK_DISABLED. It only adds to the record."""

    _span = trace.INVALID_SPAN

    def __init__(self, turn: Turn, work: Work) -> None:
        self._turn, self._work, self._clock = turn, work, turn._clock

    @property
    def _context(self) -> Context:  # type: ignore[override]
        return context.set_value(CURRENT_STAGE, self)

    def __enter__(self) -> UntracedStage:
        self._tokens = (None,)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error is not None or self._work.streamed:
            self._tokens = ()
            self.end(error)
        elif self._work.end is None:
            self._work.end = self._clock.now()

    def _end_span(self, *_: Any) -> None:
        pass
