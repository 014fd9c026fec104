"""Many small files of OTLP JSON, such as one for each call, shared out among processes."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from otelvoice.analysis._sources.files.otlp_json import may_be_request
from otelvoice.analysis._sources.parallel import BLOCK_BYTES

_FEWEST_FILES = 20


def blocks_of_small(paths: Iterable[Path]) -> list[list[Path]]:
    """Of those that may be such files, if there are many."""
    blocks, total = [list[Path]()], 0
    for path, size in _small_spans(paths):
        if total >= BLOCK_BYTES:
            blocks.append([])
            total = 0
        blocks[-1].append(path)
        total += size
    return blocks if sum(map(len, blocks)) >= _FEWEST_FILES else []


def _small_spans(paths: Iterable[Path]) -> Iterator[tuple[Path, int]]:
    for path in paths:
        with suppress(OSError):  # the usual reader reports it
            if path.is_file() and (size := path.stat().st_size) < 2 * BLOCK_BYTES:
                with path.open("rb") as file:
                    if may_be_request(file.read(64)):
                        yield path, size


def lines_in(paths: Iterable[Path]) -> list[bytes]:
    return [line for path in paths for line in path.read_bytes().split(b"\n") if line.strip()]
