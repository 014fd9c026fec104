"""Reads any table that has a row for each turn. docs/reference/tables.md gives the rules."""

import math
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any, NoReturn

import numpy as np

from otelvoice._assembly.values import as_number
from otelvoice._model.record import Record
from otelvoice._model.turn import failure_text
from otelvoice._support.errors import UserError
from otelvoice._support.numbers import counted
from otelvoice.analysis._sources.arrow_table import ArrowTable
from otelvoice.analysis._sources.cells import as_label, first_text, is_unknown, rises_like_a_clock
from otelvoice.analysis._sources.column_options import option
from otelvoice.analysis._sources.input_file import InputFile, UnknownFormat
from otelvoice.analysis._sources.source import ManyRecords
from otelvoice.analysis._sources.table import Row, Table, flattened, is_summary, may_have_summaries
from otelvoice.analysis._sources.tables import durations
from otelvoice.analysis._sources.tables.long_form import one_row_a_turn
from otelvoice.analysis._sources.tables.outcomes import stated_status, status_without_wait
from otelvoice.analysis._sources.tables.own import has_own_header, is_own, own_records
from otelvoice.analysis._sources.tables.times import TTS_ROLES, Timed, Times, find_times
from otelvoice.analysis._sources.tables.wait import Wait, find_wait
from otelvoice.analysis._sources.units import UNIT_NAMES, unix_ms, unix_unit
from otelvoice.analysis._sources.vocabulary import Role, described_by, meaning_of
from otelvoice.analysis._turns.plausibility import SHORTEST_MS

_DESCRIPTIONS = ("id", "conversation_id", "time", "status", "error", "speaker", "text", "reply")
_NOT_THE_AGENT = ("user", "caller", "customer", "human", "system", "tool")
_SUMS_UP = re.compile(
    r"((call|session|run|final|latency)[ _.-]?)?(summary|aggregate)", re.IGNORECASE
)
_COLUMNS_NAMED = 12
_ROWS_WORTH_ARRAYS = 2_000
_STARTS = {
    "llm_start": (Role.LLM_FIRST, "first_token"),
    "tts_start": (Role.TTS_FIRST, "first_audio"),
}


def read_turns(table: Table, file: InputFile) -> Iterator[Record | ManyRecords]:
    if not has_own_header(table.names):
        file.require_secondary_wanted()
    is_overridden = file.columns.choices and file.columns.names_any(flattened(table).names)
    if not is_overridden and is_own(table):
        file.columns.names_seen |= dict.fromkeys(table.names)
        return _own(_without_summaries(table, file), file)
    table = _without_summaries(one_row_a_turn(flattened(table), file), file)
    with np.errstate(all="ignore"):
        times = find_times(table, file)
        wait = find_wait(times) or _refuse(table, times, file)
    return _TurnReader(table, times, wait, file).records()


def _own(table: Table, file: InputFile) -> Iterator[Record | ManyRecords]:
    if isinstance(table, ArrowTable) and file.takes_many and len(table) >= _ROWS_WORTH_ARRAYS:
        from otelvoice.analysis._sources.tables.own_arrow import many_records  # needs pyarrow

        if many := many_records(table, file):
            return iter([many])
    return own_records(table, file)


def _without_summaries(table: Table, file: InputFile) -> Table:
    if not table.names:
        return table
    places: set[int] = set()
    for name in {table.names[0], *described_by("id", table.names)[:1]}:
        if not may_have_summaries(table, name):
            continue
        cells, end = table.column(name), len(table)
        while end and is_summary(cells[end - 1], is_last=True):
            end -= 1
        places |= {place for place, cell in enumerate(cells) if place >= end or is_summary(cell)}
    for name in described_by("kind", table.names):
        kinds = enumerate(table.column(name))
        places |= {
            place for place, kind in kinds if isinstance(kind, str) and _SUMS_UP.fullmatch(kind)
        }
    if not places or len(places) == len(table):
        return table
    first = f"{table.unit} {table.lines[min(places)]}"
    more = f", and so do {counted(len(places) - 1, 'more row')}" * (len(places) > 1)
    file.warn(f"{file.name}: {first} skipped: it sums up the other rows{more}")
    rows = [row for place, row in enumerate(table.rows()) if place not in places]
    return table.with_rows(rows, [n for place, n in enumerate(table.lines) if place not in places])


def _refuse(table: Table, times: Times, file: InputFile) -> NoReturn:
    rows = list(islice(table.rows(), 50))
    numeric = [name for name in table.names if any(_is_numeral(row.get(name)) for row in rows)]
    # First the columns that could be a wait, and not places on a clock.
    likely = sorted(times.unknown, key=lambda column: abs(math.log(column.typical / 1_500)))
    described = {name for what in _DESCRIPTIONS for name in described_by(what, numeric)}
    numeric.sort(key=lambda name: (name in described, not meaning_of(name).is_timing))
    names = list(dict.fromkeys([*(column.name for column in likely), *numeric]))
    if not names:
        why = "no column holds times" if table else "it has only a header"
        raise UnknownFormat(f"{file.name}: it is a table, but {why}")
    listed = ", ".join(names[:_COLUMNS_NAMED]) + " and more" * (len(names) > _COLUMNS_NAMED)
    example = next((n for n in names if n not in described and _may_be_a_duration(n, rows)), "NAME")
    problem = (
        f"{file.name}: no column has a name that is known to mean the wait. Those with numbers are "
        f"{listed}. Name the one that runs from the end of speech to the answer, as in "
        f"{option('wait_ms', example)}, or give two times with --column speech_end=NAME "
        "--column playback_start=NAME"
    )
    if unused := file.columns.unused():
        raise UserError(f"{file.name}: {unused}")
    has_times = any(meaning_of(name).is_timing or meaning_of(name).says_time for name in names)
    raise UserError(problem) if has_times else UnknownFormat(problem)


def _may_be_a_duration(name: str, rows: list[Row]) -> bool:
    cells = [row.get(name) for row in rows]
    numbers = np.array([as_number(cell) or 0 for cell in cells], float)
    return not (any(map(unix_ms, cells)) or rises_like_a_clock(numbers, meaning_of(name).unit))


def _is_numeral(cell: Any) -> bool:
    return not isinstance(cell, bool) and str(cell)[:1].isdigit()


class _TurnReader:
    def __init__(self, table: Table, times: Times, wait: Wait, file: InputFile) -> None:
        self._table, self._times, self._wait, self._file = table, times, wait, file
        used = [wait.total, *times.parts.values(), *times.instants.values(), *times.fields.values()]
        self._columns = [c for timed in (*used, times.origin) if timed for c in timed.sources]
        self._about = self._descriptions()
        not_labels = {self._about.get(what) for what in ("text", "reply")}
        not_labels |= {column.name for column in self._columns} | {"id", "conversation_id"}
        if "time" in self._about and any(map(unix_ms, table.column(self._about["time"])[:9])):
            not_labels.add(self._about["time"])
        else:
            self._about.pop("time", None)
        self._not_labels = not_labels
        self._calls_begun: set[str | None] = set()
        speakers = table.column(self._about["speaker"]) if "speaker" in self._about else ()
        self._agent_has_waits = any(
            ms > 0 and str(speaker).lower() not in _NOT_THE_AGENT
            for speaker, ms in zip(speakers, wait.total.ms, strict=False)
        )
        unit = wait.total.sources[0].unit or wait.total.unit
        self._note = f"The wait is read from {wait.total.name}, in {UNIT_NAMES[unit]}."
        if times.origin and any(wait.total is instant for instant in times.instants.values()):
            self._note = f"The wait is read from {times.origin.name} to {wait.total.name}."

    def _descriptions(self) -> dict[str, str]:
        names = [n for n in self._table.names if all(n != column.name for column in self._columns)]
        given, found = self._file.columns.in_table(self._table.names), dict[str, str]()
        for what in _DESCRIPTIONS:
            columns = given[what][0] if what in given else described_by(what, names)
            if what in ("text", "reply"):
                columns = [name for name in columns if _is_text(self._table.column(name))]
            found |= {what: columns[0]} if columns else {}
        return found

    def records(self) -> Iterator[Record]:
        self._explain()
        times, table = self._times, self._table
        waits, since = (
            self._wait.total.ms.tolist(),
            times.origin.ms.tolist() if times.origin else [],
        )
        parts, at, fields = _lists(times.parts), _lists(times.instants), _lists(times.fields)
        needed = list(self._wait.total.sources)
        if times.origin and any(self._wait.total is each for each in times.instants.values()):
            needed += times.origin.sources
        for place, row in enumerate(table.rows()):
            bad = next((c for c in needed if place in c.unreadable), None)
            if bad:
                why = f"{bad.name} is {bad.unreadable[place]!r:.50}, not a number"
                self._file.skipped.add(table.lines[place], why, table.unit)
                continue
            record = self._described(row, place)
            if since and unix_unit(since[place]) == "ms":
                record.start_unix_ms = record.speech_end_unix_ms = round(since[place], 3)
            record.at = {n: ms[place] for n, ms in at.items() if not math.isnan(ms[place])}
            for name, values in fields.items():
                setattr(record, name, None if math.isnan(values[place]) else values[place])
            own_parts = {role: values[place] for role, values in parts.items()}
            has_origin = not since or not math.isnan(since[place])
            if self._fill_in(record, row, waits[place], own_parts, has_origin):
                yield record

    def _described(self, row: Row, place: int) -> Record:
        def text(what: str) -> str | None:
            return first_text(row, [self._about[what]]) if what in self._about else None

        labels = (
            (name, as_label(cell)) for name, cell in row.items() if name not in self._not_labels
        )
        return Record(
            id=text("id") or str(place + 1),
            conversation_id=text("conversation_id"),
            start_unix_ms=unix_ms(row.get(self._about.get("time", ""))),
            text=text("text"),
            reply=text("reply"),
            attributes={
                name.removeprefix("attributes."): label
                for name, label in labels
                if label not in (None, "", [])
            },
        )

    def _fill_in(
        self, record: Record, row: Row, wait_ms: float, parts: dict[Role, float], has_origin: bool
    ) -> bool:
        """Returns whether the row is a turn at all."""
        status, error, speaker = (
            row.get(self._about.get(what, "")) for what in ("status", "error", "speaker")
        )
        known, wait = durations.known(parts), self._wait
        has_wait = wait_ms > 0 and not wait.lacks_a_term(wait_ms, known)
        if str(speaker).lower() in _NOT_THE_AGENT and (self._agent_has_waits or not has_wait):
            return False
        is_first = record.conversation_id not in self._calls_begun
        self._calls_begun.add(record.conversation_id)
        stated = stated_status(status, self._about.get("status", ""))
        if has_wait and stated in (None, "answered"):
            self._answered(record, wait_ms, known)
            return True
        record.at = {}
        # Nobody had spoken, so there was no endpoint. Some apps write 0 for that.
        endpoint = self._times.parts.get(Role.ENDPOINT)
        is_unset = endpoint is not None and is_unknown(row.get(endpoint.name))
        is_unset |= is_first and parts.get(Role.ENDPOINT, 1) <= 0
        is_greeting = is_unset and not known.keys().isdisjoint(TTS_ROLES)
        is_greeting |= is_first and not has_origin
        outcome = (stated if stated != "answered" else None) or status_without_wait(status, error)
        record.status = outcome or ("unprompted" if is_greeting else "incomplete")
        if record.status == "incomplete":
            record.problems = ["no time is given for the answer"]
        elif record.status == "no_reply":
            record.waited_ms = round(wait_ms, 3) if 0 < wait_ms < 1e9 else None
            if isinstance(error, str) and error.lower() not in ("true", "yes", "1"):
                record.what_failed = failure_text("", error)
        return True

    def _answered(self, record: Record, wait_ms: float, parts: dict[Role, float]) -> None:
        for start, (role, end) in _STARTS.items():
            if (began := record.at.pop(start, None)) is not None and end in record.at:
                setattr(record, durations.FIELD_OF_PART[role], round(record.at[end] - began, 3))
        record.notes.append(self._note)
        wait = self._wait
        durations.answered(record, wait_ms, parts, wait.extent, played=wait.played)
        if record.status == "answered" and wait_ms < SHORTEST_MS <= wait.total.typical:
            durations.incomplete(record, "the wait is too short to be real: it may be in seconds")

    def _explain(self) -> None:
        times, wait, file = self._times, self._wait, self._file
        found = [f"{_with_unit(wait.total)} as the wait"]
        if times.origin:
            start = "the endpoint" if times.origin_is_late else "speech_end"
            is_instant = any(wait.total is instant for instant in times.instants.values())
            found = [*found * (not is_instant), f"{_with_unit(times.origin)} as {start}"]
        found += [f"{_with_unit(part)} as {role.value}" for role, part in times.parts.items()]
        for named in (times.instants, times.fields):
            found += [f"{_with_unit(timed)} as {name}" for name, timed in named.items()]
        shown = ("id", "conversation_id", "time", "status")
        found += [f"{self._about[what]} as {what}" for what in shown if what in self._about]
        unused = [
            timed.name
            for timed in (*times.waits, *times.unknown)
            if all(timed.sources[0] is not column for column in self._columns)
        ]
        rest = f" Not used: {', '.join(unused[:_COLUMNS_NAMED])}." * bool(unused)
        file.explanations.append(f"read {', '.join(found)}.{rest} --column changes this")
        for part in times.doubtful.values():
            file.warn(
                f"{file.name}: the column {part.name} is not used, as its median of "
                f"{part.typical_in_file:,.4g} {UNIT_NAMES[part.unit]} cannot be real. "
                "Give its unit with --column FIELD=NAME:UNIT"
            )


def _with_unit(timed: Timed) -> str:
    column = timed.sources[0]
    if column.has_unit_cells:
        return timed.name
    return f"{timed.name} ({UNIT_NAMES[timed.unit]})"


def _lists(columns: dict[Any, Timed]) -> dict[Any, list[float]]:
    return {key: np.round(np.clip(t.ms, -1e18, 1e18), 3).tolist() for key, t in columns.items()}


def _is_text(cells: Any) -> bool:
    return any(isinstance(cell, str) and not _is_numeral(cell) for cell in cells[:50])
