"""Turns a table with several rows for each turn into one with a row for each."""

import re
from collections import Counter
from typing import Any

from otelvoice._support.errors import UserError
from otelvoice.analysis._sources.cells import is_unknown
from otelvoice.analysis._sources.input_file import InputFile
from otelvoice.analysis._sources.table import Row, Rows, Table
from otelvoice.analysis._sources.vocabulary import (
    PARTS,
    WAITS,
    Role,
    described_by,
    meaning_of,
    words_of,
)

_MOST_KINDS = 100
_FAILED = re.compile("error|fail|timeout|abort|cancel|no.?reply", re.IGNORECASE)
_VAGUE = (Role.RESPONSE, Role.TOTAL, Role.OTHER, Role.UNKNOWN)
_ORDER = ("speech_end", Role.ENDPOINT, Role.TRANSCRIPT, Role.ASR, Role.LLM_FIRST, Role.LLM)


def one_row_a_turn(table: Table, file: InputFile) -> Table:
    for kind in described_by("kind", table.names):
        kinds = {cell for cell in table.column(kind) if isinstance(cell, str)}
        if not 1 < len(kinds) <= _MOST_KINDS:
            continue
        steps = set(filter(_is_a_step, kinds))
        has_total = any(meaning_of(f"{name} latency").role in WAITS for name in kinds - steps)
        if len(steps) + has_total > 1 and not _has_own_waits(table, kind):
            file.explanations.append(f"joined the rows of each turn, whose {kind} names a stage")
            return _joined(table, _widened(table, kind), file, kind)
        if isinstance(table, Rows):
            table = _without_other_events(table, kind, file)
    if _is_sparse(table):
        file.explanations.append("joined the rows of each turn, which each have some of its times")
        return _joined(table, list(table.rows()), file, None)
    return table


def _is_a_step(kind: str) -> bool:
    return meaning_of(f"{kind} ms").role in PARTS or meaning_of(kind).instant is not None


def _has_own_waits(table: Table, kind: str) -> bool:
    """Then `kind` only describes the turn, as `tool` may, and every row is one."""
    waits = [name for name in table.names if meaning_of(name).role in WAITS[:3]]
    return any(2 * sum(not is_unknown(c) for c in table.column(n)) > len(table) for n in waits)


def _widened(table: Table, kind: str) -> list[Row]:
    """`stage=llm, latency_ms=300` becomes `llm latency_ms=300`."""
    vague = [
        name
        for name in table.names
        if (meaning := meaning_of(name)).role in _VAGUE
        or (not meaning.words and not described_by("time", [name]))
        or meaning.words in ("ttfb", "ttft")
    ]
    clock = next(iter(described_by("time", table.names)), None)
    rows = []
    for row in table.rows():
        step, wide = str(row.pop(kind, None) or ""), row
        is_latency = not row.keys().isdisjoint(vague) and meaning_of(f"{step} ms").role is not None
        for name in row.keys() & vague:
            unit = f" {row['unit']}" if isinstance(row.get("unit"), str) else ""
            title = (
                f"{step} {name}{unit}"
                if meaning_of(name).says_time
                else f"{step} {name} time{unit}"
            )
            wide[title] = row.pop(name)
        if clock and meaning_of(step).instant and not is_latency:
            wide[step] = row.get(clock)
        rows.append(wide)
    return rows


def _is_sparse(table: Table) -> bool:
    """Whether nearly every row has the LLM's time or the TTS's, but not both."""
    llm, tts = (
        next((name for name in table.names if meaning_of(name).role is role), None)
        for role in (Role.LLM_FIRST, Role.TTS_FIRST)
    )
    if llm is None or tts is None:
        return False
    pairs = zip(table.column(llm), table.column(tts), strict=True)
    has = Counter((_is_given(a), _is_given(b)) for a, b in pairs)
    return min(has[True, False], has[False, True]) > 4 * has[True, True]


def _is_given(cell: Any) -> bool:
    return not is_unknown(cell) and str(cell) not in ("0", "0.0")


def _joined(table: Table, rows: list[Row], file: InputFile, kind: str | None) -> Table:
    """By their id. With none, a turn begins at each row that has its first step."""
    ids = [name for name in described_by("id", table.names) if _recurs(table, name)][:1]
    calls = described_by("conversation_id", table.names)[:1]
    names = {name for row in rows for name in row}
    steps = {
        meaning_of(n).instant if meaning_of(n).instant in _ORDER else meaning_of(n).role: n
        for n in sorted(names)
    }
    first = next((steps[step] for step in _ORDER if step in steps), None)
    if not ids and first is None:
        raise UserError(
            f"{file.name}: each row is one {kind}, and no column says which turn it belongs to. "
            "Add a turn_id column"
        )
    turns: dict[tuple[str, ...], tuple[int, Row]] = {}
    begun: Counter[tuple[str, ...]] = Counter()
    for line, row in zip(table.lines, rows, strict=True):
        key = tuple(str(row.get(name)) for name in (*calls, *ids))
        if ids and is_unknown(row.get(ids[0])):
            continue
        if first and _is_given(row.get(first)):  # an id such as a turn's number may be used again
            so_far = turns.get((*key, str(begun[key])))
            begun[key] += not ids or bool(so_far and first in so_far[1] and _is_done(so_far[1]))
        turn = turns.setdefault((*key, str(begun[key])), (line, {}))[1]
        turn |= {n: cell for n, cell in row.items() if n not in turn and _is_given(cell)}
    return table.with_rows([row for _, row in turns.values()], [n for n, _ in turns.values()])


def _is_done(turn: Row) -> bool:
    meanings = map(meaning_of, turn)
    ends = (*WAITS, Role.TTS_FIRST, Role.TTS)
    return any(meaning.role in ends or meaning.instant == "playback_start" for meaning in meanings)


def _recurs(table: Table, name: str) -> bool:
    ids = [str(cell) for cell in table.column(name) if not is_unknown(cell)]
    return len(set(ids)) < 0.8 * len(ids)


def _without_other_events(table: Table, kind: str, file: InputFile) -> Table:
    """In a log, keeps the kinds of line that say most plainly what the wait is."""
    rows, ranks = list(table.rows()), dict[str, tuple[int, int]]()
    waits: dict[str, set[str]] = {}
    for row in rows:
        roles = {name: meaning_of(name).role for name in row}
        best = min((WAITS.index(role) for role in roles.values() if role in WAITS), default=9)
        parts = sum(role in PARTS for role in roles.values())
        name = str(row.get(kind))
        ranks[name] = max(ranks.get(name, (-9, 0)), (-min(best, 3) if best < 9 else -9, parts))
        waits.setdefault(name, set()).update(str(row[n]) for n in row if roles[n] in WAITS)
    main = max(ranks, key=lambda name: (ranks[name], "turn" in words_of(name)))
    others = {
        name
        for name, rank in ranks.items()
        if rank < ranks[main] and not _FAILED.search(name)
        if rank[0] < ranks[main][0] or not rank[1] or waits[name] <= waits[main]
    }
    if not others or ranks[main][0] == -9:
        return table
    kept = [place for place, row in enumerate(rows) if str(row.get(kind)) not in others]
    file.explanations.append(f"ignored the lines whose {kind} is {' or '.join(sorted(others)[:5])}")
    return table.with_rows([rows[place] for place in kept], [table.lines[place] for place in kept])
