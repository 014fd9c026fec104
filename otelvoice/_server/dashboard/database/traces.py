"""Finds the traces that may hold the calls that are asked for, so that only those are staged."""

from collections.abc import Sequence
from dataclasses import dataclass

from otelvoice._frameworks import FRAMEWORKS
from otelvoice._model import names
from otelvoice.analysis._sources.clickhouse import sql
from otelvoice.analysis._sources.clickhouse.connection import Connection
from otelvoice.analysis._sources.clickhouse.groups import GroupReader
from otelvoice.analysis._sources.clickhouse.table import FAILED, SpanTable
from otelvoice.analysis._turns.search import Search, plain
from otelvoice.analysis._turns.selection import Selection

_CONVERSATION = sql.attribute(names.CONVERSATION)
_MOST_WORDS = 8
_HAS_FAILED = f"StatusCode IN {FAILED}"
_KEPT = (names.TURN_ID, names.TRANSCRIPT, names.REPLY)
# What a span may add to its turns' searchable words, with those that the readers add themselves.
_TEXTS = (
    f"mapValues(mapFilter((k, v) -> NOT startsWith(k, '{names.PREFIX}') OR k IN {_KEPT}, "
    "SpanAttributes))",
    "arrayFlatten(arrayMap(event -> mapValues(event), Events.Attributes))",
    "[TraceId, SpanId, ParentSpanId, ServiceName, SpanName, StatusMessage]",
    f"[if({_HAS_FAILED}, 'turn llm tts tool asr_final failed with no message', '')]",
    f"[if({sql.IS_NATIVE}, '', '{' '.join(each.dialect.name for each in FRAMEWORKS)}')]",
)


@dataclass(frozen=True)
class Traces:
    table: str  # of their ids
    when: Selection  # their spans' first and last starts, for a search of all time


def of_selection(
    connection: Connection, reader: GroupReader, selection: Selection
) -> Traces | None:
    """Of each call that may have a selected turn. None if there is none."""
    tests = SpanTable(connection, selection).tests_of_a_trace()
    tests += [f"max({reader.is_turn_span(connection)})"] if reader.mapped else []
    return _of_calls(connection, _close_to(connection, reader, selection), tests)


def of_search(
    connection: Connection, reader: GroupReader, selection: Selection, search: Search
) -> Traces | None:
    """Of each call in which one trace has all the words, somewhere."""
    words = sorted(set(plain(search.text).split()), key=len)[-_MOST_WORDS:]
    text = sql.folded(f"arrayStringConcat(arrayConcat({', '.join(_TEXTS)}), ' ')")
    has = [f"position({text}, {connection.bind(word, 'String')}) > 0" for word in words]
    # Our own stages have no words, and share their names with a framework's. The service tells
    # them apart, with no need to read their attributes.
    with_foreign = (
        f"SELECT DISTINCT ServiceName FROM {sql.TABLE} WHERE {sql.scanned(connection, selection)} "
        f"AND {reader.is_turn_span(connection)} AND SpanName != '{names.TURN_SPAN}'"
    )
    spans = (
        f"(SpanName IN {names.TURN_SPAN, names.UPDATE_SPAN} OR {_HAS_FAILED} "
        f"OR ServiceName IN ({with_foreign})) AND {_close_to(connection, reader, selection)} "
        f"AND ({' OR '.join(has)})"
    )
    return _of_calls(connection, spans, [f"max({each})" for each in has]) if has else None


def _close_to(connection: Connection, reader: GroupReader, selection: Selection) -> str:
    return f"{sql.close_to(connection, selection)} AND ({sql.IS_NATIVE} OR {reader.is_foreign})"


def of_call(connection: Connection, reader: GroupReader, id: str) -> Traces | None:
    """Of the call with this id. The table's index of values finds it without reading the rest."""
    bound = connection.bind(id, "String")
    is_named = f"{bound} IN ({_CONVERSATION}, {sql.attribute(names.TURN_ID)})"
    spans = (
        f"has(mapValues(SpanAttributes), {bound}) "
        f"AND if({sql.IS_NATIVE}, {is_named}, {reader.is_foreign})"
    )
    found = _of_calls(connection, spans)
    if not found and Search(id[:32]).as_span_or_trace_id == id:  # a call with no name
        found = _of_calls(connection, f"(SpanId = {bound} OR ParentSpanId = {bound})")
    return found


def of_trace(connection: Connection, id: str) -> Traces | None:
    return _of_calls(connection, f"TraceId = {connection.bind(id, 'String')}")


def _of_calls(connection: Connection, spans: str, tests: Sequence[str] = ()) -> Traces | None:
    """The traces of these spans. With tests, those that pass, and the rest of their calls."""
    found = connection.temporary_table(
        {"trace": "String", "calls": "Array(String)", "first": "Int64", "last": "Int64"}
    )
    connection.run(
        f"INSERT INTO {found} SELECT TraceId, groupUniqArray({_CONVERSATION}), min({sql.START}), "
        f"max({sql.START}) FROM {sql.TABLE} WHERE {spans} GROUP BY TraceId "
        f"HAVING {' AND '.join(tests) or 1}"
    )
    ((count, first, last),) = connection.rows(f"SELECT count(), min(first), max(last) FROM {found}")
    if not count:
        return None
    when, ids = Selection((), first / 1e6, last / 1e6), f"SELECT trace FROM {found}"
    if tests:
        calls = f"SELECT arrayJoin(calls) AS call FROM {found} WHERE call != ''"
        ids += (
            f" UNION ALL SELECT DISTINCT TraceId FROM {sql.TABLE} "
            f"WHERE {sql.scanned(connection, when)} AND {_CONVERSATION} IN ({calls})"
        )
    traces = connection.temporary_table({"trace": "String"})
    connection.run(f"INSERT INTO {traces} {ids}")
    return Traces(traces, when)
