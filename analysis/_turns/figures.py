"""The few figures that the dashboard gives for each period and label. A database gives them too."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from otelvoice._model.coverage import OWED_AN_ANSWER
from otelvoice._model.record import STAGES, STATUSES
from otelvoice.analysis._turns.statistics import nearest_rank, ranked
from otelvoice.analysis._turns.table import Floats, Indices, TurnTable

PERCENTS = (50, 95)


@dataclass(frozen=True)
class Figures:
    turns: dict[str, int]  # of each status
    failed: int
    timed: int  # answered turns that have a wait
    estimated: int
    p50: float | None
    p95: float | None
    stage_means: dict[str, float] = field(default_factory=dict)

    @property
    def total(self) -> int:
        return sum(self.turns.values())

    @property
    def no_reply_rate(self) -> float | None:
        owed = sum(self.turns[status] for status in OWED_AN_ANSWER)
        return self.turns["no_reply"] / owed if owed else None


class FigureColumns:
    """The columns that every grouping needs, read once."""

    def __init__(self, turns: TurnTable) -> None:
        self._turns = turns
        self._waits = turns["wait_ms"]
        self._is_timed = turns.has_status("answered") & ~np.isnan(self._waits)
        # One small number holds the status and three flags, so that one count gives them all.
        flags = (turns["failed"] > 0, self._is_timed, self._is_timed & turns.estimates("wait_ms"))
        self._kinds = turns["status"].astype(np.uint8) << 3
        for bit, flag in enumerate(flags):
            self._kinds |= flag.view(np.uint8) << bit

    def by_code(self, codes: Indices, count: int) -> list[Figures]:
        """For each code from 0, of fewer than 256."""
        order = np.argsort(codes.astype(np.uint8), kind="stable")
        edges = np.concatenate([[0], np.cumsum(np.bincount(codes, minlength=count))])
        kinds, waits = self._kinds[order], self._waits[order]
        return [_figures(kinds[a:b], waits[a:b], {}) for a, b in pairwise(edges)]

    def by_range(self, edges: Sequence[int]) -> list[Figures]:
        """For the turns between each two places, with the mean of each stage."""
        sums = {}
        for stage in STAGES:
            ms = self._turns[stage]
            is_known = self._is_timed & (ms > 0)
            if is_known.any():
                sums[stage] = [ms[a:b].sum(where=is_known[a:b]) for a, b in pairwise(edges)]
        return [
            _figures(self._kinds[a:b], self._waits[a:b], {s: ms[n] for s, ms in sums.items()})
            for n, (a, b) in enumerate(pairwise(edges))
        ]


def _figures(kinds: Indices, waits: Floats, stage_sums: dict[str, float]) -> Figures:
    # By status, and then by whether the turn is an estimate, is timed, and failed.
    counts = np.bincount(kinds, minlength=8 * len(STATUSES)).reshape(-1, 2, 2, 2)
    waits = waits[kinds & 2 > 0]
    ranks = [nearest_rank(percent, len(waits)) for percent in PERCENTS]
    p50, p95 = ranked(waits, ranks) if len(waits) else (None, None)
    return Figures(
        dict(zip(STATUSES, counts.sum(axis=(1, 2, 3)).tolist(), strict=True)),
        int(counts[..., 1].sum()),
        len(waits),
        int(counts[:, 1].sum()),
        p50,
        p95,
        {stage: float(ms) / len(waits) for stage, ms in stage_sums.items() if len(waits)},
    )
