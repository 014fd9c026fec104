"""OTLP's three signals. Only spans are kept, but an app with one endpoint sends all three."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from google.protobuf.message import Message
from opentelemetry.proto.collector.logs.v1 import logs_service_pb2 as logs
from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2 as metrics
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as trace


@dataclass(frozen=True)
class Signal:
    name: str  # as in `/v1/traces`
    service: str  # in gRPC
    request: type[Message]
    response: Callable[..., Message]
    rejected_field: str
    why_rejected: str
    count_items: Callable[[Any], int] | None = None  # for a signal that is not kept

    def reply(self, rejected: int) -> Message:
        """OTLP's "partial success" tells a sender what was dropped, and not to send it again."""
        partial = {self.rejected_field: rejected, "error_message": self.why_rejected}
        return self.response(partial_success=partial) if rejected else self.response()


def _data_points(request: metrics.ExportMetricsServiceRequest) -> int:
    return sum(
        len(getattr(metric, kind).data_points)
        for group in request.resource_metrics
        for scope in group.scope_metrics
        for metric in scope.metrics
        if (kind := metric.WhichOneof("data"))
    )


def _log_records(request: logs.ExportLogsServiceRequest) -> int:
    return sum(len(s.log_records) for group in request.resource_logs for s in group.scope_logs)


def _not_kept(name: str) -> str:
    return (
        f"otelvoice keeps only spans, so it drops {name}. Send them elsewhere with "
        f"OTEL_EXPORTER_OTLP_{name.upper()}_ENDPOINT, or set OTEL_{name.upper()}_EXPORTER=none"
    )


TRACES = Signal(
    "traces",
    "opentelemetry.proto.collector.trace.v1.TraceService",
    trace.ExportTraceServiceRequest,
    trace.ExportTraceServiceResponse,
    "rejected_spans",
    "a span needs a trace id of 16 bytes, a span id of 8, a start and an end",
)
SIGNALS = (
    TRACES,
    Signal(
        "metrics",
        "opentelemetry.proto.collector.metrics.v1.MetricsService",
        metrics.ExportMetricsServiceRequest,
        metrics.ExportMetricsServiceResponse,
        "rejected_data_points",
        _not_kept("metrics"),
        _data_points,
    ),
    Signal(
        "logs",
        "opentelemetry.proto.collector.logs.v1.LogsService",
        logs.ExportLogsServiceRequest,
        logs.ExportLogsServiceResponse,
        "rejected_log_records",
        _not_kept("logs"),
        _log_records,
    ),
)
