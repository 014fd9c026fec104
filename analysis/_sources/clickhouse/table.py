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

_FAILED = ("Error", "STATUS_CODE_ERROR")
_COLUMNS = (
    f"TraceId, SpanId, ParentSpanId, SpanName, {sql.START}, {sql.END}, SpanAttributes, StatusCode, "
    "arrayMap(t -> toUnixTimestamp64Nano(t), Events.Timestamp), Events.Name, Events.Attributes, "
    "ServiceName, StatusMessage"
)
_EVERY_VALUE = (
    "arrayConcat(mapValues(SpanAttributes), mapValues(ResourceAttributes), "
    "[TraceId, SpanId, ParentSpanId, ServiceName])"
)


class SpanTable:
    """The database narrows the traces down. Their records are then picked as any others are."""

    def __init__(self, connection: Connection, selection: Selection) -> None:
        self._connection, self._selection = connection, selection
        self.scanned = sql.scanned(connection, selection)

    def spans(self, *, is_mapped: bool) -> Iterator[Span]:
        ours = "1" if is_mapped else f"({sql.IS_NATIVE} OR {sql.IS_FRAMEWORKS})"
        return self.fetch(f"TraceId IN ({self.traces(ours)})", with_resource=is_mapped)

    def traces(self, among: str) -> str:
        extent = f"min({sql.START})", f"max({sql.END})"
        tests = [sql.overlaps(self._connection, self._selection, *extent, LONGEST_SILENCE_MS)]
        for key, values in parse_conditions(self._selection.where).items():
            if field_named(key) != "status":  # only the whole turn says
                tests.append(f"max({self.may_have(key, values)})")
        return (
            f"SELECT TraceId FROM {sql.TABLE} WHERE {self.scanned} AND {among} "
            f"GROUP BY TraceId HAVING {' AND '.join(tests)}"
        )

    def may_have(self, key: str, values: set[str]) -> str:
        """Whether a span could give its turn one of these values."""
        wanted = sql.texts(self._connection, values)
        native = f"ifNull(has({wanted}, {sql.label(self._connection, key)}), 0)"
        # A dialect may take a label from any attribute, and works these two out for itself.
        other = (
            "1" if field_named(key) in ("id", "framework") else f"hasAny({_EVERY_VALUE}, {wanted})"
        )
        return f"if({sql.IS_NATIVE}, {native}, {other})"

    def fetch(self, condition: str, *, with_resource: bool = False) -> Iterator[Span]:
        rows = f"FROM {sql.TABLE} WHERE {self.scanned} AND {condition}"
        ((count,),) = self._connection.rows(f"SELECT count() {rows}")
        if count > MOST_FETCHED:
            raise UserError(
                f"{self._connection.name}: that would fetch {count:,} spans, and the limit is "
                f"{MOST_FETCHED:,}: narrow it with --since, --until or --where"
            )
        resource = "ResourceAttributes" if with_resource else "map('', '')"
        for row in (
            self._connection.stream(f"SELECT {_COLUMNS}, {resource} {rows}") if count else ()
        ):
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
                status in _FAILED,
                message,
            )
