"""Every source of turns. A file's content says which format it has, and the first match wins."""

from otelvoice.analysis._sources.events import livekit_metrics, pipecat
from otelvoice.analysis._sources.files import (
    console,
    flat_spans,
    jaeger,
    otlp_json,
    otlp_protobuf,
    recordings,
    zipkin,
)
from otelvoice.analysis._sources.platforms import elevenlabs, livekit, retell, vapi
from otelvoice.analysis._sources.rows import csv_file, excel, parquet
from otelvoice.analysis._sources.source import Format
from otelvoice.analysis._sources.tables import records

# Rows of no format here are read as a table of turns.
FORMATS: tuple[Format, ...] = (
    parquet.SOURCE,
    excel.SOURCE,
    otlp_protobuf.SOURCE,
    recordings.SOURCE,
    csv_file.SOURCE,
    records.SOURCE,
    otlp_json.SOURCE,
    console.SOURCE,
    jaeger.SOURCE,
    flat_spans.SOURCE,
    zipkin.SOURCE,
    vapi.SOURCE,
    retell.SOURCE,
    elevenlabs.SOURCE,
    livekit.HISTORIES,
    # A log may have several of these about the same turns, so the best comes first.
    livekit.MESSAGES,
    pipecat.BREAKDOWNS,
    livekit_metrics.SOURCE,
    pipecat.METRICS,
)

# By the scheme of the URL, up to any `+`. Each makes a `source.Database`, and loads when used.
DATABASES = {
    "clickhouse": "otelvoice.analysis._sources.clickhouse.database:connect",
}
