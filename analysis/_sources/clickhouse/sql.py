"""SQL expressions on a span's row. Users' values are always bound, never put in the text."""

import math
import unicodedata
from collections.abc import Iterable

from otelvoice._frameworks import FRAMEWORKS
from otelvoice._model import names
from otelvoice.analysis._sources.clickhouse.connection import Connection
from otelvoice.analysis._turns.labels import FIELDS, field_named
from otelvoice.analysis._turns.selection import Selection

LONGEST_TRACE_MS = 4 * 3_600_000  # spans are looked for this far outside a time window
_LONGEST_TURN_MS = 600_000  # a longer one seems to lack spans, and is then fetched whole

TABLE = "{table:Identifier}"
START = "toUnixTimestamp64Nano(Timestamp)"
END = f"({START} + reinterpretAsInt64(toUInt64(Duration)))"


def attribute(name: str) -> str:
    return f"SpanAttributes['{name}']"


IS_TURN = f"(SpanName = '{names.TURN_SPAN}' AND {attribute(names.FORMAT)} != '')"
IS_NATIVE = f"({IS_TURN} OR {attribute(names.INDEX)} != '')"
TURN = f"if({IS_TURN}, SpanId, ParentSpanId)"
FRAMEWORK_SPANS = tuple(name for framework in FRAMEWORKS for name in framework.span_names)
IS_FRAMEWORKS = f"(SpanName IN {FRAMEWORK_SPANS} AND NOT {IS_NATIVE})"

_COLUMNS = {"trace_id": "TraceId", "span_id": TURN, names.SERVICE: "ServiceName"}
_FIELDS = {
    field: "coalesce({})".format(
        ", ".join(f"nullIf({_COLUMNS.get(place) or attribute(place)}, '')" for place in places)
    )
    for field, places in FIELDS.items()
}

# What `Record.attributes` has, from a turn's own span.
LABELS = (
    "mapUpdate(mapFilter((k, v) -> v != '', map('service', toString(ServiceName))), "
    f"CAST(mapFilter((k, v) -> NOT startsWith(k, '{names.PREFIX}') "
    f"AND k != '{names.CONVERSATION}', SpanAttributes), 'Map(String, String)'))"
)
EVERY_VALUE = (
    "arrayConcat(mapValues(SpanAttributes), mapValues(ResourceAttributes), "
    "[TraceId, SpanId, ParentSpanId, ServiceName])"
)


def label(connection: Connection, key: str) -> str:
    """What `_turns.labels.label` gives, from a span of otelvoice's own."""
    exact, loose = connection.bind(key, "String"), connection.bind(field_named(key), "String")
    keys = (
        f"arrayFilter(k -> NOT startsWith(k, '{names.PREFIX}') AND k != '{names.CONVERSATION}', "
        "mapKeys(SpanAttributes))"
    )
    alike = f"arrayFirst(k -> lowerUTF8(k) = {loose}, {keys})"
    return (
        f"multiIf(has({keys}, {exact}), SpanAttributes[{exact}], {alike} != '', "
        f"SpanAttributes[{alike}], {_FIELDS.get(field_named(key), 'NULL')})"
    )


def of_turns(ids: str) -> str:
    """The spans of our own turns, given a query for the `trace` and the `turn` of each."""
    # The first test can use the table's index, and spares reading the other spans' attributes.
    return (
        f"TraceId IN (SELECT trace FROM ({ids})) AND (TraceId, {TURN}) IN ({ids}) AND {IS_NATIVE}"
    )


def normalised(text: str, form: str) -> str:
    """Nearly all text is ASCII, which is far quicker to test for than to normalise."""
    is_ascii = f"length({text}) = lengthUTF8({text})"
    return f"if({is_ascii}, {text}, normalizeUTF8{form}(toValidUTF8({text})))"


def folded(text: str) -> str:
    return f"lowerUTF8({normalised(text, 'NFKC')})"


def texts(connection: Connection, values: Iterable[str]) -> str:
    forms = {unicodedata.normalize(form, value) for value in values for form in ("NFC", "NFD")}
    return connection.bind(sorted(forms), "Array(String)")


def overlaps(
    connection: Connection, selection: Selection, start: str, end: str, margin_ms: float
) -> str:
    """Whether a stretch, in Unix nanoseconds, comes within the margin of the selection's time."""
    bounds = (
        (f"{end} >=", selection.since_ms - margin_ms),
        (f"{start} <", selection.until_ms + margin_ms),
    )
    known = (f"{side} {_nanoseconds(connection, ms)}" for side, ms in bounds if math.isfinite(ms))
    return " AND ".join(known) or "1"


def scanned(
    connection: Connection, selection: Selection, margin_ms: float = LONGEST_TRACE_MS
) -> str:
    """In terms of the bare column, by which the table is partitioned and sorted."""
    bounds = (">=", selection.since_ms - margin_ms), ("<", selection.until_ms + margin_ms)
    known = (
        f"Timestamp {side} fromUnixTimestamp64Nano({_nanoseconds(connection, ms)})"
        for side, ms in bounds
        if math.isfinite(ms)
    )
    return " AND ".join(known) or "1"


def close_to(connection: Connection, selection: Selection) -> str:
    """The spans that show which turns are in this time. It spares reading hours of attributes."""
    near = overlaps(connection, selection, START, END, _LONGEST_TURN_MS)
    later = overlaps(connection, Selection((), selection.since_ms), START, END, _LONGEST_TURN_MS)
    is_news = f"SpanName = '{names.UPDATE_SPAN}' AND {later}"
    return f"{scanned(connection, selection)} AND ({near} OR {is_news})"


def _nanoseconds(connection: Connection, unix_ms: float) -> str:
    return connection.bind(min(max(round(unix_ms * 1000) * 1000, 0), 2**63 - 1), "Int64")
