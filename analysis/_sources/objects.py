"""Gives each object in a file to the format that knows it, and keeps count of the rest."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import msgspec

from otelvoice._support.errors import UserError
from otelvoice.analysis._sources import registry
from otelvoice.analysis._sources.files.otlp_json import is_partial
from otelvoice.analysis._sources.input_file import InputFile, UnknownFormat, Unreadable
from otelvoice.analysis._sources.rows.documents import (
    Nested,
    frame_rows,
    headed_rows,
    listed_waits,
    lists_like,
    nested_in,
)
from otelvoice.analysis._sources.rows.log_lines import Labelled, shipped_in
from otelvoice.analysis._sources.rows.untimed import UntimedTurns
from otelvoice.analysis._sources.source import EventFormat, Item, JsonFormat
from otelvoice.analysis._sources.table import Row, Rows, Table, flat, objects_in
from otelvoice.analysis._sources.tables.own import has_own_header
from otelvoice.analysis._sources.tables.turns import read_turns
from otelvoice.analysis._sources.vocabulary import PARTS, WAITS, Role, described_by, meaning_of

_ELEMENTS_TRIED = 50
_DEEPEST, _DEEPEST_TURNS = 20, 4  # levels of wrappers; of lists around a list of turns
_NAMES_SHOWN = 12
_TURNS = re.compile("turn|exchange|interaction", re.IGNORECASE)
_LOG_KEYS = ("level", "levelname", "severity", "logger", "log")
_OPENING = re.compile(rb"""\{\s*["']([^"']{1,40})["']\s*:""")


@dataclass
class _Gathered:
    rows: list[Row] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)

    def add(self, row: Row, line: int) -> None:
        self.rows.append(row)
        self.lines.append(line)


class ObjectReader:
    """Spans and calls come back at once. Events and rows of turns come from `finish`."""

    def __init__(self, file: InputFile, table: Table | None = None) -> None:
        self._file, self._table = file, table or Rows([], [])
        self._formats = [f for f in registry.FORMATS if isinstance(f, JsonFormat | EventFormat)]
        self._events: dict[EventFormat, _Gathered] = {}
        self._turns, self.untimed = _Gathered(), UntimedTurns()
        self._has_items = self._is_log = self._has_documents = False
        self._numeric: dict[str, None] = {}  # keys of unknown objects, for a refusal to name
        self._first_keys: set[str] = set()  # of the objects found in a log's lines
        # Held back until the kind of file is known: each line, why, and whether it is damaged.
        self._bad: list[tuple[int, str, bool]] = []

    @property
    def has_any(self) -> bool:
        return bool(self._has_items or self._events or self._turns.rows)

    def knows(self, value: Row) -> bool:
        """Whether it is more than a row of a table of turns."""
        if has_own_header(value) and "format" in value:
            return False
        if self._format_of(value):
            return True
        if not _has_times(tuple(value)) and (logged := shipped_in(value, self._file.columns)):
            return bool(self._format_of(logged)) or _has_times(tuple(logged))
        nested = list(nested_in(value))
        return any(map(self._holds_format, nested)) and not _has_wait(_scalars(value))

    def is_call(self, value: Row) -> bool:
        known = self._format_of(value)
        return isinstance(known, JsonFormat) and not known.is_primary

    def add_text(self, text: bytes) -> list[Item] | None:
        """The faster way, for a format that has one."""
        for each in self._formats:
            read = each.read_text if isinstance(each, JsonFormat) else None
            if read and (items := read(text)) is not None:
                self._has_items = True
                return list(items)
        return None

    def note_spans(self) -> None:
        """The file has spans that were read elsewhere."""
        self._has_items = True

    def add(self, value: Any, line: int, *, is_logged: bool = False) -> list[Item]:
        items: list[Item] = []
        if self._add(value, line, items, _DEEPEST):
            self._is_log |= is_logged
            if is_logged and len(self._first_keys) < _ELEMENTS_TRIED:
                self._first_keys.add(next(iter(value)))
        elif not is_logged:
            self._add_unknown(value, line)
        elif not self._has_items:
            self.untimed.see_other(value, line)
        return items

    def is_torn_object(self, text: bytes) -> bool:
        """Whether a log's line begins an object like those that were read, and does not end it."""
        found = _OPENING.search(text) if self._first_keys else None
        return bool(found and found[1].decode(errors="replace") in self._first_keys)

    def add_damaged(self, line: int, why: str) -> None:
        self._bad.append((line, why, True))

    def add_other(self, line: int, why: str) -> None:
        self._bad.append((line, why, False))

    def _add_unknown(self, value: Any, line: int) -> None:
        """An object that says what kind of event it is has been understood: it is another kind."""
        is_event = isinstance(value, dict) and not value.keys().isdisjoint(_LOG_KEYS)
        if isinstance(value, dict) and not self._has_items:
            row = flat(value, depth=1)
            is_event |= any(isinstance(row[key], str) for key in described_by("kind", row))
            is_event |= len(value) == 1 and next(iter(value)).endswith("_metrics")
            if is_event:
                self.untimed.see_other(shipped_in(value, self._file.columns) or value, line)
        if not is_event:
            self.add_other(line, "it holds neither spans nor a turn")
        if isinstance(value, dict) and not self.has_any and len(self._numeric) < _NAMES_SHOWN:
            rows = [value, *(each.rows[0] for each in nested_in(value) if each.is_list)]
            pairs = (pair for row in rows for pair in flat(row).items())
            self._numeric |= {key: None for key, each in pairs if type(each) in (int, float)}

    def _add(self, value: Any, line: int, items: list[Item], depth: int) -> bool:
        """Returns whether anything in it is of a known kind."""
        if isinstance(value, list) and depth:
            value = headed_rows(value) or value
            unknown = [each for each in value if not self._add(each, line, items, depth - 1)]
            if len(unknown) < len(value):
                for each in unknown:
                    self._add_unknown(each, line)
            return len(unknown) < len(value) or not value
        if not isinstance(value, dict):
            return False
        if (rows := frame_rows(value)) and depth:
            return self._add(rows, line, items, depth - 1)
        if known := self._format_of(value):
            self._read(known, value, line, items)
            return True
        if depth and (inner := self._inner(value)):
            if is_partial(value):
                self._file.skipped.add_part("the trace is marked PARTIAL, so spans are missing")
            for nested in inner:
                is_whole = isinstance(self._holds_format(nested), JsonFormat)
                self._has_documents |= not is_whole
                rows = (
                    nested.rows
                    if is_whole
                    else [nested.labels | r for r in objects_in(nested.rows)]
                )
                self._add(rows, line, items, depth - 1)
            return True
        if depth and (rows := listed_waits(value)) is not None:
            self._has_documents = True
            return self._add(rows, line, items, depth - 1)
        if (
            depth
            and not _has_times(tuple(flat(value)))
            and (logged := shipped_in(value, self._file.columns))
        ):
            self._is_log |= (is_known := self._add(logged, line, items, depth - 1))
            return is_known
        if is_turn := self._is_turn(value):
            self._turns.add(value, line)
            self.untimed.see_turn(value)
        return is_turn

    def _format_of(self, value: Row) -> JsonFormat | EventFormat | None:
        return next((each for each in self._formats if each.recognises(value)), None)

    def _holds_format(self, nested: Nested) -> JsonFormat | EventFormat | None:
        tried = objects_in(nested.rows[:_ELEMENTS_TRIED])
        return next(filter(None, map(self._format_of, tried)), None)

    def _inner(self, value: Row, depth: int = _DEEPEST_TURNS) -> list[Nested]:
        """What a wrapper or a document holds, if this object is one."""
        nested = list(nested_in(value))
        if not (nested and depth):
            return []
        has_wait, found, inside = _has_wait(value), [], set[int]()
        for each in nested:
            if each.is_list or len(value) == 1:
                each = self._typed_by_key(each)
            kind = None if inside.intersection(each.parents) else self._holds_format(each)
            if isinstance(kind, JsonFormat) or (kind and not _has_wait(_scalars(value))):
                found.append(each)
                inside.add(id(each.rows[0]))
        if found:
            return found
        lists = [each for each in nested if each.is_list and self._holds_turns(each, depth)]
        named = [each for each in lists if _TURNS.search(each.key)]
        if has_wait and not named:
            lists = [each for each in lists if _has_waits_like(each, value)]
            lists = [each for each in lists if not described_by("id", value)]
        if self._is_turn(value) and not has_wait and not named:
            lists = [each for each in lists if any(map(_has_wait, objects_in(each.rows[:5])))]
        best = max(named or lists, key=lambda each: len(each.rows), default=None)
        found = lists_like(best, named or lists) if best else []
        if depth == _DEEPEST_TURNS and len(lists) > 1:
            self._explain_lists(found, lists)
        return found

    def _explain_lists(self, used: list[Nested], lists: list[Nested]) -> None:
        paths = dict.fromkeys(each.path for each in used)
        others = [each.path for each in lists if each.path not in paths][:_NAMES_SHOWN]
        text = f"read the turns under {', '.join(list(paths)[:_NAMES_SHOWN])}"
        text += f", and not those under {', '.join(others)}" * bool(others)
        if len(self._file.explanations) < _NAMES_SHOWN and text not in self._file.explanations:
            self._file.explanations.append(text)

    def _typed_by_key(self, nested: Nested) -> Nested:
        """Events may be filed under their kind, as in `{"llm_metrics": [{"ttft": 0.4}]}`."""
        first = nested.rows[0]
        if "type" in first or not isinstance(
            self._format_of({"type": nested.key} | first), EventFormat
        ):
            return nested
        return nested._replace(rows=[{"type": nested.key} | row for row in objects_in(nested.rows)])

    def _holds_turns(self, nested: Nested, depth: int) -> bool:
        rows = objects_in(nested.rows[:_ELEMENTS_TRIED])
        return any(self._is_turn(row) or self._inner(row, depth - 1) for row in rows)

    def _is_turn(self, value: Row) -> bool:
        row = flat(value)
        if _has_times(tuple(row)) or self._file.columns.names_any(row):
            return True
        kinds = (row[key] for key in described_by("kind", row))
        return any(isinstance(kind, str) and meaning_of(kind).is_timing for kind in kinds)

    def _read(
        self, kind: JsonFormat | EventFormat, value: Row, line: int, items: list[Item]
    ) -> None:
        if isinstance(kind, EventFormat):
            self._events.setdefault(kind, _Gathered()).add(value, line)
            return
        if not kind.is_primary:
            self._file.require_secondary_wanted()
        self._is_log |= kind.in_logs
        try:
            items += kind.read(value)
            self._has_items = True
        except (ValueError, msgspec.ValidationError, RecursionError) as error:
            parts = list(kind.split(value)) if kind.split else []
            for part in parts if len(parts) > 1 else ():
                self._read(kind, part, line, items)
            if len(parts) <= 1:
                is_invalid = isinstance(error, msgspec.ValidationError)
                self.add_damaged(line, f"it is not valid {kind.name}: " * is_invalid + str(error))

    def finish(self) -> Iterator[Item]:
        """Only the best account in the file is used, since the others are of the same turns."""
        rows = [*zip(self._turns.lines, self._turns.rows, strict=True), *self.untimed.found()]
        if any(not isinstance(row, Labelled) and _has_wait(row) for _, row in rows):
            rows = [(line, row) for line, row in rows if not isinstance(row, Labelled)]
        rows.sort(key=lambda pair: pair[0])
        file = self._file
        turns = self._table.with_rows([row for _, row in rows], [line for line, _ in rows])
        events = next((each for each in self._formats if each in self._events), None)
        if not self.has_any:
            raise self._nothing_found()
        if (
            isinstance(events, EventFormat)
            and events.is_a_sum
            and any(meaning_of(name).role is Role.VOICE_TO_VOICE for name in turns.names)
        ):
            events = None
        if self._has_items or events:
            own = _Gathered()
            for line, row in zip(turns.lines, turns.rows(), strict=True):
                is_own = self._has_items and has_own_header(row)
                if is_own:
                    own.add(row, line)
                else:
                    self._add_unknown(row, line)
            turns = self._table.with_rows(own.rows, own.lines)
        for line, why, is_damaged in sorted(self._bad):
            if is_damaged or not self._is_log:
                file.skipped.add(line, why, self._table.unit)
        if isinstance(events, EventFormat) and not self._has_items:
            file.require_secondary_wanted()
            found = self._events[events]
            yield from events.read(self._table.with_rows(found.rows, found.lines), file)
        elif turns:
            if self._has_documents and not self._has_items:
                file.require_secondary_wanted()
            yield from read_turns(turns, file)

    def _nothing_found(self) -> UserError:
        name = self._file.name
        for line, why, is_damaged in self._bad:
            if is_damaged:
                return Unreadable(f"{name}: {self._table.unit} {line}: {why}", len(self._bad))
        numeric = ", ".join(list(self._numeric)[:_NAMES_SHOWN])
        return UnknownFormat(
            f"{name}: it is not spans, turn records or a recording, nor a platform's calls or a "
            "framework's metrics. If it has a time for each turn, name that with "
            "--column wait_ms=NAME" + f". Its numbers are {numeric}" * bool(numeric)
        )


def _scalars(value: Row) -> Row:
    return {key: each for key, each in value.items() if not isinstance(each, dict | list)}


def _has_wait(value: Row) -> bool:
    row = flat(value)
    return any(meaning_of(key).role in WAITS and not isinstance(row[key], list) for key in row)


def _has_waits_like(nested: Nested, outer: Row) -> bool:
    """A bare `latency` in a list inside a turn is a stage's, a tool's or a chunk's."""
    keys = (key for row in objects_in(nested.rows[:5]) for key in flat(row))
    waits = (key for key in keys if meaning_of(key).role in WAITS)
    return any(meaning_of(key).words or key in outer for key in waits)


@lru_cache(256)
def _has_times(keys: tuple[str, ...]) -> bool:
    meanings = list(map(meaning_of, keys))
    is_timed = any(m.role in (*WAITS, *PARTS) or m.instant or (m.unit and m.role) for m in meanings)
    return is_timed or any(m.is_perhaps_the_wait for m in meanings) or has_own_header(keys)
