"""The rows of turns whose facts are objects, as those of a framework are."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from operator import attrgetter
from typing import Any

import numpy as np
from msgspec.structs import astuple, replace

from otelvoice._model.build import build_record
from otelvoice._model.record import Record
from otelvoice._model.turn import Instant, TurnFacts, Work
from otelvoice.analysis._turns.cells import Role, TextNumbers, alike_rows, filled_together
from otelvoice.analysis._turns.lockstep import FEWEST_TURNS, Step, TextPool
from otelvoice.analysis._turns.rows import Rows, rows_of
from otelvoice.analysis._turns.table import Indices

_LISTED = ("work", "marks", "labels", "problems", "notes")
_PLAIN = tuple(name for name in TurnFacts.__struct_fields__ if name not in _LISTED)
_CARRIED = frozenset(
    (
        *("trace_id", "span_id", "id", "conversation", "transcript", "reply", "start", "end"),
        *("framework_wait_ms", "loop_lag_ms", "first_output", "input_ready", "time"),
    )
)
_plain_values, _kind_of = attrgetter(*_PLAIN), attrgetter("kind")


def _roles(fields: Sequence[str]) -> list[Role]:
    return [Role.CARRIED if name in _CARRIED else Role.BRANCHED_ON for name in fields]


def rows_of_facts(turns: Sequence[TurnFacts]) -> Rows:
    kinds: dict[tuple[Any, ...], list[int]] = defaultdict(list)
    for place, turn in enumerate(turns):
        told = (*turn.marks, 0, *turn.labels, 0, *turn.problems, 0, *turn.notes)
        kinds[(*map(_kind_of, turn.work), 0, *told)].append(place)
    texts, alike, sets = TextNumbers(), list[Indices](), list[Any]()
    set_of, row_of = np.zeros((2, len(turns)), np.intp)
    for members in kinds.values():
        if len(members) < FEWEST_TURNS:
            alike.append(np.array(members))
            continue
        columns, roles = _columns([turns[place] for place in members])
        for rows, template, cells, _ in alike_rows(columns, roles, texts):
            alike.append(places := np.array(members)[rows])
            set_of[places], row_of[places] = len(sets), np.arange(len(rows))
            sets.append((template, cells))
    listed = list(texts)
    pool = TextPool(len(listed), lambda numbers: [listed[number] for number in numbers.tolist()])

    def together(step: Step, places: Indices) -> Record:
        template, cells = sets[set_of[places[0]]]
        values = filled_together(template, iter(cells[row_of[places]].T.copy()), step, pool)
        return build_record(_with_values(turns[places[0]], iter(values)))

    def one_by_one(places: Indices) -> list[Record]:
        return [build_record(turns[place]) for place in places.tolist()]

    return rows_of(len(turns), alike, together, one_by_one)


def _columns(turns: list[TurnFacts]) -> tuple[list[list[Any]], list[Role]]:
    example = turns[0]
    work_roles, mark_roles = (_roles(kind.__struct_fields__) for kind in (Work, Instant))
    work_roles[Work.__struct_fields__.index("span_id")] = Role.SPAN_ID
    work = chain.from_iterable([turn.work for turn in turns])
    marks = chain.from_iterable([turn.marks.values() for turn in turns])
    parts = (
        (map(_plain_values, turns), _roles(_PLAIN)),
        (map(astuple, work), work_roles * len(example.work)),
        (map(astuple, marks), mark_roles * len(example.marks)),
        ([turn.labels.values() for turn in turns], [Role.CARRIED] * len(example.labels)),
    )
    columns: list[list[Any]] = []
    for rows, roles in parts:
        values: list[Any] = []
        for row in rows:
            values += row
        columns += (values[place :: len(roles)] for place in range(len(roles)))
    return columns, [role for _, roles in parts for role in roles]


def _with_values(example: TurnFacts, values: Iterator[Any]) -> TurnFacts:
    """`values` are in the order of `_columns`."""
    plain = dict(zip(_PLAIN, values, strict=False))
    work = [Work(*islice(values, len(Work.__struct_fields__))) for _ in example.work]
    marks = {key: Instant(*islice(values, len(Instant.__struct_fields__))) for key in example.marks}
    labels = dict(zip(example.labels, values, strict=True))
    return replace(example, **plain, work=work, marks=marks, labels=labels)
