"""Predicts the wait after a given change, after halving each kind of work, or with caches."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from otelvoice._model.record import Record
from otelvoice._model.turn import TurnFacts
from otelvoice._support.errors import UserError
from otelvoice._support.text import suggest
from otelvoice.analysis._results.budget import Budget
from otelvoice.analysis._results.replay import (
    KIND_OF_STAGE,
    Changes,
    can_replay,
    predict,
    predict_wait,
)
from otelvoice.analysis._results.report import Report, build_report
from otelvoice.analysis._turns.statistics import Sample
from otelvoice.analysis._turns.table import Turn, TurnTable

_SKIPPED_BY_CACHE = {"text": ("llm", "text_buffer"), "audio": ("tts",)}  # in order of lookup


@dataclass(frozen=True)
class Gain:
    kind: str
    p50_change_ms: float
    p95_change_ms: float


@dataclass(frozen=True)
class CacheOutcome:
    """Mean waits, with the caches before this one in place."""

    cache: str
    hit_rate: float
    lookup_ms: float
    without_ms: float
    hit_ms: float
    miss_ms: float
    mean_ms: float
    pays: bool
    break_even_hit_rate: float | None  # None if not even a hit is faster


@dataclass(frozen=True)
class WhatIf:
    cut_ms: dict[str, float]
    scale: dict[str, float]
    before: dict[str, float | None]
    replayed: int
    chained: int
    ranking: list[Gain]
    caches: list[CacheOutcome]


@dataclass(frozen=True, kw_only=True)
class Prediction(Report):
    whatif: WhatIf


def what_if(
    table: TurnTable,
    cut_ms: Mapping[str, float],
    scale: Mapping[str, float],
    caches: Mapping[str, tuple[float, float]],
    by: Sequence[str] = (),
    budget: Budget | None = None,
    most_groups: int | None = None,
) -> Prediction:
    answered = table.timed.turns()
    if not answered:
        raise UserError("no answered turn has a wait, so there is nothing to replay")
    kinds = _kinds(answered)
    changes = Changes(_checked(scale, kinds, least=0), _checked(cut_ms, kinds, least=-math.inf))
    predicted = (
        TurnTable.of([predict(*turn, changes) for turn in table.turns()])
        if cut_ms or scale
        else table
    )
    replayed = sum(can_replay(*turn) for turn in answered)
    before = table.sample("wait_ms")
    details = WhatIf(
        dict(changes.cut_ms),
        dict(changes.scale),
        before={f"p{percent}": before.percentile(percent) for percent in (50, 95, 99)},
        replayed=replayed,
        chained=len(answered) - replayed,
        ranking=[] if cut_ms or scale or caches else _rank(answered, kinds),
        caches=_weigh_caches(answered, changes, caches),
    )
    report = build_report(predicted, by, budget, most_groups=most_groups)
    if predicted is not table:  # the settings are those from before the change
        report = replace(report, advice=[], settings={})
    return Prediction(**vars(report), whatif=details)


def _wait_of(record: Record) -> float:
    return record.wait_ms or 0.0


def _kinds(turns: Sequence[Turn]) -> list[str]:
    kinds: set[str] = set()
    for record, facts in turns:
        stages = (stage for stage, ms in record.stages.items() if ms is not None)
        kinds.update(record.path or (), (KIND_OF_STAGE.get(stage, stage) for stage in stages))
        kinds.update(work.kind for work in (facts.work if facts else ()) if not work.is_part)
        kinds.update(["text_buffer"] * (facts is not None and "first_text" in record.at))
    return sorted(kinds)


def _checked(given: Mapping[str, float], kinds: list[str], least: float) -> dict[str, float]:
    checked = {KIND_OF_STAGE.get(name, name): float(value) for name, value in given.items()}
    for kind, value in checked.items():
        if kind not in kinds:
            raise UserError(f"these turns have no work of the kind {kind!r}{suggest(kind, kinds)}")
        if not (value >= least and abs(value) < 1e6):
            raise UserError(f"{kind}={value:g} is not a possible change")
    return checked


def _rank(turns: Sequence[Turn], kinds: list[str]) -> list[Gain]:
    def percentiles(waits: list[float]) -> list[float]:
        sample = Sample(waits)
        return [sample.percentile(percent) or 0 for percent in (50, 95)]

    def halved(record: Record, facts: TurnFacts | None, kind: str) -> float:
        if record.path and kind not in record.path:  # work off the path does not affect the wait
            return _wait_of(record)
        return predict_wait(record, facts, Changes(scale={kind: 0.5}))

    before = percentiles([_wait_of(record) for record, _ in turns])
    gains = []
    for kind in kinds:
        after = percentiles([halved(record, facts, kind) for record, facts in turns])
        gains.append(Gain(kind, round(after[0] - before[0], 3), round(after[1] - before[1], 3)))
    return sorted(gains, key=lambda gain: (gain.p95_change_ms, gain.p50_change_ms))


def _weigh_caches(
    turns: Sequence[Turn], changes: Changes, caches: Mapping[str, tuple[float, float]]
) -> list[CacheOutcome]:
    for name, (rate, lookup) in caches.items():
        if name not in _SKIPPED_BY_CACHE:
            raise UserError(f"{name!r} is not a cache{suggest(name, _SKIPPED_BY_CACHE)}")
        if not (0 <= rate <= 1 and 0 <= lookup < 1e6):
            raise UserError(f"the {name} cache needs a hit rate from 0 to 1, and a lookup in ms")
    outcomes = []
    chances: dict[tuple[str, ...], float] = {(): 1.0}  # of each set of earlier caches hitting
    lookups = 0.0
    for name in [name for name in _SKIPPED_BY_CACHE if name in caches]:
        rate, lookup = caches[name]
        without, hit = (
            lookups
            + sum(p * _mean_wait(turns, changes, hits + extra) for hits, p in chances.items())
            for extra in ((), (name,))
        )
        saving = without - hit
        mean = without + lookup - rate * saving
        outcomes.append(
            CacheOutcome(
                name,
                rate,
                lookup,
                without_ms=round(without, 3),
                hit_ms=round(hit + lookup, 3),
                miss_ms=round(without + lookup, 3),
                mean_ms=round(mean, 3),
                pays=mean < without,
                break_even_hit_rate=round(lookup / saving, 4) if saving > lookup else None,
            )
        )
        hitting = {(*hits, name): p * rate for hits, p in chances.items()}
        chances = {hits: p * (1 - rate) for hits, p in chances.items()} | hitting
        lookups += lookup
    return outcomes


def _mean_wait(turns: Sequence[Turn], changes: Changes, hits: tuple[str, ...]) -> float:
    waits = []
    for record, facts in turns:
        # A text cache is asked once the answer is decided, so it saves only what comes after that.
        is_marked = "text" in hits and {"decided", "first_text"} <= record.at.keys()
        skipped = [
            k for hit in hits for k in _SKIPPED_BY_CACHE[hit] if not (is_marked and hit == "text")
        ]
        now = Changes({**changes.scale, **dict.fromkeys(skipped, 0)}, changes.cut_ms)
        predicted = predict(record, facts, now)
        at = predicted.at if "decided" in predicted.at else record.at
        waits.append(
            _wait_of(predicted) - (max(at["first_text"] - at["decided"], 0) if is_marked else 0)
        )
    return float(np.mean(waits))
