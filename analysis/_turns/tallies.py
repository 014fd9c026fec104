"""Counts over a set of turns, which a table and a database both give."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeVar

AGREEMENT_MS = 50  # between two measures of one wait: a VAD's speech end is often this far out
SOME_TURNS = 1_000

T = TypeVar("T")
Groups = Mapping[tuple[str | None, ...], T]


@dataclass(frozen=True)
class Disagreements:
    """Turns for which a framework's own latency figure is not what its spans say."""

    count: int
    worst_id: str | None
    wait_ms: float
    framework_wait_ms: float


@dataclass(frozen=True)
class CutOffs:
    """Replies that began while the caller had only paused."""

    count: int
    out_of: int
    rate: float
    estimated: int  # of the count

    @classmethod
    def of(cls, count: int, out_of: int, estimated: int) -> "CutOffs":
        return cls(count, out_of, round(count / out_of, 4), estimated)
