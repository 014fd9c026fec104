"""What a report asks of a set of turns, whether they are in memory or in a database."""

from collections import Counter
from collections.abc import Sequence
from typing import Protocol

from otelvoice.analysis._turns.statistics import Distribution
from otelvoice.analysis._turns.table import TurnTable
from otelvoice.analysis._turns.tallies import CutOffs, Disagreements, Groups


class Measures(Protocol):
    def __len__(self) -> int: ...

    def counts(self) -> dict[str, int]:
        """The total, and the turns of each status."""

    def conversations(self) -> int: ...

    def remarks(self) -> tuple[Counter[str], Counter[str]]:
        """How many turns have each problem, and each note."""

    def disagreements(self) -> Disagreements | None: ...

    def cut_offs(self) -> CutOffs | None:
        """None if no turn would show one."""

    def some_calls(self) -> TurnTable:
        """About `SOME_TURNS` of the turns that have a wait, in whole calls."""

    def sample(self, metric: str) -> Distribution: ...

    def time_spent(self) -> dict[str, float]:
        """The sums of `wait_ms` and of each known stage, over the turns that have a wait."""

    def groups(self, keys: Sequence[str]) -> "Groups[Measures]": ...
