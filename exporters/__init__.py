"""`SpanExporter`s that write files, for any `TracerProvider`.

Each takes the path of its file. Named in `OTEL_TRACES_EXPORTER`, it writes to `$OTELVOICE_DIR`.
"""

from otelvoice._support.variables import drop_invalid_variables

drop_invalid_variables()  # OpenTelemetry reads some of them as it is imported

from otelvoice.exporters._chrome import ChromeTraceExporter
from otelvoice.exporters._otlp_json import OTLPJsonLinesExporter
from otelvoice.exporters._records import TurnRecordExporter

__all__ = ["ChromeTraceExporter", "OTLPJsonLinesExporter", "TurnRecordExporter"]
