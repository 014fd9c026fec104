"""Why the wait is what it is: the slow tail, and the labels that wait longest."""

import math
from collections import Counter
from dataclasses import dataclass

import numpy as np

from otelvoice.analysis._results.worst import WorstTurn, worst_turns
from otelvoice.analysis._turns.table import TurnTable

_WORST_LISTED = 5


@dataclass(frozen=True)
class Tail:
    """The slowest 5% against the middle tenth, in means, so that the parts add up to the whole."""

    n: int
    extra_ms: float
    extra_by_kind_ms: dict[str, float]  # largest first
    worst: list[WorstTurn]


def find_tail(table: TurnTable) -> Tail | None:
    count = len(table.timed)
    worst = worst_turns(table, _WORST_LISTED)
    if count < 3:
        return Tail(0, 0, {}, worst) if table.counts()["no_reply"] else None
    ordered = table.timed.take(np.argsort(table.timed["wait_ms"], kind="stable"))
    slowest = ordered.take(slice(-math.ceil(count / 20), None))
    centre, reach = math.ceil(count / 2) - 1, count // 20
    extra = difference(slowest, ordered.take(slice(centre - reach, centre + reach + 1)))
    return Tail(len(slowest), round(sum(extra.values()), 3), extra, worst)


def difference(these: TurnTable, those: TurnTable) -> dict[str, float]:
    """The difference in the mean wait: by kind of work if all turns have a path, else by stage."""
    means = (
        TurnTable.mean_path if these.has_paths() and those.has_paths() else TurnTable.mean_stages
    )
    extra = Counter(means(these))
    extra.subtract(means(those))
    return {kind: round(ms, 3) for kind, ms in extra.most_common()}
