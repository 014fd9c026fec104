"""The dialect of otelvoice's own tracing API. docs/spans.md describes these spans."""

from collections.abc import Hashable
from typing import Any, get_args

from msgspec.structs import replace

from otelvoice._assembly.values import as_count, as_counts, as_flag, as_number, as_string, ms_after
from otelvoice._model import names
from otelvoice._model.span import Span
from otelvoice._model.turn import Endpoint, Instant, Outcome, TurnFacts, Work, to_ms

_OUTCOMES: dict[Any, Outcome] = {outcome: outcome for outcome in get_args(Outcome)}


class NativeDialect:
    name = "otelvoice"

    def group_key(self, span: Span) -> Hashable | None:
        turn_id = _turn_span_id(span)
        return (span.trace_id, turn_id) if turn_id else None

    def new_group(self, span: Span) -> "NativeTurn":
        return NativeTurn(TurnFacts(span.trace_id, _turn_span_id(span), span.start))


def _turn_span_id(span: Span) -> str | None:
    if span.name == names.TURN_SPAN and names.FORMAT in span.attributes:
        return span.span_id
    return span.parent_id if names.INDEX in span.attributes else None


class NativeTurn:
    __slots__ = ("_children", "_discarded", "_facts", "_news", "_seen")

    def __init__(self, facts: TurnFacts) -> None:
        self._facts = facts
        self._seen: set[int] = set()
        self._children = 0
        self._discarded: set[int] | None = None
        # Labels and text, each with the index of the span that set it last; the turn's is -1.
        self._news: dict[str, tuple[int, Any]] = {}

    def add(self, span: Span) -> None:
        is_turn = span.span_id == self._facts.span_id
        index = -1 if is_turn else as_count(span.attributes[names.INDEX])
        if index is None or index in self._seen:
            return
        self._seen.add(index)
        self._children = max(self._children, index + 1)
        facts = self._facts
        if is_turn or facts.end is None:
            facts.start = span.start if is_turn else min(facts.start, span.start)
            facts.id = as_string(span.attributes.get(names.TURN_ID))
            facts.conversation = as_string(span.attributes.get(names.CONVERSATION))
            if service := span.resource.get(names.SERVICE):
                facts.labels["service"] = service
        if is_turn:
            self._add_turn(span)
        kind = as_string(span.attributes.get(names.STAGE))
        if is_turn or kind is None:
            self._add_news(span, index)
        elif names.ENDPOINT_DECISION in span.attributes:
            known = names.SILENCE_MS in span.attributes
            facts.endpoints.append(Endpoint(index, span.end, span.start if known else None))
        else:
            facts.work.append(_work(span, index, kind))

    def shed(self) -> None:
        pass

    def turns(self) -> list[TurnFacts]:
        facts = self._facts
        news = {key: value for key, (_, value) in self._news.items()}
        transcript, reply = news.pop(names.TRANSCRIPT, None), news.pop(names.REPLY, None)
        for work in facts.work:
            work.discarded = work.discarded or work.index in (self._discarded or ())
        return [
            replace(
                facts,
                labels=facts.labels | news,
                transcript=as_string(transcript),
                reply=as_string(reply),
                problems=facts.problems + self._missing(),
                in_progress=len(self._seen) <= self._children,
            )
        ]

    def _missing(self) -> list[str]:
        if self._facts.end is None:
            return ["the turn's own span is missing"]
        missing = self._children + 1 - len(self._seen)
        return [f"{missing} of {self._children} child spans missing"] if missing else []

    def _add_turn(self, span: Span) -> None:
        self._facts.end, self._facts.outcome = span.end, _outcome(span)
        self._children = max(
            self._children, as_count(span.attributes.get(names.TURN_CHILDREN)) or 0
        )
        if (as_count(span.attributes[names.FORMAT]) or 0) > names.SPAN_FORMAT:
            self._facts.problems.append("written by a later otelvoice: upgrade to read it")

    def _add_news(self, span: Span, index: int) -> None:
        for key, value in span.attributes.items():
            is_label = not key.startswith(names.PREFIX) and key != names.CONVERSATION
            if is_label or key in (names.TRANSCRIPT, names.REPLY):
                latest = self._news.get(key)
                if latest is None or latest[0] < index:
                    self._news[key] = index, value
        if discarded := as_counts(span.attributes.get(names.TURN_DISCARDED)):
            self._discarded = self._discarded or set()
            self._discarded.update(discarded)
        for event in span.events:
            if event.name.startswith(names.MARK_PREFIX):
                instant = Instant(event.time, as_flag(event.attributes.get(names.ESTIMATED)))
                self._facts.marks.setdefault(event.name.removeprefix(names.MARK_PREFIX), instant)


def _outcome(span: Span) -> Outcome:
    return _OUTCOMES.get(as_string(span.attributes.get(names.OUTCOME)), "ok")


def _work(span: Span, index: int, kind: str) -> Work:
    attribute = span.attributes.get
    return Work(
        index,
        kind,
        span.start,
        span.end,
        _outcome(span),
        first_output=ms_after(span.start, attribute(names.STAGE_FIRST_MS)),
        input_ready=ms_after(span.start, attribute(names.STAGE_INPUT_MS)),
        streamed=names.STAGE_STREAMED in span.attributes or names.STAGE_ITEMS in span.attributes,
        leading_silence=as_flag(attribute(names.STAGE_LEADING_SILENCE)),
        items=as_count(attribute(names.STAGE_ITEMS)),
        after=as_counts(attribute(names.STAGE_AFTER)),
        filler=as_flag(attribute(names.STAGE_FILLER)),
        discarded=as_flag(attribute(names.STAGE_DISCARDED)),
        span_id=span.span_id,
        real_time_factor=_real_time_factor(span) if names.AUDIO_MS in span.attributes else None,
    )


def _real_time_factor(span: Span) -> float | None:
    audio_ms = as_number(span.attributes[names.AUDIO_MS]) or 0
    idle_ms = as_number(span.attributes.get(names.STAGE_CONSUMER_WAIT_MS)) or 0
    return max(to_ms(span.end - span.start) - idle_ms, 0) / audio_ms if audio_ms > 0 else None
