"""A turn's figures as attributes of its span, for back ends to chart."""

from copy import copy
from functools import cached_property
from typing import Any

from otelvoice._model import names
from otelvoice._model.build import build_record
from otelvoice._model.record import TOTALS
from otelvoice._model.turn import TurnFacts

_NAMES = tuple(TOTALS.values())


def totals(facts: TurnFacts) -> dict[str, Any]:
    """Records ignore them, since later spans may revise a turn."""
    record = build_record(facts, with_path=False)
    found: dict[str, Any] = {
        name: ms for name, ms in zip(_NAMES, record.metrics(), strict=True) if ms is not None
    }
    # A stage that is still running may yet answer.
    if record.status != "no_reply" or all(work.end is not None for work in facts.work):
        found[names.STATUS] = record.status
    if record.cut_off is not None:
        found[names.CUT_OFF] = record.cut_off
    if record.inferred:
        found[names.INFERRED] = tuple(record.inferred)
    return found


class LateTotals:
    """The same, as of now, but worked out by the export thread that first asks for them."""

    def __init__(self, facts: TurnFacts) -> None:
        kept = self._facts = copy(facts)
        kept.work = [work.__copy__() for work in facts.work]  # type: ignore[attr-defined]
        kept.endpoints, kept.marks = facts.endpoints.copy(), facts.marks.copy()
        kept.labels = facts.labels.copy()

    @cached_property
    def attributes(self) -> dict[str, Any]:
        return totals(self._facts)


# By span id, from a turn's end to the span processor of `configure`, which takes them out.
LATE_TOTALS: dict[int, LateTotals] = {}
