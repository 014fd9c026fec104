"""A temporary table with a row of figures for each selected turn.

A turn's own span carries its totals as of its end. They can be used if all its other spans are
there, and had ended by then. Any other turn gets a row with no totals, which says that its spans
must be fetched. The record that is built from them is then added.
"""

from collections.abc import Iterable, Sequence

from otelvoice._model import names
from otelvoice._model.record import LONGEST_SILENCE_MS, METRICS, TOTALS, Record
from otelvoice._model.settings import SETTING_PREFIX
from otelvoice.analysis._sources.clickhouse import sql
from otelvoice.analysis._sources.clickhouse.connection import Connection
from otelvoice.analysis._sources.clickhouse.sql import END, IS_TURN, START, attribute
from otelvoice.analysis._turns.labels import field_named, label, parse_conditions, spelled
from otelvoice.analysis._turns.search import SEPARATORS, searchable
from otelvoice.analysis._turns.selection import Selection

_COLUMNS = {
    "trace": "String",
    "turn": "String",  # the id of its own span
    "spans": "UInt64",
    "has_totals": "UInt8",
    "fetched": "UInt32",  # from 1, the place of a record among those that were added
    "wanted": "UInt8",
    "time": "Float64",  # in Unix ms, as is `until`. With no totals, they are those of its spans
    "until": "Float64",
    "status": "LowCardinality(String)",
    "failed": "UInt8",
    "call": "String",
    "call_id": "String",
    "labels": "Map(String, String)",
    "grouped": "Array(Nullable(String))",  # the values of `by`
    "words": "String",
    "ids": "Array(String)",  # to be searched, as `words` is
    "inferred": "Array(String)",
    "cut_off": "Nullable(UInt8)",
    **dict.fromkeys(METRICS, "Nullable(Float64)"),
}
_MOST_CHILDREN = 63  # one bit each
_INDEX = f"toUInt64OrZero({attribute(names.INDEX)})"
_MARKED = f"Events.Timestamp[indexOf(Events.Name, '{names.MARK_PREFIX}speech_end')]"
_LAST_MARK = (
    "arrayMax(arrayMap((name, at) -> "
    f"startsWith(name, '{names.MARK_PREFIX}') * toUnixTimestamp64Nano(at), "
    "Events.Name, Events.Timestamp))"
)
_IS_KNOWN_FORMAT = f"{attribute(names.FORMAT)} = '{names.SPAN_FORMAT}'"

# The same as `Record.time`: speech end or else the turn's start.
_INSTANT = "multiIf(silent != 0, silent, marked != 0, marked, started)"
_TIME = f"(intDiv({_INSTANT} + 500, 1000) * 1000)"
_HAS_TOTALS = (
    f"stated NOT IN ('', 'incomplete') AND last <= ended AND children <= {_MOST_CHILDREN} "
    "AND seen = bitShiftLeft(toUInt64(1), children) - 1"
)
_CALL_ID = "multiIf(conversation != '', conversation, own_id != '', own_id, TurnId)"


class StagedTurns:
    def __init__(
        self,
        connection: Connection,
        selection: Selection,
        by: Sequence[str] = (),
        *,
        with_labels: bool = False,
        with_words: bool = False,
    ) -> None:
        self.connection, self.selection, self._by = connection, selection, by
        self._with_labels, self._with_words = with_labels, with_words
        self.name = connection.temporary_table(_COLUMNS)

    def add_own_turns(self, traces: str | None = None, *, use_totals: bool = True) -> None:
        """With `traces`, a table of their ids, it gets all their turns, `wanted` or not."""
        connection, selection = self.connection, self.selection
        in_time = sql.overlaps(connection, selection, _TIME, _TIME, 0)
        near = sql.overlaps(connection, selection, "first", "last", LONGEST_SILENCE_MS)
        # The words of an error are not on the turn's own span.
        has_totals = _HAS_TOTALS + " AND NOT has_error" * self._with_words if use_totals else "0"
        marked_ms = f"intDiv(greatest(last_mark - {_INSTANT}, 0) + 500, 1000) / 1000"
        last_time = f"greatest({_in_ms('ended')}, turn_ms + {marked_ms})"
        values = {
            "trace": "TraceId",
            "turn": "TurnId",
            "spans": "span_count",
            "has_totals": f"{has_totals} AS is_whole",
            "wanted": f"if(is_whole, matches AND {in_time}, may_match AND {near}) AS is_wanted",
            "time": _in_ms(f"if(is_whole, {_INSTANT}, first)") + " AS turn_ms",
            "until": f"if(is_whole, {last_time}, {_in_ms('last')})",
            "status": "stated",
            "failed": "has_error",
            "call": "conversation",
            "call_id": _CALL_ID,
            "grouped": "by_values",
            "inferred": "estimates",
            "cut_off": "cut_in",
            **({"labels": "own_labels"} if self._with_labels else {}),
            **({"words": self._words(), "ids": "[TraceId, TurnId]"} if self._with_words else {}),
            **{metric: f"round(total_{metric}, 3)" for metric in METRICS},
        }
        spans = (
            f"{sql.scanned(connection, selection)} AND TraceId IN {traces}"
            if traces
            else sql.close_to(connection, selection)
        )
        connection.run(
            f"INSERT INTO {self.name} ({', '.join(values)}) SELECT {', '.join(values.values())} "
            f"FROM ({self._all_spans(spans)}) AS every LEFT ANY JOIN ({self._own_span(spans)}) "
            f"AS own USING (TraceId, TurnId) WHERE {'1' if traces else 'is_wanted'} "
            "SETTINGS join_use_nulls = 0"  # a turn may lack its own span
        )

    def add_traces(self, by_trace: str) -> None:
        """Another program's turns are read from a whole trace, so each trace gets a row."""
        self.connection.run(
            f"INSERT INTO {self.name} (trace, spans, time, until) SELECT TraceId, count(), "
            f"{_in_ms(f'min({START})')}, {_in_ms(f'max({END})')} {by_trace}"
        )

    def add_records(self, records: Iterable[Record], wanted: Sequence[bool] | None = None) -> None:
        rows = [
            [
                *("", "", 0, 1, place + 1, wanted is None or wanted[place]),
                *(record.time or 0.0, record.last_time or 0.0),
                *(record.status, record.what_failed is not None),
                *(record.conversation_id or "", record.call_id),
                {k: spelled(v) for k, v in record.attributes.items()} if self._with_labels else {},
                [label(record, key) for key in self._by],
                searchable(record) if self._with_words else "",
                [record.trace_id or "", record.span_id or ""] if self._with_words else [],
                *(record.inferred, record.cut_off, *record.metrics()),
            ]
            for place, record in enumerate(records)
        ]
        if rows:
            self.connection.insert(self.name, _COLUMNS, rows)

    def _all_spans(self, spans: str) -> str:
        """One row for all the spans of a turn. A repeated span changes only their count."""
        bit = f"bitShiftLeft(toUInt64(1), least({_INDEX}, {_MOST_CHILDREN}))"
        silence = f"if({attribute(names.SILENCE_MS)} != '', {START}, 0)"
        may_match = (
            f"max(hasAny({sql.EVERY_VALUE}, {sql.texts(self.connection, values)}))"
            for key, values in parse_conditions(self.selection.where).items()
            if field_named(key) != "status"  # only the whole turn says
        )
        columns = {
            "TurnId": sql.TURN,
            "span_count": "count()",
            "seen": f"groupBitOrIf({bit}, NOT {IS_TURN})",
            "silent": f"argMaxIf({silence}, {_INDEX}, {attribute(names.ENDPOINT_DECISION)} != '')",
            "first": f"min({START})",
            "last": f"max({END})",
            "has_error": f"max({attribute(names.OUTCOME)} = 'error')",
            "may_match": " AND ".join(may_match) or "1",
        }
        return f"{_select(columns)} WHERE {spans} AND {sql.IS_NATIVE} GROUP BY TraceId, TurnId"

    def _own_span(self, spans: str) -> str:
        """Apart from the other spans, since each figure takes a search of the attributes."""
        connection = self.connection
        matches = (
            f"ifNull(has({sql.texts(connection, values)}, {sql.label(connection, key)}), 0)"
            for key, values in parse_conditions(self.selection.where).items()
        )
        by_values = ", ".join(sql.label(connection, key) for key in self._by)
        cut_off = f"lower({attribute(names.CUT_OFF)})"
        columns = {
            "TurnId": "SpanId",
            "started": START,
            "ended": END,
            "marked": f"toUnixTimestamp64Nano({_MARKED})",
            "last_mark": _LAST_MARK,
            "children": f"toUInt64OrZero({attribute(names.TURN_CHILDREN)})",
            "stated": f"if({_IS_KNOWN_FORMAT}, {attribute(names.STATUS)}, '')",
            "conversation": attribute(names.CONVERSATION),
            "own_id": attribute(names.TURN_ID),
            "matches": " AND ".join(matches) or "1",
            "by_values": f"CAST([{by_values}], 'Array(Nullable(String))')",
            "estimates": f"JSONExtract({attribute(names.INFERRED)}, 'Array(String)')",
            "cut_in": f"nullIf(indexOf(['false', 'true'], {cut_off}), 0) - 1",
            **{f"total_{name}": f"toFloat64OrNull({attribute(TOTALS[name])})" for name in METRICS},
        }
        if self._with_labels:
            columns["own_labels"] = sql.LABELS
        if self._with_words:
            columns["said"] = f"[{attribute(names.TRANSCRIPT)}, {attribute(names.REPLY)}]"
        whole_map = "SETTINGS optimize_functions_to_subcolumns = 0"  # read once, not for each key
        return f"{_select(columns)} WHERE {spans} AND {IS_TURN} {whole_map}"

    def _words(self) -> str:
        """The same as `searchable`."""
        ids = f"[{_CALL_ID}, if(own_id = {_CALL_ID} OR own_id = TurnId, '', own_id)]"
        labels = (
            f"mapValues(mapFilter((k, v) -> NOT startsWith(k, '{SETTING_PREFIX}'), own_labels))"
        )
        separators = self.connection.bind(SEPARATORS, "String")
        plain = f"trimBoth(replaceRegexpAll({sql.folded('field')}, {separators}, ' '))"
        fields = f"arrayMap(field -> {plain}, arrayConcat({ids}, {labels}, said))"
        return f"concat(' ', arrayStringConcat({fields}, ' \\n '), ' ')"


def _select(columns: dict[str, str]) -> str:
    listed = ", ".join(f"{value} AS {name}" for name, value in columns.items())
    return f"SELECT TraceId, {listed} FROM {sql.TABLE}"


def _in_ms(nanoseconds: str) -> str:
    """As `to_ms` rounds a Unix time: first to a float, and then to the microsecond."""
    whole = f"intDiv({nanoseconds}, 1000000)"
    rest = f"{whole} + {nanoseconds} % 1000000 / 1e6 - {whole}"
    return f"({whole} * 1000 + round(({rest}) * 1000)) / 1000"
