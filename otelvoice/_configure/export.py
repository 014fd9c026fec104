"""The workers of one call to `configure`, and how long a flush or a stop waits for each."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from opentelemetry.sdk.trace.export import SpanExporter

from otelvoice._configure.environment import requested_exporters
from otelvoice._configure.meters import flush_own_meters, has_own_meters, meter_provider
from otelvoice._configure.worker import Worker
from otelvoice._support.losses import count_dropped, dropped, warn_once
from otelvoice.exporters._metrics import MetricsExporter

FILES_TIMEOUT_S = 20.0
COLLECTOR_TIMEOUT_S = 3.0  # since it last took a batch
_LEAST_FOR_METRICS_S = 0.5  # they can only be sent once the files are done
_LONGEST_STALL_S = 0.02  # one frame of audio


class Export:
    def __init__(self, files: Sequence[SpanExporter], remote: dict[str, SpanExporter]) -> None:
        self._local = Worker([*files, MetricsExporter(meter_provider)], "spans", remote=False)
        # A thread each, so that a collector that is down holds up no file.
        self._remote = [
            Worker([exporter], f"spans not sent to {name}", remote=True)
            for name, exporter in remote.items()
        ]
        self.workers = [self._local, *self._remote]
        # Started now, because from Python 3.12 no thread can start during exit.
        self._meters = Worker([], "", remote=True) if requested_exporters("metrics") else None
        self._files_are_stuck = False

    def restart_in_child(self) -> None:
        for worker in filter(None, (*self.workers, self._meters)):
            worker.start()

    def flush(self) -> bool:
        began, requests = time.monotonic(), [(worker, worker.flush()) for worker in self.workers]
        return all([_wait_for_worker(*request, began) for request in requests])  # noqa: C419

    def hurry(self) -> None:
        """Start a flush. The files get a moment, in case the app's signal handler kills it."""
        began, (files, *_) = time.monotonic(), [worker.flush() for worker in self.workers]
        wait_for(files, lambda: began + _LONGEST_STALL_S)

    def write_late_spans(self) -> None:
        """After the stop at exit, nothing else will wait for the files."""
        if not self._files_are_stuck:
            done = self._local.flush()
            self._files_are_stuck = not _wait_for_worker(self._local, done, time.monotonic())

    def stop(self, *, keep_lines: bool = False) -> None:
        """A signal may interrupt this and call it again. With `keep_lines`, see `Worker.stop`."""
        began, meters = time.monotonic(), self._meters
        stops = [(worker, worker.stop()) for worker in self._remote]
        self._files_are_stuck = not _wait_or_give_up(
            self._local, self._local.stop(keep_lines=keep_lines), began
        )
        metrics_due = max(began + COLLECTOR_TIMEOUT_S, time.monotonic() + _LEAST_FOR_METRICS_S)
        sent = meters.stop(then=flush_own_meters if has_own_meters() else None) if meters else None
        for worker, done in stops:
            _wait_or_give_up(worker, done, began)
        if sent and not wait_for(sent, lambda: metrics_due):
            count_dropped("exports of metrics that did not finish")
        if losses := dropped():
            counts = ", ".join(f"{what}: {count:,}" for what, count in losses.items())
            warn_once(counts, f"some of the trace was dropped ({counts})")


def wait_for(done: threading.Event, deadline: Callable[[], float]) -> bool:
    """Not `Event.wait`, whose lock may be held by the code that a signal has interrupted."""
    while not done.is_set() and time.monotonic() < deadline():
        time.sleep(0.001)
    return done.is_set()


def in_a_thread(step: Callable[[], object]) -> threading.Event:
    """For a step that may never return, because it needs a lock or a collector."""
    done = threading.Event()

    def run() -> None:
        with suppress(Exception):
            step()
        done.set()

    try:
        threading.Thread(target=run, name="otelvoice-exit", daemon=True).start()
    except RuntimeError:  # from Python 3.12, no thread can start during exit
        run()
    return done


def _wait_for_worker(worker: Worker, done: threading.Event, began: float) -> bool:
    return wait_for(done, partial(_deadline, worker, began))


def _deadline(worker: Worker, began: float) -> float:
    if not worker.remote:
        return began + FILES_TIMEOUT_S
    return min(max(began, worker.delivered_at) + COLLECTOR_TIMEOUT_S, began + FILES_TIMEOUT_S)


def _wait_or_give_up(worker: Worker, done: threading.Event, began: float) -> bool:
    if not (is_done := _wait_for_worker(worker, done, began)):
        worker.give_up()
    return is_done
