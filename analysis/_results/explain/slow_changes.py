"""What moves the wait without any stage having stepped: the mix of callers, and drift."""

from dataclasses import dataclass, replace

import numpy as np

from otelvoice._model.record import STAGES
from otelvoice.analysis._results.explain.change import (
    Change,
    Shift,
    is_noticeable,
    mix_of,
    when_and_who,
)
from otelvoice.analysis._results.explain.confirm import Finding, confirm_mix
from otelvoice.analysis._results.explain.scan import Scan
from otelvoice.analysis._results.explain.series import WAIT, Measure, Series
from otelvoice.analysis._turns.statistics import median
from otelvoice.analysis._turns.table import Floats, Indices

_SHOWS_IN_THE_WAIT_Z = 2.0
_PARTS, _CALLS_A_PART = 8, 8
_DRIFT_Z = 5.0
_MORE_THAN_A_DAILY_CYCLE = 1.4


@dataclass(frozen=True)
class Drift:
    """The median wait in the quickest and the slowest eighth of the turns, by time."""

    low_ms: float
    high_ms: float
    is_mix: bool  # the mix of callers accounts for most of it


def mix_change(series: Series, scan: Scan) -> Change | None:
    """Looks for a step in the wait that the callers' labels alone would predict."""
    wait = series.measures.get(WAIT)
    if wait is None or not np.ptp(wait.mix) > 0:
        return None
    weights, ms = series.weights(wait.mix, wait.known), wait.mix * series.usual_ms
    predicted = Measure("mix", wait.known, weights, wait.mix, wait.mix * 0, ms, ms)
    everyone = np.ones(len(series), np.bool_)
    for candidate in sorted(scan.for_everyone(predicted, weights), key=lambda c: -c.promise):
        if found := confirm_mix(series, candidate, everyone):
            raw = found.plain(wait, wait.scores + wait.mix)
            is_seen = (
                raw.size * np.sign(found.change_in(everyone)) > _SHOWS_IN_THE_WAIT_Z * raw.error
            )
            if is_seen and is_noticeable(found.change_in(everyone), series.usual_ms):
                return as_mix(replace(found, where=(_main_cause(found),)))
    return None


def as_mix(found: Finding) -> Change:
    """`found.where` names the callers who became more common."""
    members = np.ones(len(found.series), np.bool_)
    for place, code in found.where:
        members &= found.series.labels[place].label.codes == code
    wait, whole = found.series.measures[WAIT], replace(found, where=())
    change = when_and_who(found)
    return replace(
        change,
        kind="mix",
        change_ms=round(whole.plain(wait, whole.capped(wait, wait.raw)).size, 1),
        mix=mix_of(whole, members),
        at_that_time=[one for one in change.at_that_time if one.label not in change.where],
    )


def _main_cause(found: Finding) -> tuple[int, int]:
    """The value whose share moved the wait most. Of two that trade places, the one that grew."""
    wait = found.series.measures[WAIT]
    parts: dict[tuple[int, int], float] = {}
    logs = wait.scores + wait.mix
    for place, label in enumerate(found.series.labels):
        if not label.is_of_callers:
            continue
        shares, extras = [], np.zeros(label.size)
        for side in (~found.during, found.during):
            weights = found.series.stands_for * wait.known * side
            sizes = np.bincount(label.codes, weights, label.size)
            shares.append(sizes / sizes.sum())
            excess = weights * (logs - np.average(logs, weights=weights))
            extras += np.bincount(label.codes, excess, label.size)
        growth, common = shares[1] - shares[0], np.bincount(label.codes, None, label.size) + 1
        moved = np.abs(growth * extras / common) / np.maximum(1 - (shares[0] + shares[1]) / 2, 0.05)
        moved *= np.where(growth > 0, 1, 0.5)
        parts |= {(place, code): moved[code] for code in range(1, label.size)}
    return max(parts, key=parts.__getitem__)


def drift_of(series: Series) -> Drift | None:
    wait = series.measures.get(WAIT)
    if wait is None or series.calls_among(wait.known) < _PARTS * _CALLS_A_PART:
        return None
    medians = _medians(series, wait.raw)
    low, high = int(medians.argmin()), int(medians.argmax())
    effect = _between(series, low, high).plain(wait, wait.scores + wait.mix)
    if effect.size < _DRIFT_Z * effect.error or not is_noticeable(np.ptp(medians), series.usual_ms):
        return None
    is_mix = _between(series, low, high).plain(wait, wait.mix).size > effect.size / 2
    return Drift(round(medians[low], 1), round(medians[high], 1), is_mix)


def gradual_change(series: Series, drift: Drift) -> Change | None:
    """A climb that is too large for a daily cycle, and that has not come down again."""
    wait = series.measures[WAIT]
    medians = _medians(series, wait.raw)
    rise = medians[-1] - medians[0]
    is_climb = medians[-1] > _MORE_THAN_A_DAILY_CYCLE * medians[0]
    if drift.is_mix or not is_climb or drift.high_ms - drift.low_ms > 1.2 * rise:
        return None
    last_usual = int(np.flatnonzero(medians <= medians[0] + rise / 10)[-1])
    found = _between(series, 0, _PARTS - 1)
    stages = {}
    for name in series.measures.keys() & set(STAGES):
        values = found.capped(series.measures[name], series.measures[name].raw)
        sides = (found.usable & wait.known & side for side in (~found.during, found.during))
        stages[name] = Shift(*(round(float(values[side].mean()), 1) for side in sides))
    moved = sorted(
        (n for n in stages if stages[n].change > rise / 10), key=lambda n: -stages[n].change
    )
    start = int(_parts(series)[last_usual][-1])
    return replace(
        when_and_who(replace(found, start=start, usable=np.ones(len(series), np.bool_))),
        kind="slower",
        gradual=True,
        change_ms=round(found.plain(wait, found.capped(wait, wait.raw)).size, 1),
        stages=moved,
        stage_ms={name: stages[name] for name in moved},
    )


def _parts(series: Series) -> list[Indices]:
    return np.array_split(np.flatnonzero(series.measures[WAIT].known), _PARTS)


def _medians(series: Series, values: Floats) -> Floats:
    return np.array([median(values[part]) for part in _parts(series)])


def _between(series: Series, one: int, other: int) -> Finding:
    """The `other` part of the turns against the `one`."""
    parts, usable = _parts(series), np.zeros(len(series), np.bool_)
    usable[parts[one]] = usable[parts[other]] = True
    end = len(series) if other == _PARTS - 1 else int(parts[other][-1]) + 1
    return Finding(series, series.measures[WAIT], (), int(parts[other][0]), end, usable)
