"""Staged turns as a `TurnTable`: a few numbers for each, and its spans only on request."""

from collections.abc import Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from otelvoice._model.record import METRICS, STAGES, STATUSES, WAIT_FIELDS
from otelvoice.analysis._sources.clickhouse import sql
from otelvoice.analysis._sources.clickhouse.connection import DatabaseFault
from otelvoice.analysis._sources.clickhouse.groups import GROUP_COLUMNS, SpanGroup
from otelvoice.analysis._sources.clickhouse.measures import is_estimate
from otelvoice.analysis._sources.clickhouse.selected import SelectedTurns
from otelvoice.analysis._turns.hashes import fingerprint
from otelvoice.analysis._turns.table import Floats, Indices, Turn, TurnTable
from otelvoice.analysis._turns.traffic import MOST_KEYS, Traffic

LABEL_VALUE = sql.normalised("labels.values", "NFC")  # after `ARRAY JOIN labels`

# Each column of a `TurnTable` that the totals give. The others are unknown.
_NUMBERS = {
    "end": "until",
    "status": f"indexOf({list(STATUSES)}, status) - 1",
    "failed": "failed",
    "estimated": f"{is_estimate(METRICS[0])} + arraySum(arrayMap("
    f"name -> bitShiftLeft(toUInt64(1), indexOf({list(METRICS[1:])}, name)), "
    f"arrayIntersect(inferred, {list(METRICS[1:])})))",
    "labels": "bitShiftRight(cityHash64(labels), 11)",
    "cut_off": "cut_off * (1 + has(inferred, 'cut_off'))",
    "path": "0",
    "remarks": "0",
    **{name: name for name in METRICS},
}
_USUAL = ("end", "status", "failed", "estimated", "wait_ms", "waited_ms", *WAIT_FIELDS, *STAGES)


class StagedColumns:
    def __init__(
        self,
        selected: SelectedTurns,
        condition: str,
        most: int | None = None,
        spans_for_paths: int = 0,
    ) -> None:
        """The latest `most` of the rows that meet the condition.

        Totals give no path. If one is asked for, up to `spans_for_paths` spans are fetched.
        """
        self._selected, self._connection = selected, selected.connection
        latest = "ORDER BY time DESC, turn DESC, trace DESC, fetched DESC"
        self._rows = f"FROM {selected.name} WHERE {condition} {latest}"
        self._rows += f" LIMIT {most}" if most else ""
        usual = ", ".join(map(_as_float, _USUAL))
        found = self._select(f"{GROUP_COLUMNS}, fetched, call != '', call_id, {usual}")
        self._groups = found[:5]
        fetched, has_call, self.call_ids, *numbers = found[5:] or [()] * (3 + len(_USUAL))
        self._fetched = np.array(fetched, np.intp) - 1
        hashes = np.array(list(map(cache(fingerprint), self.call_ids)), np.float64)
        self._known = {
            name: np.array(n, np.float64) for name, n in zip(_USUAL, numbers, strict=True)
        }
        self._known |= {"call_id": hashes, "call": hashes * np.array(has_call, np.float64)}
        self._known["time"] = np.array(found[3] if found else (), np.float64)
        self._may_fetch_paths = sum(found[2] if found else ()) <= spans_for_paths
        self.turns = TurnTable(self._column, np.arange(len(hashes)), self._fetch)

    def traffic(self) -> Traffic:
        commonest = (
            f"SELECT labels.keys AS key FROM (SELECT labels {self._rows}) ARRAY JOIN labels "
            f"GROUP BY key ORDER BY count() DESC, key LIMIT {MOST_KEYS}"
        )
        keys = sorted(key for (key,) in self._connection.rows(commonest))
        bound = [self._connection.bind(key, "String") for key in keys]
        values = (
            f"if(mapContains(labels, {key}), {sql.normalised(f'labels[{key}]', 'NFC')}, NULL)"
            for key in bound
        )
        columns = self._select(", ".join(values)) if keys else []
        numbered = dict(zip(keys, map(_numbered, columns), strict=True))
        return Traffic(
            self.turns,
            keys,
            lambda key: numbered[key][0],
            lambda key, numbers: [numbered[key][1][number] or "" for number in numbers],
        )

    def meeting(self, condition: str) -> NDArray[np.bool_]:
        return np.array(self._select(condition)[0], np.bool_)

    def _select(self, columns: str) -> list[Sequence[Any]]:
        """In time order."""
        return [each[::-1] for each in self._connection.columns(f"SELECT {columns} {self._rows}")]

    def _column(self, name: str) -> Floats:
        if name.startswith("path") and self._may_fetch_paths:
            return self._with_paths[name]
        if name not in self._known:
            column = self._known[name] = np.full(len(self._fetched), np.nan)
            is_fetched = self._fetched >= 0
            if name in _NUMBERS and len(column):
                column[:] = self._select(_as_float(name))[0]
            column[is_fetched] = self._selected.fetched[name][self._fetched[is_fetched]]
        return self._known[name]

    @cached_property
    def _with_paths(self) -> TurnTable:
        return TurnTable.of_turns(self.turns.turns())

    def _fetch(self, rows: list[int]) -> list[Turn]:
        own = [row for row in rows if self._fetched[row] < 0]
        groups = [SpanGroup(*(column[row] for column in self._groups)) for row in own]
        built = dict(zip(own, self._selected.reader.turns(self._connection, groups), strict=True))
        if not all(built.values()):
            raise DatabaseFault(f"{self._connection.name}: spans were deleted while they were read")
        places = self._fetched[rows]
        others = iter(self._selected.fetched.take(places[places >= 0]).turns())
        return [built[row][0] if row in built else next(others) for row in rows]


def _as_float(column: str) -> str:
    return f"ifNull(toFloat64({_NUMBERS[column]}), nan)"


def _numbered(values: Sequence[str | None]) -> tuple[Indices, list[str | None]]:
    numbers: dict[str | None, int] = {None: 0}
    codes = [numbers.setdefault(value, len(numbers)) for value in values]
    return np.array(codes, np.intp), list(numbers)
