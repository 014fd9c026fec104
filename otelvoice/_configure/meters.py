"""The meter provider that a turn's metrics go to: the app's, or one that OTEL_* asks for."""

import math
import threading
from contextlib import suppress
from functools import cache
from typing import Any

from opentelemetry import metrics, trace

from otelvoice._configure.environment import load_exporter, requested_exporters


def meter_provider() -> metrics.MeterProvider | None:
    provider = metrics.get_meter_provider()
    is_real = hasattr(provider, "force_flush")  # the API's proxy and no-op providers lack it
    return provider if is_real else _own_provider()


def has_own_meters() -> bool:
    return bool(_own_provider.cache_info().currsize and _own_provider())


def flush_own_meters() -> None:
    with suppress(Exception):  # its exporter has logged why
        _own_provider().force_flush()


@cache
def _own_provider() -> Any:
    """A provider for the exporters that OTEL_* asks for. The global one is left to the app."""
    exporters = [load_exporter(name, "metrics") for name in requested_exporters("metrics")]
    if not any(exporters):
        return None
    from opentelemetry.sdk.metrics import MeterProvider  # slow to import, and often not needed
    from opentelemetry.sdk.metrics.export import MetricReader, PeriodicExportingMetricReader

    # During exit it needs no thread of its own, and from Python 3.12 could not start one.
    interval = None if threading.main_thread().is_alive() else math.inf
    readers = [
        each if isinstance(each, MetricReader) else PeriodicExportingMetricReader(each, interval)
        for each in exporters
        if each
    ]
    resource = getattr(trace.get_tracer_provider(), "resource", None)
    return MeterProvider(readers, resource, shutdown_on_exit=False)
