"""Why the wait is what it is: the slow tail, and the labels that wait longest."""

import math
from collections import Counter
from dataclasses import dataclass

import numpy as np

from otelvoice._model.settings import SETTING_PREFIX
from otelvoice.analysis._results.worst import WorstTurn, worst_turns
from otelvoice.analysis._turns.table import TurnTable

_WORST_LISTED = 5
_MOST_KEYS, _MOST_VALUES = 12, 50  # a label with more values than that names callers, not groups


@dataclass(frozen=True)
class Tail:
    """The slowest 5% against the middle tenth, in means, so that the parts add up to the whole."""

    n: int
    extra_ms: float
    extra_by_kind_ms: dict[str, float]  # largest first
    worst: list[WorstTurn]


@dataclass(frozen=True)
class LabelWait:
    key: str
    value: str
    turns: int
    estimated: int
    p50_ms: float | None
    p95_ms: float | None
    largest_stage: str | None


def slowest_labels(table: TurnTable) -> list[LabelWait]:
    """The values of labels whose turns wait longest at p95."""
    turns, found = table.timed, []
    keys = sorted(turns.label_keys(), key=lambda key: (key.startswith(SETTING_PREFIX), key))
    for key in keys[:_MOST_KEYS]:
        codes, values = turns.labels(key)
        for code, value in enumerate(values if 1 < len(values) <= _MOST_VALUES else ()):
            if value is not None:
                members = turns.take(codes == code)
                waits, stages = members.sample("wait_ms"), members.mean_stages()
                p50, p95 = waits.percentiles((50, 95))
                largest = max(stages, key=stages.__getitem__, default=None)
                found.append(LabelWait(key, value, len(waits), waits.estimated, p50, p95, largest))
    return sorted(found, key=lambda group: -(group.p95_ms or 0))[:_WORST_LISTED]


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
