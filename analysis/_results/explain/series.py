"""The turns as the search sees them: in time order, with the mix of callers taken out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from otelvoice._model.coverage import OWED_AN_ANSWER
from otelvoice._model.record import STAGES
from otelvoice._model.settings import SETTING_PREFIX
from otelvoice._support.cancelling import stop_if_abandoned
from otelvoice.analysis._results.explain.additive import AdditiveModel
from otelvoice.analysis._results.explain.labels import Mask, searched
from otelvoice.analysis._turns.effects import call_weights
from otelvoice.analysis._turns.statistics import median, nearest_rank, ranked
from otelvoice.analysis._turns.table import Floats, Indices, TurnTable
from otelvoice.analysis._turns.traffic import COMMON_VALUES, Label, Traffic

WAIT, UNANSWERED, FAILED = "wait_ms", "no_reply", "failed"
MOST_TURNS = 30_000  # of more, about this many are searched

_MOST_LABELS = 12
_FEW = 20  # values: with more, and none of them on three calls, a label only names callers
_PERIODS = 32
_FLOOR = 0.05  # of the median wait; added before taking logarithms, so that 0 has one
_AGES_MS = (1, 4e3, 8e3, 16e3, 32e3, 64e3, 128e3, 256e3)


@dataclass(frozen=True)
class Measure:
    """A stage's time, the wait or a rate, with a value for each turn. Only `known` ones count."""

    name: str
    known: Mask
    weights: Floats  # 0 where it is not known
    scores: Floats  # what is tested: logarithms of times, which tame long tails
    mix: Floats  # what the caller's labels had added to `scores`
    adjusted: Floats  # in ms, or 0 and 1
    raw: Floats
    trust: float = 1.0  # evidence is scaled by this, as the labels' parts fit some noise too

    @property
    def is_rate(self) -> bool:
        return self.name in (UNANSWERED, FAILED)


class Series:
    def __init__(self, traffic: Traffic) -> None:
        """The turns must be in time order, and either all have a time of day or none."""
        labels = {key: traffic.label(key) for key in traffic.keys}
        labels = _worth_searching(labels)
        kept, self.stands_for = _thinned(traffic.turns, list(labels.values()))
        self.places = np.flatnonzero(kept)
        turns = self.turns = traffic.turns.take(self.places)
        self.has_times = not np.isnan(turns["time"][0])
        self.time = turns["time"] if self.has_times else self.places.astype(np.float64)
        self.calls, starts = _calls_in_order(turns)
        self.call_count = len(starts)
        lottery = _lottery(turns, salt=7)
        self.labels = [
            searched(
                key,
                Label(one.values, one.codes[kept].astype(np.intp), one.distinct),
                self.calls,
                lottery,
            )
            for key, one in labels.items()
        ]
        self.labels = [one for one in self.labels if one.codes.any() or one.label.distinct <= _FEW]
        self.edges = _edges(len(turns))
        self.periods = np.repeat(np.arange(len(self.edges) - 1), np.diff(self.edges))
        timed = turns.has_status("answered") & ~np.isnan(turns[WAIT])
        self.usual_ms = median(turns[WAIT][timed]) if timed.any() else 0.0
        ages = np.searchsorted(_AGES_MS, self.time - self.time[starts][self.calls], "right")
        self.measures = {m.name: m for m in (*self._times(timed, ages), *self._rates())}

    def __len__(self) -> int:
        return len(self.time)

    def calls_among(self, turns: Mask) -> int:
        return int(np.count_nonzero(np.bincount(self.calls[turns])))

    def _times(self, timed: Mask, ages: Indices) -> Iterator[Measure]:
        if not timed.any():
            return
        columns = {name: np.nan_to_num(self.turns[name]) * timed for name in (WAIT, *STAGES)}
        if not any(columns[stage].any() for stage in STAGES if stage != "unattributed"):
            columns = {WAIT: columns[WAIT]}
        floor = _FLOOR * self.usual_ms + 1
        of_callers = [one.codes for one in self.labels if one.is_of_callers]
        # The first turns of a call are often slow, and the latest calls have had no others yet.
        model = AdditiveModel(self.periods, ages, of_callers, self.calls, timed)
        for name, ms in columns.items():
            stop_if_abandoned()
            if np.ptp(ms[timed]) > 0:
                logs = np.log(np.maximum(ms, 0) + floor)
                labels = model.labels_that_matter(logs)
                age, mix = model.parts(logs, labels)
                scores, capped = logs - age - mix, np.minimum(ms, percentile(ms[timed], 99))
                adjusted = ms - sum(model.parts(capped, labels))
                weights, trust = self.weights(scores, timed), model.trust(labels)
                yield Measure(name, timed, weights, scores, mix, adjusted, ms, trust)

    def _rates(self) -> Iterator[Measure]:
        everyone = np.ones(len(self), np.bool_)
        for name, known, hits in (
            (UNANSWERED, self.turns.has_status(*OWED_AN_ANSWER), self.turns.has_status("no_reply")),
            (FAILED, everyone, self.turns["failed"] > 0),
        ):
            if 0 < hits.sum() < known.sum():
                values = hits.astype(np.float64)
                weights = self.weights(values, known)
                yield Measure(name, known, weights, values, values * 0, values, values)

    def weights(self, values: Floats, known: Mask) -> Floats:
        weights = np.zeros(len(self))
        weights[known] = call_weights(values[known], self.calls[known])
        return weights


def percentile(values: Floats, percent: int) -> float:
    return ranked(values, [nearest_rank(percent, len(values))])[0]


def _worth_searching(labels: dict[str, Label]) -> dict[str, Label]:
    """Those that divide the turns. A label with few values comes before one with many.

    Live tracing adds a dozen settings, and some are missing from a greeting, so they come later.
    """

    def rank(key: str) -> tuple[bool, bool, bool, int]:
        distinct = labels[key].distinct
        return distinct == 1, distinct > COMMON_VALUES, key.startswith(SETTING_PREFIX), distinct

    varied = [
        key
        for key, one in labels.items()
        if len(one.values) > 1
        or (one.values and not one.codes.all() and not key.startswith(SETTING_PREFIX))
    ]
    return {key: labels[key] for key in sorted(varied, key=rank)[:_MOST_LABELS]}


def _thinned(turns: TurnTable, labels: Sequence[Label]) -> tuple[Mask, Floats]:
    """Whole calls at random, but more of the latest ones and of those with rare labels.

    Also returns how many turns each one that is kept stands for.
    """
    count = len(turns)
    if count <= MOST_TURNS:
        return np.ones(count, np.bool_), np.ones(count)
    chance = MOST_TURNS / 2 / count + MOST_TURNS / 20 / np.arange(count, 0, -1)
    for label in labels:
        sizes = np.bincount(label.codes)
        quota = MOST_TURNS / 2 / len(labels) / len(sizes)
        if sizes[sizes > 0].min() < quota * count / (MOST_TURNS / 2):
            np.maximum(chance, (quota / np.maximum(sizes, 1))[label.codes], out=chance)
    kept = _lottery(turns, salt=1) < chance
    return kept, 1 / np.minimum(chance[kept], 1)


def _lottery(turns: TurnTable, salt: int) -> Floats:
    """From 0 to 1, and the same for all the turns of a call."""
    call = turns["call"]
    numbers = np.where(call, call, np.arange(len(turns))).astype(np.uint64)
    return numbers * np.uint64(0x9E3779B97F4A7C15 + 2 * salt * 0x632BE59BD9B4E01) / 2.0**64


def _calls_in_order(turns: TurnTable) -> tuple[Indices, Indices]:
    """Each turn's call, and each call's first turn. One call cannot show how calls differ."""
    calls = turns.calls if turns.calls.any() else np.arange(len(turns))
    firsts = np.unique(calls, return_index=True)[1]
    return np.argsort(np.argsort(firsts))[calls], np.sort(firsts)


def _edges(count: int) -> Indices:
    """Periods of equal numbers of turns, and shorter ones near the end."""
    even = np.linspace(0, count, _PERIODS + 1)
    late = count - count / _PERIODS / 2.0 ** np.arange(1, 9)
    return np.unique(np.concatenate([even, late[late < count - 2]]).astype(np.intp))
