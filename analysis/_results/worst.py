"""The worst turns. One with no answer ranks by how long the caller waited in silence."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from otelvoice._model.record import Record
from otelvoice._model.turn import tidy_ms
from otelvoice.analysis._turns.table import Floats, TurnTable

_FAILURES_READ = 50
_FAILURE_LABELS = ("error", "error_message", "error.type")  # as records from elsewhere have it


@dataclass(frozen=True)
class WorstTurn:
    id: str | None
    conversation_id: str | None
    wait_ms: float | None  # with no answer, how long the caller waited for one
    mostly: str | None
    status: str
    at_least: bool  # nothing says when the caller gave up, so the wait stops at the turn's end
    estimated: bool
    what_failed: str | None


def ranking(turns: TurnTable, total: str = "wait_ms") -> Floats:
    """The ms by which each turn ranks, or NaN if the caller was owed no answer."""
    ranks = np.where(turns.has_status("answered"), turns[total], np.nan)
    silent = np.flatnonzero(turns.has_status("no_reply"))
    unanswered, longest = turns.take(silent), np.fmax.reduce(ranks, initial=0)
    # A caller who is not known to have given up waited longer than any who got an answer.
    seen = np.nan_to_num(unanswered["end"] - unanswered["time"])
    at_least = np.maximum(seen, longest + 0.001 + seen / 1e6)
    ranks[silent] = np.where(np.isnan(waited := unanswered["waited_ms"]), at_least, waited)
    return ranks


def worst_first(turns: TurnTable, count: int, total: str = "wait_ms") -> TurnTable:
    """Of turns that tie, the later comes first."""
    ranks = np.nan_to_num(ranking(turns, total), nan=-1)
    if count < len(ranks):
        ranks[ranks < np.partition(ranks, -count)[-count]] = -1
    places = np.flatnonzero(ranks >= 0)
    return turns.take(places[np.argsort(ranks[places], kind="stable")][::-1][:count])


def worst_turns(turns: TurnTable, count: int) -> list[WorstTurn]:
    worst = worst_first(turns, count)
    by_path = worst.answered.has_paths()
    return [as_worst(record, by_path=by_path) for record in worst.records()]


def as_worst(record: Record, *, by_path: bool = True) -> WorstTurn:
    wait_ms, field, at_least = record.wait_ms, "wait_ms", False
    if record.status == "no_reply":
        wait_ms, field = record.waited_ms, "waited_ms"
        if wait_ms is None and record.time and (record.end_unix_ms or 0) > record.time:
            wait_ms, at_least = tidy_ms((record.end_unix_ms or 0) - record.time), True
    elif record.status != "answered":
        wait_ms = None
    return WorstTurn(
        record.id,
        record.conversation_id,
        wait_ms,
        largest_part(record, by_path) if record.status == "answered" else None,
        record.status,
        at_least,
        record.is_estimate(field),
        failure_in(record),
    )


def failure_in(record: Record) -> str | None:
    labels = (record.attributes.get(key) for key in _FAILURE_LABELS)
    return record.what_failed or next((t for t in labels if t and isinstance(t, str)), None)


def commonest_failure(turns: TurnTable) -> str | None:
    records = turns.take(slice(None, None, len(turns) // _FAILURES_READ + 1)).records()
    commonest = Counter(filter(None, map(failure_in, records))).most_common(1)
    return commonest[0][0] if commonest else None


def largest_part(record: Record, by_path: bool = True) -> str | None:
    parts = (by_path and record.path) or {name: ms for name, ms in record.stages.items() if ms}
    return max(parts, key=parts.__getitem__, default=None)
