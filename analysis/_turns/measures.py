"""What a report asks of a set of turns, whether they are in memory or in a database."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeVar

from otelvoice.analysis._turns.statistics import Distribution

AGREEMENT_MS = 50

T = TypeVar("T")
Groups = Mapping[tuple[str | None, ...], T]


@dataclass(frozen=True)
class Disagreements:
    """Turns for which a framework's own latency figure is not what its spans say."""

    count: int
    worst_id: str | None
    wait_ms: float
    framework_wait_ms: float


class Measures(Protocol):
    def counts(self) -> dict[str, int]:
        """The total, and the turns of each status."""

    def conversations(self) -> int: ...

    def remarks(self) -> tuple[Counter[str], Counter[str]]:
        """How many turns have each problem, and each note."""

    def disagreements(self) -> Disagreements | None: ...

    def sample(self, metric: str) -> Distribution: ...

    def time_spent(self) -> dict[str, float]:
        """The sums of `wait_ms` and of each known stage, over the turns that have a wait."""

    def groups(self, keys: Sequence[str]) -> "Groups[Measures]": ...
