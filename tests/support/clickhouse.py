"""An embedded ClickHouse, with spans stored as the Collector's exporter stores them."""

import gc
import json

import clickhouse_connect

_MAP = "Map(LowCardinality(String), String)"
_TEXT, _FEW = "String", "LowCardinality(String)"
_COLUMNS = {
    "Timestamp": "DateTime64(9) CODEC(Delta, ZSTD(1))",
    **dict.fromkeys(("TraceId", "SpanId", "ParentSpanId", "TraceState"), _TEXT),
    **dict.fromkeys(("SpanName", "SpanKind", "ServiceName"), _FEW),
    "ResourceAttributes": _MAP,
    **dict.fromkeys(("ScopeName", "ScopeVersion"), _TEXT),
    "SpanAttributes": _MAP,
    "Duration": "UInt64",
    "StatusCode": _FEW,
    "StatusMessage": _TEXT,
    "Events": f"Nested(Timestamp DateTime64(9), Name {_FEW}, Attributes {_MAP})",
    "Links": f"Nested(TraceId String, SpanId String, TraceState String, Attributes {_MAP})",
}
_INDEXES = {
    "idx_trace_id": "TraceId TYPE bloom_filter(0.001)",
    **{
        f"idx_{short}_attr_{part.lower()}": f"map{part}s({whole}Attributes) TYPE bloom_filter(0.01)"
        for short, whole in (("res", "Resource"), ("span", "Span"))
        for part in ("Key", "Value")
    },
    "idx_duration": "Duration TYPE minmax",
}


def make_table(folder):
    """Returns the client, and the URL by which otelvoice finds the table."""
    gc.collect()  # a process has one engine, and a session left by another test would hold it
    client = clickhouse_connect.get_client(interface="chdb", path=str(folder))
    parts = [f"{n} {k}{' CODEC(ZSTD(1))' * ('CODEC' not in k)}" for n, k in _COLUMNS.items()]
    parts += [f"INDEX {name} {kind} GRANULARITY 1" for name, kind in _INDEXES.items()]
    client.command("CREATE DATABASE otel")
    client.command(
        f"CREATE TABLE otel.otel_traces ({', '.join(parts)}) ENGINE = MergeTree "
        "PARTITION BY toDate(Timestamp) ORDER BY (ServiceName, SpanName, toDateTime(Timestamp))"
    )
    return client, f"clickhouse+chdb://{folder}?database=otel"


def insert(client, spans, table="otel.otel_traces"):
    rows = [
        {
            "Timestamp": span.start,
            "TraceId": span.trace_id,
            "SpanId": span.span_id,
            "ParentSpanId": span.parent_id or "",
            "SpanName": span.name,
            "ServiceName": span.resource.get("service.name", ""),
            "ResourceAttributes": _as_strings(span.resource),
            "SpanAttributes": _as_strings(span.attributes),
            "Duration": span.end - span.start,
            "StatusCode": "Error" if span.failed else "Unset",
            "StatusMessage": span.status_message,
            "Events.Timestamp": [event.time for event in span.events],
            "Events.Name": [event.name for event in span.events],
            "Events.Attributes": [_as_strings(event.attributes) for event in span.events],
        }
        for span in spans
    ]
    client.insert(table, [list(row.values()) for row in rows], list(rows[0]))


def _as_strings(attributes):
    def spell(value):
        whole = int(value) if isinstance(value, float) and value.is_integer() else value
        return value if isinstance(value, str) else json.dumps(whole, separators=(",", ":"))

    return {key: spell(value) for key, value in attributes.items()}
