"""The export that `configure` sets up, from then until `shutdown`."""

import os
import threading
import time
import weakref
from collections import deque
from functools import cache
from pathlib import Path

from opentelemetry import metrics, trace
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor
from opentelemetry.sdk.trace.export import SpanExporter

from otelvoice._configure.environment import load_exporter, requested_exporters
from otelvoice._configure.exits import ExitHooks
from otelvoice._configure.export import (
    COLLECTOR_TIMEOUT_S,
    FILES_TIMEOUT_S,
    Export,
    in_a_thread,
    wait_for,
)
from otelvoice._configure.privacy import without_words
from otelvoice._configure.provider import FallbackProvider, ensure_provider
from otelvoice._support.faults import report_fault
from otelvoice._support.losses import warn_once
from otelvoice._support.process import on_fork
from otelvoice._support.settings import settings
from otelvoice._support.variables import drop_invalid_variables
from otelvoice._tracing.limits import warn_of_low_limits
from otelvoice._tracing.open_spans import (
    AFTER_ENDING,
    OPEN,
    end_open_spans,
    process_exit,
    steps_of_ending,
)
from otelvoice._tracing.totals import LATE_TOTALS
from otelvoice.exporters import ChromeTraceExporter, OTLPJsonLinesExporter, TurnRecordExporter

RUN_FOLDER_VARIABLE = "OTELVOICE_RUN_DIR"

_FILE_EXPORTERS = (OTLPJsonLinesExporter, TurnRecordExporter, ChromeTraceExporter)
_STUCK_AFTER_S = 1.0

_export: Export | None = None
_has_had_spans = False  # in this process
_writes_late_spans = False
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
    _stop_export()
    settings.transcripts = transcripts
    if settings.sdk_is_disabled:
        return
    try:
        _start_export(folder, service)
    except Exception as error:
        report_fault("this run", error)


def shutdown() -> None:
    """End what is still open and write everything out. The app's own provider keeps running."""
    if not _writes_late_spans:
        end_open_spans()
        _stop_export()


def _start_export(folder: str | os.PathLike[str] | None, service: str | None) -> None:
    global _export
    drop_invalid_variables()
    warn_of_low_limits()
    provider = ensure_provider(service, _export_from)
    # Under `otelvoice run`, its folder is written whatever the app asks for.
    given = (folder, os.environ.get(RUN_FOLDER_VARIABLE) or None)
    folders = {os.path.realpath(os.path.expanduser(f)) for f in given if f is not None}
    files: list[SpanExporter] = [
        kind(Path(each, kind.file_name)) for each in folders for kind in _FILE_EXPORTERS
    ]
    remote = {}
    for name in requested_exporters():
        is_ours = name.startswith("otelvoice_")
        exporter = None if is_ours and folders else load_exporter(name)
        if exporter and is_ours:
            files.append(exporter)
        elif exporter:
            remote[name] = exporter
    _export = Export(files, remote)
    _export_from(provider)
    settings.export_from = _export_from
    _exit_hooks().handle_signals()


def _stop_export() -> None:
    global _export
    if _export:
        _export.stop()
    _export = None  # only now, so that a signal in the meantime waits for the stop too


@cache
def _exit_hooks() -> ExitHooks:
    return ExitHooks(_finish, _hurry)


def _hurry() -> None:
    if _export:
        _export.hurry()


def _finish(is_abrupt: bool) -> None:
    global _writes_late_spans
    if _writes_late_spans and not OPEN:
        return
    if is_abrupt and not (_has_had_spans or OPEN):
        return
    process_exit.begin()
    _end_open_spans_around_locks() if is_abrupt else end_open_spans()
    # The app's providers flush themselves only at a normal exit.
    limit = time.monotonic() + COLLECTOR_TIMEOUT_S
    flushes = [in_a_thread(_flush_apps_spans)] if is_abrupt else []
    if _export:
        _export.stop(keep_lines=True)
        _writes_late_spans = True
    if is_abrupt and hasattr(meters := metrics.get_meter_provider(), "force_flush"):
        flushes.append(in_a_thread(meters.force_flush))
    limit = max(limit, time.monotonic() + 0.1)
    for done in flushes:
        wait_for(done, lambda: limit)
    process_exit.written()


def _end_open_spans_around_locks() -> None:
    """Code that a signal has interrupted may hold a span's lock. Such a span is passed over."""
    steps, moved_at = deque(steps_of_ending()), 0.0

    def take_steps() -> None:
        nonlocal moved_at
        process_exit.begin()
        while steps:
            moved_at = time.monotonic()
            steps.popleft()()

    limit = time.monotonic() + FILES_TIMEOUT_S
    while steps and (moved_at := time.monotonic()) < limit:
        wait_for(in_a_thread(take_steps), lambda: moved_at + _STUCK_AFTER_S)
    for wait in AFTER_ENDING:
        wait_for(in_a_thread(wait), lambda: limit)


def _flush_apps_spans() -> None:
    trace.get_tracer_provider().force_flush()  # type: ignore[attr-defined]


class _ToWorkers(SpanProcessor):
    """Queues a provider's spans. A processor cannot be removed, so it outlives `configure`."""

    def __init__(self, provider: trace.TracerProvider) -> None:
        self._provider = provider

    def on_end(self, span: ReadableSpan) -> None:
        global _has_had_spans
        _has_had_spans = True
        ids = span.context
        late = LATE_TOTALS.pop(ids.span_id, None)
        if (export := _export) and ids.trace_flags.sampled:
            if settings.frameworks_are_instrumented and not settings.may_record_text:
                span = without_words(span)
            queued = span, self._provider, late
            for worker in export.workers:
                worker.put(queued)
            if _writes_late_spans:
                export.write_late_spans()

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return _export is None or _export.flush()

    def shutdown(self) -> None:
        if self._provider is not trace.get_tracer_provider():
            return
        if threading.main_thread().is_alive():
            shutdown()
        else:  # the provider's own exit hook has come before ours
            _exit_hooks().at_exit()


def _export_from(provider: trace.TracerProvider) -> None:
    if add_processor := getattr(provider, "add_span_processor", None):
        if provider not in _joined:
            _joined.add(provider)
            add_processor(_ToWorkers(provider))
            if isinstance(provider, FallbackProvider):
                provider.take_totals_late()
    else:
        warn_once(
            type(provider),
            f"no spans are being exported: the app's tracer provider, a {type(provider).__name__}, "
            "does not accept span processors",
        )


@on_fork
def _restart_in_child() -> None:
    global _has_had_spans
    _has_had_spans = False
    if _export:
        _export.restart_in_child()
