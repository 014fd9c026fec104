"""Reads the agent's side of a run's calls."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path

from otelvoice._assembly.mapped import MappedDialect
from otelvoice._caller.matching import match_turns
from otelvoice._caller.run import Run
from otelvoice._model.record import Record
from otelvoice._support.errors import UserError
from otelvoice.analysis._sources.query import Query
from otelvoice.analysis._turns.selection import Selection

_CLOCK_ERROR_MS = 600_000
_EXPORT_DELAY_S, _RETRY_S = 12, 1.0  # the SDK exports every 5 s, and a collector batches again


def agents_turns(
    run: Run,
    traces: Sequence[str | Path],
    mapped: MappedDialect | None,
    say: Callable[[str], None],
    *,
    is_running: bool,
) -> list[Record]:
    """An agent that is still running may have yet to export its last spans."""
    owed = [record for record in run.records if record.status == "answered"]
    deadline = time.monotonic() + _EXPORT_DELAY_S * is_running
    selection = Selection(since_ms=run.began_ms - _CLOCK_ERROR_MS)
    while True:
        warnings: list[str] = []
        try:
            found = (
                Query(traces, warnings.append, selection, mapped).table(with_unread=False).records()
            )
        except UserError as error:
            found, warnings = [], [f"the agent's side is missing: {error}"]
        found = [record for record in found if record.attributes.get("source") != "call"]
        whole = [theirs for _, theirs in match_turns(owed, found) if theirs.status == "answered"]
        if len(whole) == len(owed) or time.monotonic() >= deadline:
            for warning in warnings:
                say(warning)
            return found
        time.sleep(_RETRY_S)
