"""Reads large files on several cores. Each process reads them all, and keeps some traces."""

import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from otelvoice._support.errors import UserError
from otelvoice.analysis._sources.folders import bytes_in
from otelvoice.analysis._sources.input_file import Shard

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

_WORTH_IT_BYTES = 16 * 2**20
_MOST_PROCESSES = 4  # each one decodes every line, so more would gain little

T = TypeVar("T")


def processes_for(paths: Sequence[Path]) -> int:
    # A pipe can be read only once, and forking is safe only on Linux.
    on_disk = all(str(p) != "-" and (os.path.isfile(p) or os.path.isdir(p)) for p in paths)
    if sys.platform != "linux" or not on_disk or bytes_in(paths) < _WORTH_IT_BYTES:
        return 1
    return min(len(os.sched_getaffinity(0)), _MOST_PROCESSES)


@contextmanager
def other_shards(count: int, read: Callable[[Shard], T]) -> Iterator[Iterator[T]]:
    """Starts a process for each shard but the first, and yields what each reads."""
    if count == 1:
        yield iter(())
        return
    import multiprocessing

    context, pipes, processes = multiprocessing.get_context("fork"), [], []
    try:
        for index in range(1, count):
            ours, theirs = context.Pipe(duplex=False)
            pipes.append(ours)
            arguments = read, Shard(index, count), theirs, pipes
            processes.append(context.Process(target=_send, args=arguments, daemon=True))
            processes[-1].start()
            theirs.close()
        yield map(_receive, pipes)
    finally:
        for process in processes:
            process.kill()
            process.join()


def _send(
    read: Callable[[Shard], T],
    shard: Shard,
    pipe: "Connection",
    inherited: list["Connection"],
) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Ctrl-C, the parent ends this process
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # so that it ends if the parent was killed
    for parents_end in inherited:
        parents_end.close()
    try:
        pipe.send(read(shard))
    except (UserError, OSError, MemoryError) as error:
        pipe.send(error)


def _receive(pipe: "Connection") -> Any:
    try:
        message = pipe.recv()
    except EOFError:
        raise UserError(
            "a process that was reading the files ended early: out of memory?"
        ) from None
    if isinstance(message, Exception):
        raise message
    return message
