"""Turns with each label as a column of numbers, so that many labels can be searched at once."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from otelvoice.analysis._turns.table import Indices, TurnTable

MOST_KEYS, COMMON_VALUES = 32, 60


@dataclass(frozen=True)
class Label:
    """A label's commonest values. Code 0 stands for any other, or for none."""

    values: Sequence[str]  # for the codes from 1
    codes: NDArray[Any]  # for each turn
    distinct: int  # how many values there are in all


@dataclass(frozen=True)
class Traffic:
    turns: TurnTable
    keys: Sequence[str]
    # A number for each row of the table that `turns` was taken from. 0 means no value.
    numbers: Callable[[str], Indices]
    spell: Callable[[str, list[int]], list[str]]
    sampled_from: dict[str, int] | None = None  # the counts of all the turns, if these are some
    _labels: dict[str, Label] = field(default_factory=dict)

    @classmethod
    def of(cls, turns: TurnTable) -> "Traffic":
        columns: dict[str, tuple[Indices, list[str | None]]] = {}

        def numbers(key: str) -> Indices:
            if key not in columns:
                codes, values = turns.labels(key)
                from_one = [place * (value is not None) for place, value in enumerate(values, 1)]
                by_row = np.zeros(turns.rows.max(initial=0) + 1, np.intp)
                by_row[turns.rows] = np.array(from_one, np.intp)[codes]
                columns[key] = by_row, values
            return columns[key][0]

        def spell(key: str, wanted: list[int]) -> list[str]:
            return [columns[key][1][number - 1] or "" for number in wanted]

        keys = turns.label_counts().most_common(MOST_KEYS)
        return cls(turns, sorted(key for key, _ in keys), numbers, spell)

    def take(self, which: Indices | NDArray[np.bool_] | slice) -> "Traffic":
        return Traffic(
            self.turns.take(which), self.keys, self.numbers, self.spell, self.sampled_from
        )

    def label(self, key: str) -> Label:
        if key not in self._labels:
            self._labels[key] = self._label(key)
        return self._labels[key]

    def _label(self, key: str) -> Label:
        """Values that are as common as each other come in the order of their text."""
        numbers = self.numbers(key)[self.turns.rows]
        counts = np.bincount(numbers, minlength=1)
        counts[0] = 0
        found = np.flatnonzero(counts)
        found = found[np.argsort(-counts[found], kind="stable")[:COMMON_VALUES]]
        named = sorted(zip(-counts[found], self.spell(key, found.tolist()), found, strict=True))
        recoded = np.zeros(len(counts), np.uint8)
        recoded[[number for *_, number in named]] = np.arange(1, len(named) + 1)
        values = [value for _, value, _ in named]
        return Label(values, recoded[numbers], int(np.count_nonzero(counts)))
