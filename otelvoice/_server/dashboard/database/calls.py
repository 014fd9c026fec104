"""A page of the list of calls, searched and sorted in the database, as `list_calls` would."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from otelvoice.analysis._results.calls import CallList, Paging, summarise, turns_described
from otelvoice.analysis._sources.clickhouse.columns import StagedColumns
from otelvoice.analysis._sources.clickhouse.connection import Connection
from otelvoice.analysis._sources.clickhouse.selected import SelectedTurns
from otelvoice.analysis._turns.search import Search


def page_of_calls(
    selected: SelectedTurns, condition: str, paging: Paging, search: Search | None
) -> CallList:
    """The calls that have a turn that meets the condition."""
    connection, every = selected.connection, f"FROM {selected.name} WHERE has_totals"
    ((total, longest),) = connection.rows(
        f"SELECT uniqExactIf(call_id, {condition}), "
        f"ifNull(maxIf(wait_ms, status = 'answered'), 0) {every}"
    )
    is_named = f"call_id = {connection.bind(search.text, 'String')} DESC, " if search else ""
    order = f"{_sort_key(paging.sort, longest)} {'DESC' if paging.descending else 'ASC'}"
    page = (
        f"SELECT call_id {every} GROUP BY call_id HAVING max({condition}) "
        f"ORDER BY {is_named}{order}, min(time) DESC, call_id "
        f"LIMIT {paging.size} OFFSET {paging.places.start}"
    )
    if not (ids := [id for (id,) in connection.rows(page)] if total else []):
        return CallList.of([], total, paging)
    shown = StagedColumns(selected, f"has_totals AND call_id IN ({page})")
    is_wanted, places = shown.meeting(condition), defaultdict(list)
    for place, id in enumerate(shown.call_ids):
        places[id].append(place)
    calls = [
        (shown.turns.take(np.array(places[id])), int(is_wanted[places[id]].argmax())) for id in ids
    ]
    # One query fetches the spans of all these turns, and the reader then has them at hand.
    described = [some.rows for call in calls for some in turns_described(*call)]
    shown.turns.take(np.unique(np.concatenate(described))).turns()
    return CallList.of([summarise(*call, search) for call in calls], total, paging)


def attempts(connection: Connection, search: Search) -> Iterator[str]:
    """Conditions on a staged turn, as in `Search.among`: the first that any turn meets counts."""
    if id := search.as_span_or_trace_id:
        yield f"has(ids, {connection.bind(id, 'String')})"
    for pieces in search.attempts():
        bound = (connection.bind(piece, "String") for piece in pieces)
        yield " AND ".join(f"position(words, {piece}) > 0" for piece in bound)


def _sort_key(sort: str, longest_ms: float) -> str:
    seen = "(until - time)"
    at_least = f"greatest({seen}, {longest_ms} + 0.001 + {seen} / 1e6)"  # as in `ranking`
    return {
        "start": "min(time)",
        "length": "max(until) - min(time)",
        "turns": "count()",
        "failures": "countIf(status = 'no_reply' OR failed)",
        "worst": "max(multiIf(status = 'answered', wait_ms, "
        f"status = 'no_reply', ifNull(waited_ms, {at_least}), NULL))",
    }[sort]
