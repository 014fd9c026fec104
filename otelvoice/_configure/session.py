"""The export that `configure` sets up, from then until `shutdown`."""

import os
import threading
import time
import weakref
from collections.abc import Callable
from functools import cache
from pathlib import Path

from opentelemetry import trace
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor
from opentelemetry.sdk.trace.export import SpanExporter

from otelvoice._configure.environment import load_exporter, requested_exporters
from otelvoice._configure.meters import flush_own_meters, has_own_meters, meter_provider
from otelvoice._configure.privacy import without_words
from otelvoice._configure.provider import ensure_provider
from otelvoice._configure.sigterm import handle_sigterm
from otelvoice._configure.worker import Worker
from otelvoice._support.losses import dropped, warn_once
from otelvoice._support.process import on_exit, on_fork
from otelvoice._support.settings import settings
from otelvoice._tracing.open_spans import end_open_spans
from otelvoice.exporters import ChromeTraceExporter, OTLPJsonLinesExporter, TurnRecordExporter
from otelvoice.exporters._metrics import MetricsExporter

RUN_FOLDER_VARIABLE = "OTELVOICE_RUN_DIR"

_FILE_EXPORTERS = (OTLPJsonLinesExporter, TurnRecordExporter, ChromeTraceExporter)
_FILES_TIMEOUT_S = 20.0
_COLLECTOR_TIMEOUT_S = 3.0

_workers: list[Worker] = []
_joined: weakref.WeakSet[trace.TracerProvider] = weakref.WeakSet()


def configure(
    folder: str | os.PathLike[str] | None = None,
    *,
    service: str | None = None,
    transcripts: bool | None = None,
) -> None:
    """Export spans to `folder`, and wherever the OTEL_* variables say. Replaces an earlier call.

    `service` names the app if it has no tracer provider of its own. `transcripts` says whether to
    record what was said; by default OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT decides.
    """
    global _workers
    _stop_export()
    settings.transcripts = transcripts
    if settings.sdk_is_disabled:
        return
    provider = ensure_provider(service, _export_from)
    # Under `otelvoice run`, its folder is written whatever the app asks for.
    given = (folder, os.environ.get(RUN_FOLDER_VARIABLE) or None)
    folders = {os.path.realpath(os.path.expanduser(f)) for f in given if f is not None}
    files: list[SpanExporter] = [
        kind(Path(each, kind.file_name)) for each in folders for kind in _FILE_EXPORTERS
    ]
    workers = []
    for name in requested_exporters():
        is_ours = name.startswith("otelvoice_")
        exporter = None if is_ours and folders else load_exporter(name)
        if exporter and is_ours:
            files.append(exporter)
        elif exporter:  # a thread each, so that a collector that is down holds up no file
            workers.append(Worker([exporter], f"spans not sent to {name}", remote=True))
    local = [*files, MetricsExporter(meter_provider)]
    workers.append(Worker(local, "spans", remote=False))
    _workers = workers
    _export_from(provider)
    settings.export_from = _export_from
    _shut_down_at_exit()
    handle_sigterm(_flush, _shutdown_from_signal)


def shutdown() -> None:
    """End what is still open and write everything out. The app's own provider keeps running."""
    end_open_spans()
    _stop_export()


def _flush(workers: list[Worker] | None = None) -> bool:
    """Flush the running workers, or flush and stop the given ones."""
    stop, began = workers is not None, time.monotonic()
    requests = [(w, w.request_flush(stop=stop)) for w in (_workers if workers is None else workers)]
    all_done = True
    for worker, done in requests:
        timeout = _COLLECTOR_TIMEOUT_S if worker.remote else _FILES_TIMEOUT_S
        if not done.wait(max(began + timeout - time.monotonic(), 0)):
            all_done = False
            if stop:
                worker.give_up()
    return all_done


def _stop_export() -> None:
    global _workers
    stopping, _workers = _workers, []
    _flush(stopping)
    if stopping and has_own_meters():
        _run_with_timeout(flush_own_meters)
    if stopping and (losses := dropped()):
        counts = ", ".join(f"{what}: {count:,}" for what, count in losses.items())
        warn_once(counts, f"some of the trace was dropped ({counts})")


def _shutdown_from_signal() -> None:
    # The interrupted code may hold a lock that these need: never wait for them without a limit.
    _run_with_timeout(end_open_spans)
    _run_with_timeout(_stop_export, _FILES_TIMEOUT_S + 1)
    if flush_app := getattr(trace.get_tracer_provider(), "force_flush", None):
        _run_with_timeout(flush_app)


def _run_with_timeout(step: Callable[[], object], timeout_s: float = _COLLECTOR_TIMEOUT_S) -> None:
    thread = threading.Thread(target=step, name="otelvoice-shutdown", daemon=True)
    try:
        thread.start()
    except RuntimeError:  # from Python 3.12, no thread can start during exit
        step()
    else:
        thread.join(timeout_s)


class _ToWorkers(SpanProcessor):
    """Queues a provider's spans. A processor cannot be removed, so it outlives `configure`."""

    def __init__(self, provider: trace.TracerProvider) -> None:
        self._provider = provider

    def on_end(self, span: ReadableSpan) -> None:
        if span.context.trace_flags.sampled:
            if settings.frameworks_are_instrumented and not settings.may_record_text:
                span = without_words(span)
            for worker in _workers:
                worker.put((span, self._provider))

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return _flush()

    def shutdown(self) -> None:
        if self._provider is trace.get_tracer_provider():
            shutdown()


def _export_from(provider: trace.TracerProvider) -> None:
    if add_processor := getattr(provider, "add_span_processor", None):
        if provider not in _joined:
            _joined.add(provider)
            add_processor(_ToWorkers(provider))
    else:
        warn_once(
            type(provider),
            f"no spans are being exported: the app's tracer provider, a {type(provider).__name__}, "
            "does not accept span processors",
        )


@cache
def _shut_down_at_exit() -> None:
    on_exit(shutdown, priority=0)


@on_fork
def _restart_workers() -> None:
    for worker in _workers:
        worker.start()
