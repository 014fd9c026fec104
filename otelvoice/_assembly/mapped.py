"""The dialect that a user's `--map` file describes. docs/guides/mapping.md gives its format."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any, Literal

from msgspec import Struct

from otelvoice._assembly.calls import Fact, ancestors_among, labels_of
from otelvoice._assembly.values import as_duration, as_flag, as_number, as_string
from otelvoice._model import names
from otelvoice._model.span import Span
from otelvoice._model.turn import NS_PER_MS, Instant, TurnFacts

Unit = Literal["s", "ms", "us", "ns", "unix_s", "unix_ms", "unix_us", "unix_ns"]

_NS_PER = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_KIND_OF_OPERATION = {operation: kind for kind, operation in names.OPERATIONS.items()} | {
    "text_completion": "llm",
    "generate_content": "llm",
}
_LAST_COUNTS = ("speech_end", "endpoint", "transcript", "retrieved")
_NEAR_ITS_SPAN = 3_600 * 10**9
_CALLBACK = NS_PER_MS  # no model answers faster: such a span only wraps the handling of a result


class Moment(Struct, forbid_unknown_fields=True):
    """A time in a span: its start or end, an event, or an attribute's distance from these."""

    span: str | list[str] | None = None
    at: Literal["start", "end"] = "start"
    event: str | None = None
    attribute: str | None = None
    unit: Unit | None = None
    before: bool = False
    estimated: bool = False

    def __post_init__(self) -> None:
        if self.attribute and not self.unit:  # names lie: a `ttfb_ms` has held seconds
            raise ValueError(f"the attribute {self.attribute!r} needs a unit")

    def times(self, span: Span) -> list[int]:
        anchors = [(span.end if self.at == "end" else span.start, span.attributes)]
        if self.event:
            anchors = [(e.time, e.attributes) for e in span.events if matches(e.name, self.event)]
        if not (self.attribute and self.unit):
            return [time for time, _ in anchors]
        key, unit = self.attribute, _NS_PER[self.unit.removeprefix("unix_")]
        values = [(time, own.get(key, span.attributes.get(key))) for time, own in anchors]
        if self.unit.startswith("unix_"):
            times = [round((as_number(value) or 0) * unit) for _, value in values]
            return [time for time in times if abs(time - span.start) < _NEAR_ITS_SPAN]
        offsets = [(time, as_duration(value, unit)) for time, value in values]
        return [time - ns if self.before else time + ns for time, ns in offsets if ns is not None]


class StageRule(Struct, forbid_unknown_fields=True):
    span: str | list[str] | None = None
    first: Moment | None = None
    discarded: str | None = None
    filler: str | None = None


class TurnRule(Struct, forbid_unknown_fields=True):
    span: str | list[str]
    id: str | None = None
    conversation: str = names.CONVERSATION
    text: str | None = None


_GEN_AI_FIRST = Moment(attribute=names.TIME_TO_FIRST_CHUNK, unit="s")


@dataclass(frozen=True)
class MappedDialect:
    turn: TurnRule
    stages: dict[str, StageRule]
    instants: dict[str, Moment]

    @property
    def name(self) -> str:
        return "mapped"

    def group_key(self, span: Span) -> Hashable:
        return self.name, span.trace_id  # any span may be the link between a stage and its turn

    def new_group(self, span: Span) -> "_MappedTrace":
        return _MappedTrace(self, span.trace_id)

    def fact_of(self, span: Span) -> Fact:
        return Fact.of(span, self.extract(span))

    def turns_in(self, trace_id: str, service: Any, facts: Sequence[Fact]) -> list[TurnFacts]:
        trace = _MappedTrace(self, trace_id)
        for fact in facts:
            trace.add_fact(fact)
        return trace.turns()

    def extract(self, span: Span) -> dict[str, Any]:
        values: dict[str, Any] = {}
        attribute = span.attributes.get
        if matches(span.name, self.turn.span):
            own = (self.turn.id, self.turn.conversation, self.turn.text)
            labels = {k: v for k, v in labels_of(span, ("gen_ai.",)).items() if k not in own}
            service = span.resource.get(names.SERVICE)
            values["turn"] = [as_string(attribute(key or "")) for key in own]
            values["labels"] = ({"service": service} if service else {}) | labels
        elif kind := self._kind(span):
            rule = self.stages.get(kind, StageRule())
            values |= {
                "kind": kind,
                "first": min((rule.first or _GEN_AI_FIRST).times(span), default=None),
                "streamed": rule.first is not None or names.TIME_TO_FIRST_CHUNK in span.attributes,
                "discarded": as_flag(attribute(rule.discarded or "")),
                "filler": as_flag(attribute(rule.filler or "")),
                "model": attribute(names.GEN_AI_LABELS["model"]),
                "tool": attribute(names.GEN_AI_LABELS["tool"]),
            }
        for name, moment in self.instants.items():
            if not values.get("discarded") and matches(span.name, self.spans_of(moment)):
                found = [(name, time, moment.estimated) for time in moment.times(span)]
                values.setdefault("marks", []).extend(found)
        return {key: value for key, value in values.items() if value}

    def spans_of(self, moment: Moment) -> str | list[str]:
        """An event is looked for in every span of the turn; anything else in the turn's own."""
        return moment.span or ("*" if moment.event else self.turn.span)

    def _kind(self, span: Span) -> str | None:
        for kind, rule in self.stages.items():
            if rule.span and matches(span.name, rule.span):
                return kind
        kind = _KIND_OF_OPERATION.get(str(span.attributes.get(names.OPERATION)), "")
        return None if kind in self.stages and self.stages[kind].span else kind


class _MappedTrace:
    def __init__(self, dialect: MappedDialect, trace_id: str) -> None:
        self._dialect = dialect
        self._trace_id = trace_id
        self._parents: dict[str, str | None] = {}
        self._facts: dict[str, Fact] = {}

    def add(self, span: Span) -> None:
        self.add_fact(self._dialect.fact_of(span))

    def add_fact(self, fact: Fact) -> None:
        self._parents[fact.id] = fact.parent
        if fact.values:
            self._facts[fact.id] = fact

    def drop_old_facts(self) -> None:
        pass

    def turns(self) -> list[TurnFacts]:
        facts = sorted(self._facts.values(), key=lambda fact: (fact.start, fact.id))
        spans = [fact for fact in facts if "turn" in fact.values]
        turn_of = ancestors_among((span.id for span in spans), self._parents)
        members: dict[str | None, list[Fact]] = defaultdict(list)
        for fact in facts:
            # A stage beside its turn, and not under it, belongs to the turn that began last.
            began = bisect_right(spans, fact.start, key=lambda span: span.start)
            sibling = spans[began - 1] if began else None
            beside = sibling.id if sibling and sibling.parent == fact.parent else None
            members[turn_of[fact.id] or beside].append(fact)
        return [self._turn(span, members[span.id]) for span in spans]

    def _turn(self, span: Fact, members: list[Fact]) -> TurnFacts:
        turn = TurnFacts(self._trace_id, span.id, span.start, span.end)
        turn.id, turn.conversation, turn.transcript = span.values["turn"]
        if span.failed:
            turn.outcome, turn.failure = "error", span.failure
        turn.labels = dict(span.values.get("labels", {}))
        marks = [found for fact in members for found in fact.values.get("marks", ())]
        for name, time, estimated in sorted(marks, key=lambda found: found[1]):
            if name in _LAST_COUNTS or name not in turn.marks:
                turn.marks[name] = Instant(time, estimated)
        for fact in members:
            if "kind" in fact.values:
                _add_stage(turn, fact)
        if "speech_end" not in turn.marks:
            turn.notes.append("Some turns lack the map's speech_end: check it, unless they greet.")
        return turn


def _add_stage(turn: TurnFacts, fact: Fact) -> None:
    kind, first = fact.values["kind"], fact.values.get("first")
    flags = {flag: flag in fact.values for flag in ("discarded", "filler")}
    output = {"llm": "first_token", "tts": "first_audio"}.get(kind)
    if output and fact.end - fact.start < _CALLBACK:
        turn.notes.append(f"The {fact.name!r} spans last under 1 ms, which is not their latency.")
        if output not in turn.marks and not (any(flags.values()) or fact.failed):
            turn.marks[output] = Instant(fact.end, estimated=True)
        return
    if (
        output
        and first is not None
        and not _CALLBACK <= first - fact.start <= fact.end - fact.start + _CALLBACK
    ):
        turn.notes.append(f"The first output of {fact.name!r} is implausible: check its unit.")
        first = None
    work = fact.as_work(kind, first)
    work.index, work.streamed = len(turn.work), "streamed" in fact.values
    work.discarded, work.filler = flags["discarded"], flags["filler"]
    turn.work.append(work)
    if not work.discarded:
        turn.labels |= fact.model_label(kind.removesuffix("_final"))


def matches(name: str, patterns: str | list[str]) -> bool:
    listed = [patterns] if isinstance(patterns, str) else patterns
    return name in listed or any(fnmatchcase(name, pattern) for pattern in listed)
