"""A finding as figures: how much, in which stages, and what else happened at that time."""

import math
from dataclasses import dataclass, field, replace
from typing import Literal

from otelvoice._model.record import STAGE_OF_KIND, STAGES
from otelvoice.analysis._results.explain.confirm import Finding
from otelvoice.analysis._results.explain.labels import Mask, Switch, switch_at
from otelvoice.analysis._results.explain.series import FAILED, UNANSWERED, WAIT, Measure
from otelvoice.analysis._results.worst import commonest_failure
from otelvoice.analysis._turns.table import Floats

Kind = Literal["slower", "faster", "mix", "unanswered", "errors"]

_SMALLEST_MS, _SMALLEST_SHARE = 25, 0.03  # of the median wait
_SMALLEST_RATE = 0.01
_MOVED_Z, _SMALLEST_PART = 3.0, 0.1


@dataclass(frozen=True)
class Shift:
    """Means in ms, or shares of turns."""

    before: float
    after: float

    @property
    def change(self) -> float:
        return self.after - self.before


@dataclass(frozen=True)
class Mix:
    share: Shift  # of turns that have the label
    extra_ms: float  # how much longer those turns wait than the others


@dataclass(frozen=True)
class Change:
    kind: Kind | None = None
    since_unix_ms: float | None = None
    until_unix_ms: float | None = None  # None while it goes on
    where: dict[str, str] = field(default_factory=dict)
    stages: list[str] = field(default_factory=list)
    change_ms: float | None = None
    stage_ms: dict[str, Shift] = field(default_factory=dict)
    path_ms: dict[str, Shift] = field(default_factory=dict)  # the work that moved the first stage
    unanswered: Shift | None = None
    failed: Shift | None = None
    what_failed: str | None = None  # the commonest error of the affected turns
    mix: Mix | None = None
    at_that_time: list[Switch] = field(default_factory=list)
    gradual: bool = False
    estimated: bool = False
    since_turn: int | None = None  # the same times as places among the turns, from 1
    until_turn: int | None = None
    affected_turns: int = 0

    @property
    def is_over(self) -> bool:
        return self.until_turn is not None

    @property
    def is_worse(self) -> bool:
        rates = (shift.change > 0 for shift in (self.unanswered, self.failed) if shift)
        return (self.change_ms or 0) > 0 or any(rates)


def is_noticeable(ms: float, usual_ms: float) -> bool:
    return abs(ms) >= max(_SMALLEST_MS, _SMALLEST_SHARE * usual_ms)


def change_of(found: Finding) -> Change | None:
    """None if it is too small for a caller to notice."""
    change_ms, stages = _time_moved(found)
    if change_ms is not None and not is_noticeable(change_ms, found.series.usual_ms):
        change_ms, stages = None, {}
    unanswered, failed = _rate(found, UNANSWERED), _rate(found, FAILED)
    kind: Kind
    if unanswered and (unanswered.change > 0 or change_ms is None):
        kind = "unanswered"
    elif change_ms is not None:
        kind = "slower" if change_ms > 0 else "faster"
    elif failed:
        kind = "errors"
    else:
        return None
    return replace(
        when_and_who(found),
        kind=kind,
        stages=list(stages),
        change_ms=change_ms,
        stage_ms=stages,
        path_ms=_work_that_moved(found, *next(iter(stages.items()))) if stages else {},
        unanswered=unanswered,
        failed=failed,
        what_failed=_commonest_failure(found) if unanswered or failed else None,
    )


def when_and_who(found: Finding) -> Change:
    series, affected = found.series, found.group & found.during
    times = series.time if series.has_times else None
    switches = (
        switch_at(label, found.start, found.usable, series.calls) for label in series.labels
    )
    labels = [(series.labels[place], code) for place, code in found.where]
    return Change(
        since_unix_ms=None if times is None else float(times[found.start]),
        until_unix_ms=float(times[found.end]) if found.has_ended and times is not None else None,
        where={label.key: label.label.values[code - 1] for label, code in labels},
        at_that_time=list(filter(None, switches)),
        estimated=bool(series.turns.take(affected).estimates(WAIT).any()),
        since_turn=int(series.places[found.start]) + 1,
        until_turn=int(series.places[found.end]) + 1 if found.has_ended else None,
        affected_turns=round(float(series.stands_for[affected].sum())),
    )


def mix_of(found: Finding, members: Mask) -> Mix:
    series, wait = found.series, found.series.measures[WAIT]
    weights, waits = series.stands_for * wait.known, found.capped(wait, wait.raw)
    shares = (_mean(members, weights * side) for side in (~found.during, found.during))
    # They are compared at the time when both are common.
    side = max(
        (found.during, ~found.during), key=lambda s: min((s & m).sum() for m in (members, ~members))
    )
    own, others = (_mean(waits, weights * side * some) for some in (members, ~members))
    return Mix(Shift(*(round(share, 4) for share in shares)), round(own - others, 1))


def _mean(values: Floats | Mask, weights: Floats) -> float:
    return float(values @ weights / max(weights.sum(), 1e-9))


def _size(found: Finding, measure: Measure, values: Floats) -> tuple[float, float]:
    """With its standard error. The guarded figure is noisier, so it is used only where needed."""
    values = found.capped(measure, values)
    plain, guarded = found.plain(measure, values), found.guarded(measure, values)
    apart_by_chance = 2.5 * math.sqrt(max(guarded.error**2 - plain.error**2, plain.error**2 / 4))
    chosen = guarded if abs(guarded.size - plain.size) > apart_by_chance else plain
    return chosen.size, chosen.error


def _time_moved(found: Finding) -> tuple[float | None, dict[str, Shift]]:
    measures = found.series.measures
    if WAIT not in measures or not replace(found, measure=measures[WAIT]).has_enough_calls():
        return None, {}
    sizes = {name: _size(found, m, m.adjusted) for name, m in measures.items() if name in STAGES}
    moved = {
        name: size
        for name, (size, error) in sizes.items()
        if name == found.measure.name or abs(size) > _MOVED_Z * error
    }
    largest = max(map(abs, moved.values()), default=0)
    moved = {name: ms for name, ms in moved.items() if abs(ms) >= _SMALLEST_PART * largest}
    # The stages that did not move would only add noise, so they count if together they did.
    wait = measures[WAIT]
    rest, error = _size(found, wait, wait.adjusted - sum(measures[n].adjusted for n in moved))
    is_rest_real = abs(rest) > _MOVED_Z * error or (found.measure is wait and not moved)
    if not (moved or is_rest_real):
        return None, {}
    total = sum(moved.values()) + rest * is_rest_real
    stages = {}
    for name in sorted(moved, key=lambda name: -abs(moved[name])):
        measure = measures[name]
        weights = measure.weights * found.group * found.during
        after = _mean(found.capped(measure, measure.raw), weights)
        stages[name] = Shift(round(max(after - moved[name], 0), 1), round(after, 1))
    return round(total, 1), stages


def _work_that_moved(found: Finding, stage: str, shift: Shift) -> dict[str, Shift]:
    """A stage can hold more than its name says, as the LLM's holds tool calls."""
    turns = found.series.turns
    weights = found.series.measures[stage].weights * found.group * found.usable
    if not (turns["path"] > 0)[weights > 0].all():
        return {}
    moved = {}
    for kind in turns.path_kinds():
        if STAGE_OF_KIND.get(kind, stage) == stage and kind not in (stage, "llm", "untraced"):
            ms = found.capped(found.series.measures[stage], turns.path_column(kind))
            means = (_mean(ms, weights * side) for side in (~found.during, found.during))
            part = Shift(*(round(mean, 1) for mean in means))
            if part.change * shift.change > shift.change**2 / 2:
                moved[kind] = part
    return moved


def _rate(found: Finding, name: str) -> Shift | None:
    measure = found.series.measures.get(name)
    if measure is None or not replace(found, measure=measure).has_enough_calls():
        return None
    if measure is not found.measure and found.plain(measure, measure.scores).z < _MOVED_Z + 0.5:
        return None
    weights = found.series.stands_for * found.group * measure.known
    shift = Shift(
        *(round(_mean(measure.raw, weights * s), 4) for s in (~found.during, found.during))
    )
    return shift if abs(shift.change) >= _SMALLEST_RATE else None


def _commonest_failure(found: Finding) -> str | None:
    turns = found.series.turns
    is_bad = (turns["failed"] > 0) | turns.has_status("no_reply")
    return commonest_failure(turns.take(found.group & found.during & is_bad))
