"""`--column FIELD=NAME[:UNIT]`, and the `[columns]` of a map."""

import shlex
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from otelvoice._model.record import DURATION_FIELDS, STAGE_OF_INSTANT
from otelvoice._support.errors import UserError
from otelvoice._support.text import suggest
from otelvoice.analysis._sources.units import UNIT_WORDS

INSTANTS = ("speech_end", *STAGE_OF_INSTANT)
DESCRIPTIONS = ("id", "conversation_id", "time", "status", "text", "reply")
FIELDS = ("wait_ms", *DURATION_FIELDS, *INSTANTS, *DESCRIPTIONS)
_ALIASES = {
    "conversation": "conversation_id",
    "start_unix_ms": "time",
    "speech_end_unix_ms": "speech_end",
    "tts_ttfb_ms": "tts_ttfa_ms",
    "tts_ttfb": "tts_ttfa_ms",
}


@dataclass(frozen=True)
class Choice:
    field: str
    name: str  # empty, to leave the field unknown
    unit: str | None


@dataclass
class ColumnOptions:
    choices: dict[str, Choice] = field(default_factory=dict)  # by field
    # What the tables that were read have shown.
    used: set[str] = field(default_factory=set)
    names_seen: dict[str, None] = field(default_factory=dict)

    @classmethod
    def of(cls, options: Iterable[str]) -> "ColumnOptions":
        """A later option for a field replaces an earlier one."""
        return cls({choice.field: choice for choice in map(parse_choice, options)})

    def names_any(self, names: Collection[str]) -> bool:
        return any(_columns(choice.name, names) for choice in self.choices.values())

    def in_table(self, names: Collection[str]) -> dict[str, tuple[list[str], str | None]]:
        """For each field that this table can give, its columns and their unit."""
        self.names_seen |= dict.fromkeys(names)
        found = {
            choice.field: (columns, choice.unit)
            for choice in self.choices.values()
            if (columns := _columns(choice.name, names)) or not choice.name
        }
        self.used |= found.keys()
        return found

    def unused(self) -> str | None:
        """A message about the first option that no table has matched."""
        for choice in self.choices.values():
            if choice.field not in self.used:
                given = option(choice.field, choice.name)
                if not self.names_seen:
                    return f"{given} matches nothing, as the input has no table of turns"
                known = list(self.names_seen)[:50]
                return f"{given} matches no column{suggest(choice.name, known)}"
        return None


def parse_choice(text: str) -> Choice:
    given, equals, name = (part.strip() for part in text.partition("="))
    if not equals:
        raise UserError(f"--column takes FIELD=NAME[:UNIT], as in wait_ms=total:s, not {text!r}")
    key = given.lower().removeprefix("at.")
    field = _ALIASES.get(key) or next((f for f in (key, f"{key}_ms") if f in FIELDS), None)
    if field is None:
        raise UserError(f"--column: {given!r} is not a field{suggest(key, FIELDS)}")
    column, colon, last = name.rpartition(":")
    unit = UNIT_WORDS.get(last.strip().lower().removeprefix("unix_")) if colon else None
    return Choice(field, column.strip() if unit else name, unit)


def option(field: str, name: str, unit: str | None = None) -> str:
    """As it is typed in a shell."""
    return "--column " + shlex.quote(f"{field}={name}" + f":{unit}" * bool(unit))


def _columns(wanted: str, names: Collection[str]) -> list[str]:
    """The column of that name or, for `a+b`, each of those to add up."""
    if not wanted:
        return []
    if found := _column(wanted, names):
        return [found]
    terms = [_column(term.strip(), names) for term in wanted.split("+")]
    return [term for term in terms if term] if all(terms) else []


def _column(wanted: str, names: Collection[str]) -> str | None:
    if wanted in names:
        return wanted
    key = wanted.lower().rpartition("[].")[2]
    alike = [name for name in names if name.lower() == key or name.lower().endswith(f".{key}")]
    return alike[0] if len(alike) == 1 else None
