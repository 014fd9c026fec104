"""The rows of a `TurnTable` for many turns, worked out in lockstep where turns are alike."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from otelvoice._model.record import Record
from otelvoice.analysis._turns.lockstep import Numbers, Step, fingerprints, in_lockstep
from otelvoice.analysis._turns.table import COLUMNS, Floats, Indices, row_of, values_of

Rows = dict[str, Floats]  # by column. One that no turn has a value in is left out

_RECORDS_AT_ONCE = 500


def rows_of(
    count: int,
    alike: Iterable[Indices],
    together: Callable[[Step, Indices], Record],
    one_by_one: Callable[[Indices], Sequence[Record]],
) -> Rows:
    """`alike` divides the turns into sets, for which `together` makes one record of arrays."""
    rows: Rows = {}
    left = [np.arange(0)]

    def values_together(step: Step, places: Indices) -> Sequence[Any]:
        values = values_of(together(step, places), fingerprints)
        values = [each.array if isinstance(each, Numbers) else each for each in values]
        # A rule that looks at a value's type could go wrong unseen, but then for all of the turns.
        first = int(step.going.argmax())
        (record,) = one_by_one(places[first : first + 1])
        own = [each[first] if isinstance(each, np.ndarray) else each for each in values]
        return values if own == list(values_of(record)) else ()

    for members in alike:
        for places, going, values in in_lockstep(members, values_together):
            some = slice(None) if going.all() else np.flatnonzero(going)
            if not values:
                left.append(places[some])
                continue
            places = places[some]
            for name, value in zip(COLUMNS, values, strict=True):
                if value is not None:
                    value = value[some] if isinstance(value, np.ndarray) else value
                    _column(rows, name, count)[places] = value
    others = np.concatenate(left)
    for start in range(0, len(others), _RECORDS_AT_ONCE):
        places = others[start : start + _RECORDS_AT_ONCE]
        for name, column in rows_one_by_one(one_by_one(places)).items():
            _column(rows, name, count)[places] = column
    return rows


def rows_one_by_one(records: Iterable[Record]) -> Rows:
    table = np.frombuffer(b"".join(map(row_of, records))).reshape(-1, len(COLUMNS))
    known = np.flatnonzero(~np.isnan(table).all(axis=0)).tolist()
    return {COLUMNS[place]: table[:, place].copy() for place in known}


def _column(rows: Rows, name: str, count: int) -> Floats:
    if name not in rows:
        rows[name] = np.full(count, math.nan)
    return rows[name]
