"""A report's figures, worked out in the database: only counts and percentiles come back."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from otelvoice._model.coverage import STATUS_COVERED
from otelvoice._model.record import STAGES, STATUSES, WAIT_FIELDS
from otelvoice._support.errors import UserError
from otelvoice.analysis._sources.clickhouse.connection import Connection
from otelvoice.analysis._sources.clickhouse.staging import StagedTurns
from otelvoice.analysis._turns.labels import label
from otelvoice.analysis._turns.statistics import Distribution
from otelvoice.analysis._turns.table import TurnTable
from otelvoice.analysis._turns.tallies import CutOffs, Disagreements, Groups

MOST_GROUPS = 50

# A turn that names no conversation is a call of its own.
_CALL = "if(call = '', rowNumberInAllBlocks(), cityHash64(call))"
_AS_TEXT = "toJSONString(grouped)"
_WAIT_FIELD = "if({0} IS NULL, '{1}', '{0}')".format(*WAIT_FIELDS)


def is_estimate(metric: str) -> str:
    """Of a staged turn."""
    name = _WAIT_FIELD if metric == "wait_ms" else f"'{metric}'"
    return f"has(inferred, {name})"


class DatabaseMeasures:
    """`fetched` holds the turns whose spans were read. Only they can have problems or notes."""

    def __init__(
        self,
        staged: StagedTurns,
        condition: str,
        fetched: TurnTable,
        fetch_some: Callable[[str], TurnTable],
    ) -> None:
        self._staged, self._connection, self._fetch_some = staged, staged.connection, fetch_some
        self._condition, self._fetched = condition, fetched
        self._rows = f"FROM {staged.name} WHERE {condition}"
        self._samples: dict[str, _Column] = {}

    def __len__(self) -> int:
        return self.counts()["total"]

    def counts(self) -> dict[str, int]:
        found = dict(self._connection.rows(f"SELECT status, count() {self._rows} GROUP BY status"))
        return {"total": sum(found.values()), **{name: found.get(name, 0) for name in STATUSES}}

    def conversations(self) -> int:
        return int(
            self._connection.rows(f"SELECT uniqExact(call) {self._rows} AND call != ''")[0][0]
        )

    def remarks(self) -> tuple[Counter[str], Counter[str]]:
        return self._fetched.remarks()

    def disagreements(self) -> Disagreements | None:
        return self._fetched.disagreements()

    def cut_offs(self) -> CutOffs | None:
        counts = "countIf(cut_off = 1), count(), countIf(has(inferred, 'cut_off')), count(cut_off)"
        replied = "(status = 'answered' OR cut_off = 1)"
        ((*found, known),) = self._connection.rows(f"SELECT {counts} {self._rows} AND {replied}")
        return CutOffs.of(*found) if known else None

    def some_calls(self) -> TurnTable:
        if 2 * len(self._fetched) > self.counts()["total"]:
            return self._fetched.some_calls()
        return self._fetch_some(self._condition).timed

    def sample(self, metric: str) -> Distribution:
        if metric not in self._samples:
            rows = f"{self._rows} AND status = '{STATUS_COVERED[metric]}'"
            self._samples[metric] = _Column(self._connection, metric, rows)
        return self._samples[metric]

    def time_spent(self) -> dict[str, float]:
        columns = ("wait_ms", *STAGES)
        sums = ", ".join(f"sumKahan({column})" for column in columns)
        timed = "status = 'answered' AND wait_ms IS NOT NULL"
        (row,) = self._connection.rows(f"SELECT {sums} {self._rows} AND {timed}")
        return {name: ms for name, ms in zip(columns, row, strict=True) if ms is not None}

    def groups(self, keys: Sequence[str]) -> Groups["DatabaseMeasures"]:
        distinct = f"SELECT grouped, {_AS_TEXT} {self._rows} GROUP BY grouped"
        found = self._connection.rows(f"{distinct} LIMIT {MOST_GROUPS + 1}")
        if len(found) > MOST_GROUPS:
            raise UserError(f"--by gives over {MOST_GROUPS} groups, the limit in a database")
        for place, key in enumerate(keys):
            if all(values[place] is None for values, _ in found):
                raise UserError(f"no turn has the label {key!r}")
        own = [[label(record, key) for key in keys] for record in self._fetched.records()]
        return {
            tuple(values): DatabaseMeasures(
                self._staged,
                f"{self._condition} AND {_AS_TEXT} = {self._connection.bind(text, 'String')}",
                self._fetched.take(np.array([labels == list(values) for labels in own], bool)),
                self._fetch_some,
            )
            for values, text in found
        }


class _Column(Distribution):
    def __init__(self, connection: Connection, metric: str, rows: str) -> None:
        self._connection, self._metric = connection, metric
        self._rows = f"{rows} AND {metric} IS NOT NULL"
        totals = f"count(), countIf({is_estimate(metric)}), sumKahan({metric})"
        ((self.count, self.estimated, self._sum),) = connection.rows(
            f"SELECT {totals} {self._rows}"
        )

    @cached_property
    def calls(self) -> int:
        return int(self._connection.rows(f"SELECT uniqExact({_CALL}) {self._rows}")[0][0])

    def _total(self) -> float:
        return float(self._sum)

    def _ranked(self, ranks: Sequence[int]) -> list[float]:
        # quantileExact takes the value at floor(level * count), from 0.
        levels = ", ".join(f"{(rank - 0.5) / self.count:.17f}" for rank in ranks)
        query = f"SELECT quantilesExact({levels})(assumeNotNull({self._metric})) {self._rows}"
        return [round(value, 3) for value in self._connection.rows(query)[0][0]]

    def _clustering(self, limits: Sequence[float]) -> list[tuple[int, float]]:
        # Values are whole microseconds, so half of one makes the comparison safe.
        counts = (
            f"countIf({self._metric} < {ms + 0.0005:.4f}) AS b{n}" for n, ms in enumerate(limits)
        )
        by_call = f"SELECT count() AS size, {', '.join(counts)} {self._rows} GROUP BY {_CALL}"
        sums = (f"sum(b{n}), sum(b{n} * b{n}), sum(b{n} * size)" for n in range(len(limits)))
        query = f"SELECT sum(size * size), {', '.join(sums)} FROM ({by_call})"
        ((sizes, *found),) = self._connection.rows(query)
        total = self.count
        return [
            (
                below,
                (squares * total**2 - 2 * below * crossed * total + below**2 * sizes) / total**2,
            )
            for below, squares, crossed in zip(found[::3], found[1::3], found[2::3], strict=True)
        ]
