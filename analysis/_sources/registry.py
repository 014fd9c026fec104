"""Every source of turns. A file's content says which format it has, and the first match wins."""

from otelvoice.analysis._sources.files import (
    console,
    jaeger,
    otlp_json,
    otlp_protobuf,
    recordings,
    zipkin,
)
from otelvoice.analysis._sources.source import FileFormat, JsonFormat
from otelvoice.analysis._sources.tables import csv_records, records

FORMATS: tuple[FileFormat | JsonFormat, ...] = (
    otlp_json.SOURCE,
    otlp_protobuf.SOURCE,
    console.SOURCE,
    jaeger.SOURCE,
    zipkin.SOURCE,
    records.SOURCE,
    csv_records.SOURCE,
    recordings.SOURCE,
)

# By the scheme of the URL, up to any `+`. Each is a `source.Database`, imported only when used.
DATABASES = {
    "clickhouse": "otelvoice.analysis._sources.clickhouse.database:ClickHouse",
}
