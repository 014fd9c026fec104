"""The indexer's process, which is separate so that a slow page does not hold it up."""

import ctypes
import gc
import logging
import signal
import sqlite3
import time
from dataclasses import dataclass
from multiprocessing.connection import Connection

from otelvoice._server.settings import Settings
from otelvoice._server.store.folder import Folder
from otelvoice._server.store.indexer import Indexer
from otelvoice._server.store.metrics import Metrics

_IDLE_S, _AFTER_A_FAULT_S, _RETENTION_EVERY_S = 0.05, 1.0, 1.0


@dataclass(frozen=True)
class Positions:
    """How far each log is written and indexed. Both processes share this memory."""

    written: "ctypes.Array[ctypes.c_longlong]"
    indexed: "ctypes.Array[ctypes.c_longlong]"
    worked_at: ctypes.c_double  # `time.monotonic()` at the end of the last round that succeeded


def index_until_closed(
    settings: Settings, positions: Positions, live_from: list[int], server: Connection
) -> None:
    """Runs until the server closes the pipe. Any message on it asks for the metrics."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.set_threshold(100_000, 50, 100)  # spans come by the thousand, and form no cycles
    folder, metrics = Folder(settings.data), Metrics(settings.budget)
    with folder.lock("indexer"):  # a killed server's indexer may be finishing its last round
        indexer = Indexer(folder, settings.dialect(), metrics, live_from)
        pause = tidied_at = 0.0
        firsts, last_fault = [0] * len(folder.logs), ""
        while True:
            try:
                while server.poll(pause):
                    server.recv_bytes()
                    server.send_bytes(metrics.text())
                    pause = 0
            except (EOFError, OSError):
                return
            try:
                if time.monotonic() - tidied_at > _RETENTION_EVERY_S:
                    tidied_at = time.monotonic()
                    remove_old_files(folder, settings)
                    if (now_first := [log.starts()[0] for log in folder.logs]) != firsts:
                        indexer.forget_what_was_removed()
                        firsts = now_first
                pause = 0 if indexer.step(list(positions.written)) else _IDLE_S
                positions.indexed[:] = [*indexer.positions]
                positions.worked_at.value = time.monotonic()
            except (sqlite3.Error, OSError) as error:
                if str(error) != last_fault:
                    logging.warning(
                        "otelvoice: cannot write the index, and will try again: %s", error
                    )
                last_fault, pause = str(error), _AFTER_A_FAULT_S
                indexer.recover()


def remove_old_files(folder: Folder, settings: Settings) -> None:
    if settings.retention_s is None and settings.max_bytes is None:
        return
    paths = [[log.path(start) for start in log.starts()] for log in folder.logs]
    size = sum(path.stat().st_size for files in paths for path in files)
    closed = sorted((path.stat().st_mtime, path) for files in paths for path in files[:-1])
    for written_at, path in closed:
        is_old = time.time() - written_at > (settings.retention_s or float("inf"))
        if is_old or size > (settings.max_bytes or float("inf")):
            size -= path.stat().st_size
            path.unlink()
    for path in folder.recordings.glob("*") if settings.retention_s else ():
        if time.time() - path.stat().st_mtime > (settings.retention_s or 0):
            path.unlink()
