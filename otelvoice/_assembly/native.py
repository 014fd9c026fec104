"""The dialect of otelvoice's own tracing API. docs/reference/spans.md describes these spans."""

from collections.abc import Hashable
from typing import Any, get_args

from msgspec import Struct
from msgspec.structs import replace

from otelvoice._assembly.values import (
    as_count,
    as_counts,
    as_flag,
    as_number,
    as_string,
    failure_of,
    ms_after,
)
from otelvoice._model import names
from otelvoice._model.record import TOTALS
from otelvoice._model.span import Event, Span
from otelvoice._model.turn import Endpoint, Instant, Outcome, TurnFacts, Work, to_ms

_OUTCOMES: dict[Any, Outcome] = {outcome: outcome for outcome in get_args(Outcome)}
_TOOL, _MODEL = names.GEN_AI_LABELS["tool"], names.GEN_AI_LABELS["model"]
_TEXTS = (names.TRANSCRIPT, names.REPLY)
# A set lookup is faster than `startswith`, and a turn's span has some twenty of these.
_NO_NEWS = frozenset((names.CONVERSATION, *TOTALS.values()))
_SELDOM = frozenset(
    (
        *(names.OUTCOME, names.STAGE_AFTER, names.STAGE_FILLER, names.STAGE_DISCARDED),
        *(names.STAGE_LEADING_SILENCE, names.AUDIO_MS),
    )
)
# Totals are for back ends to chart. Records are made afresh, as a later span may revise a turn.
_TOTALS = frozenset((*TOTALS.values(), names.STATUS, names.INFERRED)) - {TOTALS["loop_lag_ms"]}
# Besides those of `voice.`
_READ_OF_STAGES = frozenset((names.CONVERSATION, names.AUDIO_MS, names.ERROR_TYPE, _TOOL, _MODEL))
_CARRIED = frozenset(
    (
        *(names.TURN_ID, *_TEXTS, TOTALS["loop_lag_ms"], names.SILENCE_MS, names.STAGE_FIRST_MS),
        *(names.STAGE_INPUT_MS, names.STAGE_ITEMS, names.STAGE_CONSUMER_WAIT_MS),
    )
)


def is_turn(span: Span) -> bool:
    return span.name == names.TURN_SPAN and names.FORMAT in span.attributes


def reads(span: Span, key: str) -> bool:
    """Whether this attribute of one of the dialect's spans can make a difference."""
    if key.startswith(names.PREFIX):
        return key not in _TOTALS and key != names.STAGE_LAST_MS
    return key in _READ_OF_STAGES or names.STAGE not in span.attributes or is_turn(span)


def reads_event(event: Event) -> bool:
    return event.name.startswith(names.PREFIX) or event.name == "exception"


def carries(key: str) -> bool:
    """Whether the attribute is a label, an id, words or a measure, and so may be `Many`."""
    return key in _CARRIED or not (key.startswith(names.PREFIX) or key == names.ERROR_TYPE)


class NativeDialect:
    name = "otelvoice"

    def group_key(self, span: Span) -> Hashable | None:
        turn_id = _turn_span_id(span)
        return (span.trace_id, turn_id) if turn_id else None

    def new_group(self, span: Span) -> "NativeTurn":
        return NativeTurn(TurnFacts(span.trace_id, _turn_span_id(span), span.start))


def _turn_span_id(span: Span) -> str | None:
    if is_turn(span):
        return span.span_id
    return span.parent_id if names.INDEX in span.attributes else None


class NativeTurn(Struct, array_like=True, gc=False):
    _facts: TurnFacts
    _seen: set[int] = set()
    _children: int = 0
    _discarded: frozenset[int] = frozenset()
    # Labels and text, each with the index of the span that set it last; the turn's is -1.
    _news: dict[str, tuple[int, Any]] = {}

    def add(self, span: Span) -> None:
        facts, attributes = self._facts, span.attributes
        is_own = span.span_id == facts.span_id
        index = -1 if is_own else as_count(attributes[names.INDEX])
        if index is None or index in self._seen:
            return
        if is_own or not self._seen:
            facts.id = as_string(attributes.get(names.TURN_ID))
            facts.conversation = as_string(attributes.get(names.CONVERSATION))
            if service := span.resource.get(names.SERVICE):
                facts.labels["service"] = service
        self._seen.add(index)
        if index >= self._children:
            self._children = index + 1
        if is_own:
            self._add_turn(span)
        elif span.start < facts.start and facts.end is None:
            facts.start = span.start
        if is_own or names.STAGE not in attributes:
            self._add_news(span, index)
        elif names.ENDPOINT_DECISION in attributes:
            known = names.SILENCE_MS in attributes
            facts.endpoints.append(Endpoint(index, span.end, span.start if known else None))
        elif (kind := attributes[names.STAGE]) is not None:
            facts.work.append(_work(span, index, str(kind)))

    def drop_old_facts(self) -> None:
        pass

    def turns(self) -> list[TurnFacts]:
        facts = self._facts
        news = {key: value for key, (_, value) in self._news.items()}
        transcript, reply = news.pop(names.TRANSCRIPT, None), news.pop(names.REPLY, None)
        for work in facts.work if self._discarded else ():
            work.discarded = work.discarded or work.index in self._discarded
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
        self._facts.start, self._facts.end = span.start, span.end
        self._facts.outcome = _outcome(span)
        if self._facts.outcome == "error":
            self._facts.failure = failure_of(span)
        self._facts.loop_lag_ms = as_number(span.attributes.get(TOTALS["loop_lag_ms"]))
        if names.CUT_OFF in span.attributes:  # the marks decide whether it is true
            self._facts.cut_off = False
        if notes := span.attributes.get(names.TURN_NOTES):
            self._facts.notes = str(notes).splitlines()
        told = next((e.attributes for e in span.events if e.name == names.TURN_PROBLEM), {})
        if problem := span.attributes.get(names.TURN_PROBLEM) or told.get(names.TURN_PROBLEM):
            self._facts.problems.append(str(problem))
        self._children = max(
            self._children, as_count(span.attributes.get(names.TURN_CHILDREN)) or 0
        )
        if (as_count(span.attributes[names.FORMAT]) or 0) > names.SPAN_FORMAT:
            self._facts.problems.append("written by a later otelvoice: upgrade to read it")

    def _add_news(self, span: Span, index: int) -> None:
        for key, value in span.attributes.items():
            if key not in _NO_NEWS and (key in _TEXTS or not key.startswith(names.PREFIX)):
                latest = self._news.get(key)
                if latest is None or latest[0] < index:
                    self._news[key] = index, value
        if names.TURN_DISCARDED in span.attributes:
            self._discarded |= set(as_counts(span.attributes[names.TURN_DISCARDED]))
        for event in span.events:
            if event.name.startswith(names.MARK_PREFIX):
                instant = Instant(event.time, as_flag(event.attributes.get(names.ESTIMATED)))
                self._facts.marks.setdefault(event.name.removeprefix(names.MARK_PREFIX), instant)


def _outcome(span: Span) -> Outcome:
    return _OUTCOMES.get(as_string(span.attributes.get(names.OUTCOME)), "ok")


def _work(span: Span, index: int, kind: str) -> Work:
    attributes, start = span.attributes, span.start
    work = Work(index, kind, start, span.end, span_id=span.span_id)
    if name := attributes.get(_TOOL) or attributes.get(_MODEL):
        work.name = as_string(name)
    if names.STAGE_FIRST_MS in attributes:
        work.first_output = ms_after(start, attributes[names.STAGE_FIRST_MS])
        work.first_estimated = as_flag(attributes.get(names.STAGE_FIRST_ESTIMATED))
    if names.STAGE_INPUT_MS in attributes:
        work.input_ready = ms_after(start, attributes[names.STAGE_INPUT_MS])
    if names.STAGE_STREAMED in attributes or names.STAGE_ITEMS in attributes:
        work.streamed, work.items = True, as_count(attributes.get(names.STAGE_ITEMS))
    if not _SELDOM.isdisjoint(attributes):
        work.outcome = _outcome(span)
        work.failure = failure_of(span) if work.outcome == "error" else None
        work.after = as_counts(attributes.get(names.STAGE_AFTER))
        work.filler = as_flag(attributes.get(names.STAGE_FILLER))
        work.discarded = as_flag(attributes.get(names.STAGE_DISCARDED))
        work.leading_silence = as_flag(attributes.get(names.STAGE_LEADING_SILENCE))
        work.real_time_factor = _real_time_factor(span)
    return work


def _real_time_factor(span: Span) -> float | None:
    audio_ms = as_number(span.attributes.get(names.AUDIO_MS)) or 0
    idle_ms = as_number(span.attributes.get(names.STAGE_CONSUMER_WAIT_MS)) or 0
    return max(to_ms(span.end - span.start) - idle_ms, 0) / audio_ms if audio_ms > 0 else None
