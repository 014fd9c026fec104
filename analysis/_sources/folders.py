"""The files under a folder, and which of them are otelvoice's own results."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from otelvoice._support.errors import UserError

# What the commands write beside the spans. Nobody needs to be told that these hold no turns.
_RESULTS = (
    *("trace*.json", "*.html", "*.svg", "*.xml", "*.toml"),
    *("budget.json", "e2e.json", "endpoint.json", "levers.json", "load.json"),
    *("memory.json", "report.json", "own-queries/*", "queries/*", "recordings/*", "replies/*"),
)
# `otelvoice call` writes this. The spans and recordings beside it are of the same turns again.
CALLER_SUMMARY = "caller.json"
TURN_RECORDS = "turns.jsonl"
AGENT_FOLDER = "agent"  # beside those, with the spans of an agent that the caller started


def files_under(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise UserError(f"cannot read {error.filename}: {error.strerror}")

    for parent, folders, files in os.walk(folder, onerror=refuse):
        if CALLER_SUMMARY in files and TURN_RECORDS in files:
            folders[:], files = [], [TURN_RECORDS]
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        paths = (Path(parent, name) for name in sorted(files) if not name.startswith("."))
        yield from (path for path in paths if path.is_file())


def bytes_in(paths: Sequence[Path]) -> int:
    files = (f for path in paths for f in (files_under(path) if os.path.isdir(path) else [path]))
    return sum(file.stat().st_size for file in files if os.path.isfile(file))


def is_own_result(file: Path) -> bool:
    """Only in a run's folder: elsewhere, a file of such a name may be the user's data."""
    return any(
        file.match(pattern) and (file.parents[pattern.count("/")] / "spans.jsonl").exists()
        for pattern in _RESULTS
    )
