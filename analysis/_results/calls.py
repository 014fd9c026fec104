"""A page of the list of calls."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from otelvoice._model.settings import SETTING_PREFIX
from otelvoice._support.errors import UserError
from otelvoice._support.text import suggest
from otelvoice.analysis._results.worst import WorstTurn, as_worst, failure_in, ranking, worst_first
from otelvoice.analysis._turns.hashes import fingerprint
from otelvoice.analysis._turns.search import Search
from otelvoice.analysis._turns.table import Floats, Indices, TurnTable

SORTS = ("start", "length", "turns", "worst", "failures")
MOST_LISTED = 1_000
LONGEST_CALL_MS = 4 * 3_600_000  # a call's other turns are looked for this far outside a time


@dataclass(frozen=True)
class Paging:
    sort: str = "start"
    descending: bool = True
    page: int = 1
    size: int = 50

    def __post_init__(self) -> None:
        if self.sort not in SORTS:
            raise UserError(f"calls cannot be sorted by {self.sort!r}{suggest(self.sort, SORTS)}")
        if self.page < 1 or not 1 <= self.size <= MOST_LISTED:
            raise UserError(f"pages count from 1, and have from 1 to {MOST_LISTED:,} calls")

    @property
    def places(self) -> slice:
        return slice((self.page - 1) * self.size, self.page * self.size)


@dataclass(frozen=True)
class CallSummary:
    id: str
    start_unix_ms: float | None
    length_ms: float | None
    turns: int
    no_reply: int
    failures: int  # turns with no answer, or with an error
    worst: WorstTurn | None
    what_failed: str | None
    labels: dict[str, Any]  # those that its first and last turns agree on, or were searched for
    found: str | None = None  # the words that the search found


@dataclass(frozen=True)
class CallList:
    calls: list[CallSummary]
    total: int
    page: int
    pages: int

    @classmethod
    def of(cls, calls: list[CallSummary], total: int, paging: Paging) -> "CallList":
        return cls(calls, total, paging.page, max(-(-total // paging.size), 1))


def list_calls(
    turns: TurnTable,
    paging: Paging,
    wanted: NDArray[np.bool_] | None = None,
    search: Search | None = None,
) -> CallList:
    """The calls that have a wanted turn. Each is described by all its turns, wanted or not."""
    ids, calls = np.unique(turns["call_id"], return_inverse=True)
    listed = np.arange(len(ids)) if wanted is None else np.flatnonzero(np.bincount(calls[wanted]))
    keys = _sort_keys(turns, calls, paging.sort)[listed] * (-1 if paging.descending else 1)
    if search:  # a call with this very id comes first
        keys[ids[listed] == fingerprint(search.text)] = -np.inf
    newest_first = -_sort_keys(turns, calls, "start")[listed]
    shown = listed[np.lexsort((newest_first, keys))[paging.places]]
    places = np.flatnonzero(np.isin(calls, shown))
    summaries = []
    for call in shown:
        own = places[calls[places] == call]
        first_wanted = 0 if wanted is None else int(wanted[own].argmax())
        summaries.append(summarise(turns.take(own), first_wanted, search))
    return CallList.of(summaries, len(listed), paging)


def summarise(call: TurnTable, first_wanted: int = 0, search: Search | None = None) -> CallSummary:
    described, the_worst = turns_described(call, first_wanted)
    first, last, found, *failed = described.records()
    worst = next(map(as_worst, the_worst.records()), None)
    start, end = np.fmin.reduce(call["time"]), np.fmax.reduce(call["end"])
    either = first.attributes | last.attributes
    labels = {key: v for key, v in either.items() if first.attributes.get(key, v) == v}
    if search or first_wanted:
        labels |= found.attributes
    return CallSummary(
        first.call_id,
        None if np.isnan(start) else float(start),
        None if np.isnan(start) else round(float(end - start), 3),
        len(call),
        call.counts()["no_reply"],
        int(_is_failure(call).sum()),
        worst,
        (worst and worst.what_failed) or next(map(failure_in, failed), None),
        {key: value for key, value in labels.items() if not key.startswith(SETTING_PREFIX)},
        search.excerpt(found) if search else None,
    )


def turns_described(call: TurnTable, first_wanted: int) -> tuple[TurnTable, TurnTable]:
    """Those whose records `summarise` reads: first, last, wanted and last bad; and the worst."""
    last_bad = np.flatnonzero(_is_failure(call))[-1:]
    places = np.array([0, len(call) - 1, first_wanted, *last_bad], np.intp)
    return call.take(places), worst_first(call, 1)


def _is_failure(turns: TurnTable) -> NDArray[np.bool_]:
    return turns.has_status("no_reply") | (turns["failed"] > 0)


def _sort_keys(turns: TurnTable, calls: Indices, sort: str) -> Floats:
    """For each call. One that has no such figure gets NaN, which sorts last."""

    def largest(values: Floats) -> Floats:
        found = np.full(calls.max(initial=-1) + 1, -np.inf)
        np.maximum.at(found, calls, np.where(np.isnan(values), -np.inf, values))
        return np.where(np.isinf(found), np.nan, found)

    if sort in ("turns", "failures"):
        return np.bincount(calls, _is_failure(turns) if sort == "failures" else None).astype(float)
    if sort == "worst":
        return largest(ranking(turns))
    starts = -largest(-turns["time"])
    return starts if sort == "start" else largest(turns["end"]) - starts
