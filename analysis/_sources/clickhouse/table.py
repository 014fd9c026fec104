"""Fetches the spans of the traces that may hold the selected turns."""

from collections.abc import Iterator

from otelvoice._model import names
from otelvoice._model.record import LONGEST_SILENCE_MS
from otelvoice._model.span import Event, Span
from otelvoice._support.errors import UserError
from otelvoice.analysis._sources.clickhouse import sql
from otelvoice.analysis._sources.clickhouse.connection import Connection
from otelvoice.analysis._turns.labels import field_named, parse_conditions
from otelvoice.analysis._turns.selection import Selection

MOST_FETCHED = 5_000_000  # spans

FAILED = ("Error", "STATUS_CODE_ERROR")
_COLUMNS = (
    f"TraceId, SpanId, ParentSpanId, SpanName, {sql.START}, {sql.END}, SpanAttributes, StatusCode, "
    "arrayMap(t -> toUnixTimestamp64Nano(t), Events.Timestamp), Events.Name, Events.Attributes, "
    "ServiceName, StatusMessage"
)


class SpanTable:
    """The database narrows the traces down. Their records are then picked as any others are."""

    def __init__(self, connection: Connection, selection: Selection) -> None:
        self._connection, self._selection = connection, selection
        self.scanned = sql.scanned(connection, selection)
        # A framework's own spans do not count in a call that was also traced live.
        self.not_replaced = (
            f"TraceId NOT IN (SELECT TraceId FROM {sql.TABLE} WHERE {self.scanned} "
            f"AND SpanName IN {names.TURN_SPAN, names.CALL_SPAN} "
            f"AND {sql.attribute(names.REPLACES)} != '')"
        )

    def spans(self, *, is_mapped: bool) -> Iterator[Span]:
        ours = "1" if is_mapped else f"({sql.IS_NATIVE} OR {sql.IS_FRAMEWORKS})"
        return self.fetch(f"TraceId IN ({self.traces(ours)})", with_resource=is_mapped)

    def traces(self, among: str) -> str:
        return f"SELECT TraceId {self.by_trace(among)}"

    def by_trace(self, among: str) -> str:
        """The rest of a query, with a row for each trace that may hold a selected turn."""
        tests = " AND ".join(self.tests_of_a_trace())
        return f"FROM {sql.TABLE} WHERE {self.scanned} AND {among} GROUP BY TraceId HAVING {tests}"

    def tests_of_a_trace(self) -> list[str]:
        extent = f"min({sql.START})", f"max({sql.END})"
        tests = [sql.overlaps(self._connection, self._selection, *extent, LONGEST_SILENCE_MS)]
        for key, values in parse_conditions(self._selection.where).items():
            if field_named(key) != "status":  # only the whole turn says
                tests.append(f"max({self._may_have(key, values)})")
        return tests

    def _may_have(self, key: str, values: set[str]) -> str:
        """Whether a span could give its turn one of these values."""
        wanted = sql.texts(self._connection, values)
        native = f"ifNull(has({wanted}, {sql.label(self._connection, key)}), 0)"
        # A dialect may take a label from any attribute, and works these two out for itself.
        is_derived = field_named(key) in ("id", "framework")
        other = "1" if is_derived else f"hasAny({sql.EVERY_VALUE}, {wanted})"
        return f"if({sql.IS_NATIVE}, {native}, {other})"

    def fetch(
        self, condition: str, *, with_resource: bool = False, most: int = MOST_FETCHED
    ) -> Iterator[Span]:
        rows = f"FROM {sql.TABLE} WHERE {self.scanned} AND {condition}"
        ((count,),) = self._connection.rows(f"SELECT count() {rows}")
        if count > most:
            raise UserError(
                f"{self._connection.name}: that would fetch {count:,} spans, and the limit is "
                f"{most:,}: narrow it with --since, --until or --where"
            )
        return self.read(condition, with_resource=with_resource) if count else iter(())

    def read(self, condition: str, *, with_resource: bool = False) -> Iterator[Span]:
        """For a caller that knows that they are not too many."""
        resource = "ResourceAttributes" if with_resource else "map('', '')"
        rows = f"FROM {sql.TABLE} WHERE {self.scanned} AND {condition}"
        for row in self._connection.stream(f"SELECT {_COLUMNS}, {resource} {rows}"):
            trace, span, parent, name, start, end, attributes, status, *rest = row
            *events, service, message, about = rest
            yield Span(
                trace,
                span,
                parent or None,
                name,
                start,
                end,
                attributes,
                [Event(name, time, details) for time, name, details in zip(*events, strict=True)],
                about if with_resource else {names.SERVICE: service},
                status in FAILED,
                message,
            )
