"""Fills a temporary table with a row of figures for each selected turn.

A turn's own span carries its totals as of its end. They can be used if all its other spans are
there, and had ended by then. Any other turn's spans are fetched, to build its record.
"""

from collections.abc import Sequence

from otelvoice._model import names
from otelvoice._model.record import LONGEST_SILENCE_MS, METRICS, TOTALS
from otelvoice.analysis._sources.clickhouse import sql
from otelvoice.analysis._sources.clickhouse.connection import Connection
from otelvoice.analysis._sources.clickhouse.sql import END, IS_TURN, START, attribute
from otelvoice.analysis._sources.clickhouse.table import SpanTable
from otelvoice.analysis._sources.input_file import Warn
from otelvoice.analysis._sources.loader import TurnLoader
from otelvoice.analysis._turns.labels import label, parse_conditions
from otelvoice.analysis._turns.selection import Selection
from otelvoice.analysis._turns.table import TurnTable
from otelvoice.analysis._turns.tallies import SOME_TURNS

STAGED = "otelvoice_turns"

_COLUMNS = {
    "trace": "String",
    "turn": "String",
    "has_totals": "UInt8",
    "status": "String",
    "call": "String",
    "labels": "Array(Nullable(String))",
    "inferred": "Array(String)",
    "cut_off": "Nullable(UInt8)",
    **dict.fromkeys(METRICS, "Nullable(Float64)"),
}
_MOST_CHILDREN = 63  # one bit each
_INDEX = f"toUInt64OrZero({attribute(names.INDEX)})"
_MARKED = f"Events.Timestamp[indexOf(Events.Name, '{names.MARK_PREFIX}speech_end')]"
_IS_KNOWN_FORMAT = f"{attribute(names.FORMAT)} = '{names.SPAN_FORMAT}'"

# The same as `Record.time`: speech end or else the turn's start, to the microsecond.
_TIME = "(intDiv(multiIf(silent != 0, silent, marked != 0, marked, started) + 500, 1000) * 1000)"
_HAS_TOTALS = (
    f"stated NOT IN ('', 'incomplete') AND last <= ended AND children <= {_MOST_CHILDREN} "
    "AND seen = bitShiftLeft(toUInt64(1), children) - 1"
)


def stage_from_totals(connection: Connection, selection: Selection, by: Sequence[str]) -> None:
    columns = ", ".join(f"{name} {kind}" for name, kind in _COLUMNS.items())
    connection.run(f"CREATE TEMPORARY TABLE {STAGED} ({columns}) ENGINE = Log")
    figures = (f"round(figures[{n}], 3)" for n in range(1, len(METRICS) + 1))
    known = ", ".join(f"if(isNaN({figure}), NULL, {figure})" for figure in figures)
    in_time = sql.overlaps(connection, selection, _TIME, _TIME, 0)
    near = sql.overlaps(connection, selection, "first", "last", LONGEST_SILENCE_MS)
    connection.run(
        f"INSERT INTO {STAGED} SELECT TraceId, TurnId, {_HAS_TOTALS} AS has_totals, stated, "
        f"conversation, grouped, estimates, cut_in, {known} "
        f"FROM ({_turns(connection, selection, by)}) "
        f"WHERE if(has_totals, matches AND {in_time}, may_match AND {near})"
    )


def _turns(connection: Connection, selection: Selection, by: Sequence[str]) -> str:
    """One row for all the spans of a turn, which a repeated span does not change."""
    table, conditions = SpanTable(connection, selection), parse_conditions(selection.where).items()
    matches = [
        f"ifNull(has({sql.texts(connection, values)}, {sql.label(connection, key)}), 0)"
        for key, values in conditions
    ]
    may_match = [f"max({table.may_have(k, v)})" for k, v in conditions if k.lower() != "status"]
    figures = (f"ifNull(toFloat64OrNull({attribute(TOTALS[name])}), nan)" for name in METRICS)
    labels = ", ".join(sql.label(connection, key) for key in by)
    of_own_span = {
        "started": START,
        "ended": END,
        "marked": f"toUnixTimestamp64Nano({_MARKED})",
        "children": f"toUInt64OrZero({attribute(names.TURN_CHILDREN)})",
        "stated": f"if({_IS_KNOWN_FORMAT}, {attribute(names.STATUS)}, '')",
        "conversation": attribute(names.CONVERSATION),
        "matches": " AND ".join(matches) or "1",
        "grouped": f"CAST([{labels}], 'Array(Nullable(String))')",
        "estimates": f"JSONExtract({attribute(names.INFERRED)}, 'Array(String)')",
        "cut_in": f"nullIf(indexOf(['false', 'true'], lower({attribute(names.CUT_OFF)})), 0) - 1",
        "figures": f"[{', '.join(figures)}]",
    }
    bit = f"bitShiftLeft(toUInt64(1), least({_INDEX}, {_MOST_CHILDREN}))"
    silence = f"if({attribute(names.SILENCE_MS)} != '', {START}, 0)"
    columns = {name: f"anyIf({value}, {IS_TURN})" for name, value in of_own_span.items()} | {
        "seen": f"groupBitOrIf({bit}, NOT {IS_TURN})",
        "silent": f"argMaxIf({silence}, {_INDEX}, {attribute(names.ENDPOINT_DECISION)} != '')",
        "first": f"min({START})",
        "last": f"max({END})",
        "may_match": " AND ".join(may_match) or "1",
    }
    listed = ", ".join(f"{value} AS {name}" for name, value in columns.items())
    return (
        f"SELECT TraceId, {sql.TURN} AS TurnId, {listed} FROM {sql.TABLE} "
        f"WHERE {table.scanned} AND {sql.IS_NATIVE} GROUP BY TraceId, TurnId"
    )


def stage_from_spans(
    connection: Connection, selection: Selection, by: Sequence[str], warn: Warn
) -> TurnTable:
    table, loader = SpanTable(connection, selection), TurnLoader(warn)
    if connection.rows(f"SELECT 1 FROM {STAGED} WHERE NOT has_totals LIMIT 1"):
        others = f"SELECT trace, turn FROM {STAGED} WHERE NOT has_totals"
        loader.add_items(table.fetch(f"(TraceId, {sql.TURN}) IN ({others}) AND {sql.IS_NATIVE}"))
    scanned = f"FROM {sql.TABLE} WHERE {table.scanned}"
    if connection.rows(f"SELECT 1 {scanned} AND {sql.IS_FRAMEWORKS} LIMIT 1"):
        replaced = f"SELECT TraceId {scanned} AND {attribute(names.REPLACES)} != ''"
        traces = f"TraceId IN ({table.traces(sql.IS_FRAMEWORKS)}) AND TraceId NOT IN ({replaced})"
        loader.add_items(table.fetch(f"{sql.IS_FRAMEWORKS} AND {traces}"))
    turns = selection.matching(loader.store().table())
    rows = [
        [
            *("", "", 1, record.status, record.conversation_id or ""),
            [label(record, key) for key in by],
            record.inferred,
            record.cut_off,
            *record.metrics(),
        ]
        for record in turns.records()
    ]
    if rows:
        connection.insert(STAGED, _COLUMNS, rows)
    return turns


def fetch_some(connection: Connection, selection: Selection, warn: Warn, among: str) -> TurnTable:
    """Some whole calls of the staged turns, for what needs each turn's own spans."""
    most = min(SOME_TURNS, connection.fetch_turns)
    some = (
        f"SELECT trace, turn FROM {STAGED} WHERE {among} AND turn != '' AND status = 'answered' "
        f"ORDER BY cityHash64(if(call = '', turn, call)) LIMIT {most}"
    )
    loader, table = TurnLoader(warn), SpanTable(connection, selection)
    loader.add_items(table.fetch(f"(TraceId, {sql.TURN}) IN ({some}) AND {sql.IS_NATIVE}"))
    return loader.store().table()
