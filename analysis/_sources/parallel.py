"""Shares jobs among forked processes, which have all that this one had when they began."""

import mmap
import os
import signal
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import accumulate, cycle, pairwise
from typing import TYPE_CHECKING, Any, TypeVar

from otelvoice._support.errors import UserError
from otelvoice.analysis._sources.input_file import Numbered

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

_MOST_PROCESSES = 4  # each takes memory, and one process reads the files for them all
_JOBS_AHEAD = 2  # for each process, so that it has the next when it ends one
BLOCK_BYTES, _BLOCK_TEXTS = 2 * 2**20, 4_096
_LONGEST_TEXT = 16 * 2**20

J = TypeVar("J")
T = TypeVar("T")


def usable_processes() -> int:
    """Forking is safe only on Linux."""
    return min(len(os.sched_getaffinity(0)), _MOST_PROCESSES) if sys.platform == "linux" else 1


def in_order(work: Callable[[J], T], jobs: Iterable[J], processes: int) -> Generator[T, None, None]:
    """`map`, for jobs that are small to send."""
    if processes <= 1:
        yield from map(work, jobs)
        return
    from multiprocessing.connection import wait

    results: dict[int, T] = {}
    with _workers(work, processes) as pipes:
        given = {pipe: deque[int]() for pipe in pipes}

        def result(number: int) -> T:
            while number not in results:
                ready: Any = wait([pipe for pipe in pipes if given[pipe]])
                for pipe in ready:
                    results[given[pipe].popleft()] = _receive(pipe)
            return results.pop(number)

        awaited = deque[int]()
        for number, job in enumerate(jobs):
            pipe = min(pipes, key=lambda pipe: len(given[pipe]))
            _send(pipe, job)
            given[pipe].append(number)
            awaited.append(number)
            if len(awaited) == _JOBS_AHEAD * processes:
                yield result(awaited.popleft())
        yield from map(result, awaited)


def on_texts(
    work: Callable[[Iterator[bytes]], T], texts: Iterator[Numbered], processes: int
) -> Generator[tuple[list[Numbered], T | None], None, None]:
    """Each block of texts, in order, with what `work` made of it. A huge text is left undone."""
    if processes <= 1:
        yield from ((block, work(text for _, text in block)) for block in _blocks(texts))
        return
    # A pipe would copy each block several times. These pages take memory only once they are used.
    slots = [mmap.mmap(-1, BLOCK_BYTES + _LONGEST_TEXT) for _ in range(_JOBS_AHEAD * processes)]
    blocks: deque[list[Numbered]] = deque()

    def jobs() -> Iterator[tuple[int, list[int]] | None]:
        for slot, block in zip(cycle(range(len(slots))), _blocks(texts)):
            blocks.append(block)
            if len(block[0][1]) > _LONGEST_TEXT:
                yield None
                continue
            slots[slot].seek(0)
            yield slot, list(accumulate((slots[slot].write(text) for _, text in block), initial=0))

    def on_slot(job: tuple[int, list[int]] | None) -> T | None:
        return work(slots[job[0]][start:end] for start, end in pairwise(job[1])) if job else None

    with closing(in_order(on_slot, jobs(), processes)) as results:
        for result in results:
            yield blocks.popleft(), result


def _blocks(texts: Iterator[Numbered]) -> Iterator[list[Numbered]]:
    block: list[Numbered] = []
    size = 0
    for numbered in texts:
        length = len(numbered[1])
        if block and (size >= BLOCK_BYTES or len(block) >= _BLOCK_TEXTS or length > _LONGEST_TEXT):
            yield block
            block, size = [], 0
        block.append(numbered)
        size += length
    if block:
        yield block


@contextmanager
def _workers(work: Callable[[Any], Any], count: int) -> Iterator[list["Connection"]]:
    import multiprocessing

    context, pipes, processes = multiprocessing.get_context("fork"), [], []
    try:
        for _ in range(count):
            ours, theirs = context.Pipe()
            pipes.append(ours)
            process = context.Process(target=_serve, args=(work, theirs, pipes), daemon=True)
            process.start()
            processes.append(process)
            theirs.close()
        yield pipes
    finally:
        for process in processes:
            process.kill()
            process.join()
        for pipe in pipes:
            pipe.close()


def _serve(work: Callable[[Any], Any], pipe: "Connection", inherited: list["Connection"]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Ctrl-C, the parent ends this process
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # so that it ends if the parent was killed
    for parents_end in inherited:
        parents_end.close()
    while True:
        try:
            job = pipe.recv()
        except (EOFError, OSError):
            return
        try:
            pipe.send(work(job))
        except Exception as error:
            pipe.send(error)


_ENDED_EARLY = "a process that was reading the files ended early: out of memory?"


def _send(pipe: "Connection", job: object) -> None:
    try:
        pipe.send(job)
    except OSError:
        raise UserError(_ENDED_EARLY) from None


def _receive(pipe: "Connection") -> Any:
    try:
        message = pipe.recv()
    except (EOFError, OSError):
        raise UserError(_ENDED_EARLY) from None
    if isinstance(message, Exception):
        raise message
    return message
