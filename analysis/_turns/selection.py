"""Picks turns by their labels and times."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np

from otelvoice._support.errors import UserError
from otelvoice.analysis._turns.labels import listed, parse_conditions
from otelvoice.analysis._turns.table import TurnTable
from otelvoice.analysis._turns.times import parse_time, utc_text


class NoTurns(UserError):
    """The selection is valid, but no turn matches it."""


@dataclass(frozen=True)
class Selection:
    where: Sequence[str] = ()
    since_ms: float = -math.inf
    until_ms: float = math.inf

    @classmethod
    def of(
        cls, where: Sequence[str], since: str | datetime | None, until: str | datetime | None
    ) -> "Selection":
        parse_conditions(where)
        since_ms = parse_time(since) if since else -math.inf
        return cls(where, since_ms, parse_time(until) if until else math.inf)

    @property
    def has_window(self) -> bool:
        return math.isfinite(self.since_ms) or math.isfinite(self.until_ms)

    def matching(self, table: TurnTable) -> TurnTable:
        for key, wanted in parse_conditions(self.where).items():
            codes, values = table.labels(key)
            table = table.take(np.array([value in wanted for value in values], bool)[codes])
        if self.has_window:
            table = table.take((table["time"] >= self.since_ms) & (table["time"] < self.until_ms))
        return table

    def unmatched(self, picked: TurnTable) -> Iterator[str]:
        """A warning for each value that picked no turn, though another for its key did."""
        for key, wanted in parse_conditions(self.where).items():
            if len(wanted) == 1:
                continue
            found = set(picked.labels(key)[1])
            found |= {value.title() for value in found & {"true", "false"} if value}
            for value in sorted(wanted - found):
                if value not in ("true", "false") or value.title() not in wanted:  # else it is ours
                    yield f"--where {key}={value} matches none of the turns"

    def pick(self, every: TurnTable) -> TurnTable:
        """If no turn matches, raises `NoTurns` with the values or times that the turns have."""
        if picked := self.matching(every):
            return picked
        table = every
        for key, wanted in parse_conditions(self.where).items():
            every.required_labels(key)
            found = listed(filter(None, table.labels(key)[1]))
            if not (table := Selection([f"{key}={value}" for value in wanted]).matching(table)):
                raise NoTurns(f"no turns match --where {' '.join(self.where)}: {key} is {found}")
        times, span = table.known("time")["time"], "have no time of day"
        if len(times):
            span = f"are from {utc_text(times.min())} to {utc_text(times.max())} UTC"
        raise NoTurns(f"no turns match --since and --until: these {span}")
