"""Sorts a table's times into waits, parts of the wait and readings of a clock, all in ms."""

import re
from dataclasses import dataclass, field
from typing import NoReturn

import numpy as np
from numpy.typing import NDArray

from otelvoice._support.errors import UserError
from otelvoice.analysis._sources.cells import Numbers, numbers_in, rises_like_a_clock, typical
from otelvoice.analysis._sources.column_options import DESCRIPTIONS, INSTANTS, option
from otelvoice.analysis._sources.input_file import InputFile
from otelvoice.analysis._sources.table import Table
from otelvoice.analysis._sources.tables.durations import FIELD_OF_PART, ROUNDING_MS
from otelvoice.analysis._sources.tables.wrong_units import (
    SHORTEST_STAGE_MS,
    is_believable,
    require_believable,
)
from otelvoice.analysis._sources.units import MS_PER, unit_by_size, unix_unit
from otelvoice.analysis._sources.vocabulary import PARTS, PLAIN_WAITS, WAITS, Role, meaning_of
from otelvoice.analysis._turns.table import Floats

ROLE_OF_FIELD = {field: role for role, field in FIELD_OF_PART.items()}
LLM_ROLES = (Role.LLM_FIRST, Role.LLM, Role.LLM_WHOLE)
TTS_ROLES = (Role.TTS_FIRST, Role.TTS, Role.TTS_WHOLE)
SOUNDS = ("playback_start", "first_audio")

_MOST_TIME_COLUMNS = 300
_NEVER_TINY = (Role.ENDPOINT, *LLM_ROLES, *TTS_ROLES)
# A column with one of these names is that field in any table.
_PLAIN_FIELDS = ("barge_in_ms", "waited_ms", "discarded_ms", "loop_lag_ms", "framework_wait_ms")
_MOST_ROWS = 0.8
BRIEFEST_WAIT_MS = 400  # under a name that may also mean a stage
_LONGEST_PLAYBACK_DELAY_MS, _LONGEST_VAD_DELAY_MS = 700, 1_500
_FEW_ROWS = 0.1
_NAMES_A_SOUND = re.compile("audio|speech|speak|spoke|talk|voice|sound|word|play")
_DAY_MS = 86_400_000


@dataclass
class Timed:
    """A column, or the sum of some, in ms. Unknown is NaN."""

    sources: list[Numbers]
    ms: Floats
    unit: str  # in the file
    is_chosen: bool = False  # by the user
    unit_is_given: bool = False

    @property
    def name(self) -> str:
        return "+".join(column.name for column in self.sources)

    @property
    def role(self) -> Role | None:
        return self.sources[0].meaning.role

    @property
    def typical(self) -> float:
        return typical(self.ms)

    @property
    def typical_in_file(self) -> float:
        return self.typical / MS_PER[self.unit]


@dataclass
class Times:
    file_name: str
    waits: list[Timed] = field(default_factory=list)  # any of these may be the wait
    parts: dict[Role, Timed] = field(default_factory=dict)
    doubtful: dict[Role, Timed] = field(default_factory=dict)  # parts in a wrong unit
    unknown: list[Timed] = field(default_factory=list)
    others: list[Timed] = field(default_factory=list)  # by their names, neither waits nor parts
    fields: dict[str, Timed] = field(default_factory=dict)  # more of the record's fields
    origin: Timed | None = None  # speech end, or the nearest that the table has
    origin_is_late: bool = False
    instants: dict[str, Timed] = field(default_factory=dict)  # after the origin

    def first_of(self, roles: tuple[Role, ...]) -> Role | None:
        return next((role for role in roles if role in self.parts), None)

    def refuse(self, why: str, *options: str) -> NoReturn:
        raise UserError(f"{self.file_name}: {why}. Say which with {', or '.join(options)}")


def agree(a: Floats, b: Floats, within_ms: float = ROUNDING_MS) -> bool:
    """In most of the rows that have both."""
    return mostly(np.abs(a - b) <= within_ms, a, b)


def mostly(holds: NDArray[np.bool_], *known: Floats) -> bool:
    rows = np.logical_and.reduce([np.isfinite(values) for values in known])
    return bool(rows.any() and holds[rows].mean() >= _MOST_ROWS)


def find_times(table: Table, file: InputFile) -> Times:
    given = {f: c for f, c in file.columns.in_table(table.names).items() if f not in DESCRIPTIONS}
    chosen = [name for names, _ in given.values() for name in names]
    named = [n for n in table.names if meaning_of(n).is_timing or meaning_of(n).says_time]
    if len(named) > _MOST_TIME_COLUMNS and not chosen:
        raise UserError(f"{file.name}: over {_MOST_TIME_COLUMNS} columns hold times, the limit")
    numbers = numbers_in(table, {*chosen, *named[:_MOST_TIME_COLUMNS]}, file.name)
    times = Times(file.name)
    picked = {
        name: _chosen([numbers[column] for column in columns], unit)
        for name, (columns, unit) in given.items()
        if columns
    }
    free = [
        column
        for name in named[:_MOST_TIME_COLUMNS]
        if name not in chosen and (column := numbers[name]).known
        if column.meaning.says_time or column.known >= len(column.unreadable)
    ]
    clocks = _clocks([column for column in free if column.meaning.instant not in given])
    _find_instants(times, clocks, {n: picked.pop(n) for n in INSTANTS if n in picked}, free)
    used = [timed.sources[0] for timed in (times.origin, *times.instants.values()) if timed]
    durations = [
        column
        for column in free
        if column.typical > 0 and not _is_unix(column) and not any(column is u for u in used)
        if _is_plainly_a_duration(column) or not rises_like_a_clock(column.values, column.unit)
    ]
    if len(durations) == 1 and _may_total_counts(durations[0], table):
        durations = []
    for name, timed in picked.items():
        if name in ROLE_OF_FIELD:
            times.parts[ROLE_OF_FIELD[name]] = timed
        else:
            times.fields[name] = timed
    taken = {ROLE_OF_FIELD[name] for name in given if name in ROLE_OF_FIELD}
    _sort_durations(times, durations, taken)
    _find_misnamed_tts(times, taken)
    return times


def _may_total_counts(column: Numbers, table: Table) -> bool:
    """A bare `total` is as likely of the table's tokens or costs as of time."""
    is_bare = column.meaning.role is Role.TOTAL and not column.meaning.says_time
    return is_bare and any(meaning_of(name).is_a_count for name in table.names)


def _is_plainly_a_duration(column: Numbers) -> bool:
    return column.meaning.says_latency or column.meaning.role in PLAIN_WAITS


def _clocks(columns: list[Numbers]) -> dict[str, Numbers]:
    """Of two names for one end of the wait, the outer is taken: the other lies in the silence."""
    clocks: dict[str, Numbers] = {}
    for column in columns:
        if instant := column.meaning.instant:
            other = clocks.setdefault(instant, column)
            # A far smaller number under a name such as `eos` is a duration.
            is_earlier = instant == "speech_end" and _is_later(other, column)
            is_earlier &= _is_unix(column) or 2 * column.typical > other.typical
            if is_earlier or (instant in SOUNDS and _is_later(column, other)):
                clocks[instant] = column
    played, made = (clocks.get(sound) for sound in SOUNDS)
    if played and made and _is_later(made, played):
        # Then a `response_start` is the request's start, and an `audio_start` may be the caller's.
        is_callers = "speech_end" in clocks and _is_later(clocks["speech_end"], played)
        if is_callers or not _NAMES_A_SOUND.search(played.meaning.words):
            del clocks["playback_start"]
    return clocks


def _is_later(a: Numbers, b: Numbers) -> bool:
    if _is_unix(a) != _is_unix(b) or (not _is_unix(a) and a.unit != b.unit):
        return False
    after = _on_clock(a, "ms") - _on_clock(b, "ms")
    return mostly(after > 0, after)


def _chosen(columns: list[Numbers], unit: str | None) -> Timed:
    # Cells that have their own units are in ms already.
    units = [c.unit if c.has_unit_cells else unit or c.unit for c in columns]
    terms = [column.in_ms(each) for column, each in zip(columns, units, strict=True)]
    if len(terms) > 1:
        terms = [np.where(term > 0, term, np.nan) for term in terms]
    shown = units[0] or unit_by_size(columns[0].typical)
    return Timed(columns, np.sum(terms, axis=0), shown, is_chosen=True, unit_is_given=bool(unit))


def _is_unix(column: Numbers) -> bool:
    # A second or two in nanoseconds looks like a Unix time in seconds.
    is_in_ns = column.unit == "ns" and column.typical < 1e12
    return column.are_dates or (bool(unix_unit(column.typical)) and not is_in_ns)


def _sort_durations(times: Times, columns: list[Numbers], taken: set[Role]) -> None:
    # The unit of a part that may be tiny, such as a hook, is taken from the parts that cannot be.
    anchors = [c for c in columns if c.meaning.role in (*_NEVER_TINY, *WAITS) and not c.unit]
    usual = unit_by_size(anchors[0].typical) if anchors else None
    for column in columns:
        role, unit = column.meaning.role, column.unit or unit_by_size(column.typical)
        is_whole = bool(np.all(np.nan_to_num(column.values, posinf=0, neginf=0) % 1 == 0))
        if not column.unit and role not in (*_NEVER_TINY, *WAITS) and unit == "s":
            unit = "ms" if is_whole or (usual == "ms" and column.typical > 3) else "s"
        timed = Timed([column], column.in_ms(unit), unit)
        if column.name in _PLAIN_FIELDS:
            times.fields.setdefault(column.name, timed)
        elif role in WAITS:
            times.waits.append(timed)
        elif role is Role.UNKNOWN:
            times.unknown.append(timed)
        elif role is Role.OTHER or role in times.parts or _is_a_length(timed):
            times.others.append(timed)
        elif role and role in PARTS and role not in taken:
            shortest = SHORTEST_STAGE_MS if role in _NEVER_TINY else 0
            is_real = is_believable(column.typical, unit, shortest)
            (times.parts if is_real else times.doubtful).setdefault(role, timed)


def _is_a_length(timed: Timed) -> bool:
    """A long `playback` is how long the reply lasted, and a long `vad` the caller's speech."""
    if timed.sources[0].meaning.says_latency:
        return False
    if timed.role is Role.PLAYBACK:
        return timed.typical > _LONGEST_PLAYBACK_DELAY_MS
    return timed.sources[0].meaning.words == "vad" and timed.typical > _LONGEST_VAD_DELAY_MS


def _find_misnamed_tts(times: Times, taken: set[Role]) -> None:
    """A bare `ttfa` is the TTS's own time, and not the wait, if the LLM alone takes longer."""
    llm = times.parts.get(Role.LLM_FIRST)
    for timed in [each for each in times.waits if each.role is Role.FIRST_SOUND]:
        is_brief = len(times.waits) > 1 and timed.typical < BRIEFEST_WAIT_MS
        if is_brief or (llm and timed.typical < llm.typical):
            times.waits = [each for each in times.waits if each is not timed]
            if Role.TTS_FIRST not in taken:
                times.parts.setdefault(Role.TTS_FIRST, timed)


def _find_instants(
    times: Times, named: dict[str, Numbers], chosen: dict[str, Timed], free: list[Numbers]
) -> None:
    clocks = named | {name: timed.sources[0] for name, timed in chosen.items()}
    start = "speech_end" if "speech_end" in clocks else "endpoint"
    origin, sound = clocks.get(start), next((clocks[s] for s in SOUNDS if s in clocks), None)
    if origin is None or (sound is None and not _is_unix(origin)):
        for name, timed in chosen.items():  # with no clock, they count from speech end
            times.instants[name] = timed
        return
    given = next((timed.unit for timed in chosen.values() if timed.unit_is_given), None)
    unit = given or origin.unit or unit_by_size(typical((sound or origin).values - origin.values))
    since = _on_clock(origin, unit)
    if not _is_unix(origin) and start not in chosen:
        assert sound
        if not _is_a_clock(times, origin, since, sound, _on_clock(sound, unit) - since, free):
            return
    for instant, column in clocks.items():
        if column is origin or _is_unix(column) != _is_unix(origin):
            continue
        after = _on_clock(column, unit) - since
        after = np.where(after < -_DAY_MS / 2, after + _DAY_MS, after)  # times of day, at midnight
        is_near = _is_unix(origin) or mostly(after > -np.minimum(since / 2, 2_000) - 1, after)
        if is_near or instant in chosen:
            timed = Timed([column], np.round(after, 3), _unit_of_clock(column, unit))
            timed.is_chosen, timed.unit_is_given = instant in chosen, bool(given)
            times.instants[instant] = timed
    times.origin = Timed([origin], since, _unit_of_clock(origin, unit))
    times.origin_is_late = start != "speech_end"


def _unit_of_clock(column: Numbers, unit: str) -> str:
    if column.has_unit_cells:
        return "ms"
    return (unix_unit(column.typical) if _is_unix(column) else None) or unit


def _on_clock(column: Numbers, unit: str) -> Floats:
    ms = column.in_ms(_unit_of_clock(column, unit))
    return np.where(ms > 0, ms, np.nan) if column.typical > 0 else ms


def _is_a_clock(
    times: Times, origin: Numbers, since: Floats, sound: Numbers, gap: Floats, free: list[Numbers]
) -> bool:
    """Small numbers may be places on the call's own clock, or durations that have such names."""
    if _is_unix(sound) or not mostly(gap > 0, gap):
        return False
    totals = (c.in_ms() for c in free if c.meaning.role in WAITS and c is not sound)
    if any(agree(total, gap) for total in totals):
        return True
    later = origin.typical / typical(sound.values - origin.values)  # NaN if it is always 0
    if origin.meaning.instant != "speech_end":
        return later > 3 and typical(since) > 5_000
    if later < 1:
        times.refuse(
            f"{origin.name} and {sound.name} may be two readings of a clock, or two durations",
            option("speech_end", origin.name),
            option("wait_ms", sound.name),
        )
    return True


def _has_two_units(values: Floats) -> bool:
    known = values[values > 0]
    small, large = (known > 0.1) & (known < 10) & (known % 1 > 0), known > 200
    return min(int(small.sum()), int(large.sum())) > max(_FEW_ROWS * len(known), 1)


def require_unit(times: Times, field: str, timed: Timed, shortest_ms: float) -> None:
    if timed.unit_is_given:
        return
    median, unit = timed.typical_in_file, timed.unit
    if not timed.sources[0].unit and _has_two_units(timed.ms / MS_PER[unit]):
        why = f"{timed.name} seems to be in seconds in some rows, and in ms in others"
        times.refuse(why, *(option(field, timed.name, each) for each in ("s", "ms")))
    # Between these, a bare number is as unlikely in seconds as in ms.
    is_unclear = not timed.sources[0].unit and 20 <= median < 2 * shortest_ms
    is_unclear |= not timed.sources[0].unit and not is_believable(median, unit, shortest_ms)
    unit_or_none = None if is_unclear else unit
    require_believable(times.file_name, field, timed.name, median, unit_or_none, shortest_ms)
