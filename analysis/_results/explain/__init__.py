"""What changed, for whom, and since when. docs/guides/explain.md gives the method."""

from collections.abc import Container, Iterator
from dataclasses import dataclass, field

import numpy as np

from otelvoice._support.cancelling import stop_if_abandoned
from otelvoice.analysis._results.explain.change import Change, change_of
from otelvoice.analysis._results.explain.confirm import Finding, confirm
from otelvoice.analysis._results.explain.labels import FEWEST_CALLS, Mask
from otelvoice.analysis._results.explain.scan import Scan
from otelvoice.analysis._results.explain.series import WAIT, Series
from otelvoice.analysis._results.explain.slow_changes import (
    Drift,
    as_mix,
    drift_of,
    gradual_change,
    mix_change,
)
from otelvoice.analysis._turns.traffic import Traffic

EXPLANATION_FORMAT = 1
_MOST_CHANGES, _MOST_TESTED = 3, 8
_ENOUGH_CALLS = 30


@dataclass(frozen=True)
class Explanation(Change):
    """The main change, if there is one, and what was searched."""

    changed: bool = False
    text: str = ""  # the answer in words, which the view adds
    others: list[Change] = field(default_factory=list)
    drift: Drift | None = None  # a slow rise and fall, which is not counted as a change
    turns: dict[str, int] = field(default_factory=dict)
    turns_searched: int = 0
    calls_searched: int = 0
    labels_searched: list[str] = field(default_factory=list)
    first_unix_ms: float | None = None
    last_unix_ms: float | None = None
    format: int = EXPLANATION_FORMAT

    @property
    def could_search(self) -> bool:
        return self.calls_searched >= 2 * FEWEST_CALLS

    @property
    def has_few_calls(self) -> bool:
        return self.calls_searched < _ENOUGH_CALLS


def explain(traffic: Traffic) -> Explanation:
    """The turns must be in time order. If some have a time of day, the others are left out."""
    counts = traffic.sampled_from or traffic.turns.counts()
    has_time = ~np.isnan(traffic.turns["time"])
    if has_time.any() and not has_time.all():
        traffic = traffic.take(has_time)
    if not traffic.turns:
        return Explanation(turns=counts)
    series = Series(traffic)
    changes, drift = [], None
    if series.call_count >= 2 * FEWEST_CALLS:
        changes = sorted(_changes(series), key=_urgency)
        drift = None if changes else drift_of(series)
        if drift and (climb := gradual_change(series, drift)):
            changes, drift = [climb], None
    return Explanation(
        **vars(changes[0]) if changes else {},
        changed=bool(changes),
        others=changes[1 : 1 + _MOST_CHANGES],
        drift=drift,
        turns=counts,
        turns_searched=len(series),
        calls_searched=series.call_count,
        labels_searched=[label.key for label in series.labels],
        first_unix_ms=float(traffic.turns["time"][0]) if series.has_times else None,
        last_unix_ms=float(traffic.turns["time"][-1]) if series.has_times else None,
    )


def _changes(series: Series) -> Iterator[Change]:
    scan, usable = Scan(series), np.ones(len(series), np.bool_)
    for _ in range(_MOST_CHANGES):
        if not (best := _best_change(series, scan, usable)):
            break
        found, change = best
        is_a_new_normal = not found.where and not found.has_ended
        yield from _with_earlier_change(found, change, scan) if is_a_new_normal else [change]
        # Search again without the turns that it explains. After a step for everyone, only what
        # came later can still be news.
        usable = usable & (found.during if is_a_new_normal else ~(found.group & found.during))
    if mix := mix_change(series, scan):
        yield mix


def _with_earlier_change(step: Finding, change: Change, scan: Scan) -> list[Change]:
    """A small step can be the clearest, and must not hide a large earlier one in another stage."""
    series = step.series
    explained = {WAIT, step.measure.name, *change.stages}
    if best := _best_change(series, scan, step.usable, explained):
        found, earlier = best
        # A few turns at the very start are a weak baseline, and chance would outrank the step.
        is_earlier = len(series) // 10 <= found.start < step.start - len(series) // 20
        if is_earlier and explained.isdisjoint(earlier.stages[:1]):
            is_larger = _cost(earlier) > 2 * _cost(change)
            return [earlier, change] if is_larger else [change, earlier]
    return [change]


def _cost(change: Change) -> float:
    """In ms that callers waited. Turns that fail cost more than any wait."""
    if change.kind in ("unanswered", "errors"):
        return np.inf
    return abs(change.change_ms or 0) * change.affected_turns


def _best_change(
    series: Series, scan: Scan, usable: Mask, explained: Container[str] = ()
) -> tuple[Finding, Change] | None:
    candidates = [c for c in scan.candidates(usable) if c.measure.name not in explained]
    # Under a drift, the candidates for everyone would crowd out those for groups.
    kinds = [[c for c in candidates if bool(c.where) == kind][:_MOST_TESTED] for kind in (0, 1)]
    for candidate in sorted(kinds[0] + kinds[1], key=lambda candidate: -candidate.promise):
        stop_if_abandoned()
        found = confirm(series, candidate, usable)
        if found and (change := change_of(found)):
            is_mix = change.kind in ("slower", "faster") and _are_new_callers(found)
            return found, as_mix(found) if is_mix else change
    return None


def _are_new_callers(found: Finding) -> bool:
    """Callers who were not there before have not got slower, however long they wait."""
    labels = ((found.series.labels[place], code) for place, code in found.where)
    soon_after = len(found.series) // 10
    return any(
        label.is_of_callers and found.start < label.first_seen.get(code, -soon_after) + soon_after
        for label, code in labels
    )


def _urgency(change: Change) -> tuple[bool, bool, bool]:
    """What is worse and still goes on comes first. Otherwise the clearest does."""
    return not change.is_worse, change.is_over, change.kind == "mix"
