"""Finds the settings of a map that match nothing, and those whose unit cannot be right."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from statistics import median
from typing import Literal

from otelvoice._assembly.mapped import MappedDialect, Moment, matches
from otelvoice._assembly.values import as_number
from otelvoice._model import names
from otelvoice._model.record import LONGEST_SILENCE_MS
from otelvoice._model.span import Span
from otelvoice._support.text import suggest
from otelvoice.analysis._sources.units import MS_PER, UNIT_NAMES, unix_unit

_NAMES_KEPT, _VALUES_KEPT = 30, 200
_SHORTEST_MS = 5


@dataclass
class _Setting:
    place: str  # in the map
    kind: Literal["span", "event", "attribute"]
    name: str
    within: str | list[str] = "*"  # the spans to look in
    unit: str | None = None
    is_met: bool = False
    found: set[str] = field(default_factory=set)  # other names, where this one should be
    values: list[float] = field(default_factory=list)

    @property
    def is_settled(self) -> bool:
        return self.is_met and (self.unit is None or len(self.values) >= _VALUES_KEPT)

    def see(self, span: Span) -> None:
        if not matches(span.name, self.within):
            return
        if self.kind == "attribute":
            sets = (span.attributes, *(event.attributes for event in span.events))
            found = [key for attributes in sets for key in attributes]
            numbers = (as_number(attributes.get(self.name)) for attributes in sets)
            self.values += [number for number in numbers if self.unit and number and number > 0]
            self.is_met |= self.name in found
        else:
            found = [span.name] if self.kind == "span" else [event.name for event in span.events]
            self.is_met |= any(matches(name, self.name) for name in found)
        if len(self.found) < _NAMES_KEPT:
            self.found.update(found)

    def warning(self) -> str | None:
        if self.is_met:
            return self._wrong_unit(self.unit) if self.unit and self.values else None
        where = "" if self.within == "*" else " in those spans"
        found = sorted(self.found)[:_NAMES_KEPT]
        hint = suggest(self.name, found) if found else ""
        if hint.endswith("?"):
            hint += f" The names found are {', '.join(found)}"
        why = f"no {self.kind}{where} is named {self.name!r}"
        return f"the map's {self.place} matches nothing, as {why}{hint}"

    def _wrong_unit(self, unit: str) -> str | None:
        typical = median(self.values)
        if unit.startswith("unix_"):
            is_right = unix_unit(typical) == unit.removeprefix("unix_") or not unix_unit(typical)
            found = f"a Unix time in {UNIT_NAMES[unix_unit(typical) or 's']}"
        else:
            is_right = _SHORTEST_MS <= typical * MS_PER[unit] <= LONGEST_SILENCE_MS
            found = f"{typical:,.4g} {UNIT_NAMES[unit]}"
        text = f"the median of {self.name!r} is {found}: check the unit of the map's {self.place}"
        return None if is_right else text


class MapCheck:
    def __init__(self, dialect: MappedDialect) -> None:
        self._settings = list(_settings_of(dialect))
        self._open = list(self._settings)
        self._has_spans = False

    def see(self, span: Span) -> None:
        self._has_spans = True
        for setting in self._open:
            setting.see(span)
        self._open = [setting for setting in self._open if not setting.is_settled]

    def add(self, other: "MapCheck") -> None:
        """What another process saw in its share of the spans."""
        self._has_spans |= other._has_spans  # noqa: SLF001
        for ours, theirs in zip(self._settings, other._settings, strict=True):  # noqa: SLF001
            ours.is_met |= theirs.is_met
            ours.found |= theirs.found
            ours.values += theirs.values

    def warnings(self) -> list[str]:
        if not self._has_spans:
            return ["the map's [turn] matches nothing, as the input has no spans"]
        # Where no span has the name, it is no news that its attributes were not found either.
        missing = {s.name for s in self._settings if s.kind == "span" and not s.is_met}
        told = (s for s in self._settings if not missing.issuperset(_listed(s.within)))
        return list(filter(None, (setting.warning() for setting in told)))


def _settings_of(dialect: MappedDialect) -> Iterator[_Setting]:
    turn = dialect.turn
    yield from _spans("turn", turn.span)
    for key in ("id", "conversation", "text"):
        if (attribute := getattr(turn, key)) and attribute != names.CONVERSATION:
            yield _Setting(f"turn.{key}", "attribute", attribute, turn.span)
    for kind, rule in dialect.stages.items():
        yield from _spans(f"stages.{kind}", rule.span)
        for key in ("discarded", "filler"):
            if attribute := getattr(rule, key):
                yield _Setting(f"stages.{kind}.{key}", "attribute", attribute, rule.span or "*")
        if rule.first:
            yield from _moment(f"stages.{kind}.first", rule.first, rule.span or "*")
    for name, moment in dialect.instants.items():
        yield from _spans(f"instants.{name}", moment.span)
        yield from _moment(f"instants.{name}", moment, dialect.spans_of(moment))


def _spans(place: str, patterns: str | list[str] | None) -> Iterator[_Setting]:
    return (_Setting(place, "span", pattern) for pattern in _listed(patterns or []))


def _moment(place: str, moment: Moment, within: str | list[str]) -> Iterator[_Setting]:
    if moment.event:
        yield _Setting(place, "event", moment.event, within)
    if moment.attribute:
        yield _Setting(place, "attribute", moment.attribute, within, moment.unit)


def _listed(patterns: str | list[str]) -> list[str]:
    return [patterns] if isinstance(patterns, str) else patterns
