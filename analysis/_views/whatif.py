"""A prediction, in words."""

from otelvoice._support.numbers import counted, milliseconds
from otelvoice.analysis._results.whatif import CacheOutcome, Prediction, WhatIf
from otelvoice.analysis._views.layout import Cell, Table, View
from otelvoice.analysis._views.report import figures_view
from otelvoice.analysis._views.wording import figure, name_in_sentence, name_of, series


def prediction_view(result: Prediction) -> View:
    whatif, view = result.whatif, View()
    if whatif.cut_ms or whatif.scale:
        view += figures_view(result, (_prediction(result), "bold"))
    if whatif.ranking:
        view += _ranking(whatif)
    if whatif.caches:
        view += _caches(whatif.caches)
    if whatif.chained:
        warning = (
            f"{counted(whatif.chained, 'turn')} had no spans to replay, so each stage was taken to "
            "hold up the next. That overstates the saving where work ran in parallel."
        )
        view.append([(warning, "warn")])
    return view


def _prediction(result: Prediction) -> str:
    whatif, wait = result.whatif, result.metrics["wait_ms"]
    changes = [
        f"{name_in_sentence(kind)} taking {by:g} times as long" for kind, by in whatif.scale.items()
    ]
    changes += [
        f"{name_in_sentence(kind)} {milliseconds(abs(ms))} ms {'slower' if ms < 0 else 'faster'}"
        for kind, ms in whatif.cut_ms.items()
    ]
    p50, p95 = (
        f"from {milliseconds(whatif.before[at])} to {figure(ms, wait.estimated)} ms"
        for at, ms in (("p50", wait.p50), ("p95", wait.p95))
    )
    return (
        f"With {series(changes)}, the wait would go {p50} at the median (p50), and {p95} at p95. "
        "Every figure below is a prediction."
    )


def _ranking(whatif: WhatIf) -> View:
    rows: list[list[Cell]] = []
    for gain in whatif.ranking:
        saved = (milliseconds(-ms) for ms in (gain.p50_change_ms, gain.p95_change_ms))
        rows.append([name_of(gain.kind), *saved, (gain.kind, "dim")])
    p50, p95 = (milliseconds(whatif.before[at]) for at in ("p50", "p95"))
    best = whatif.ranking[0]
    saving = milliseconds(-best.p95_change_ms)
    opening: list[Cell] = [
        (f"Halving {name_in_sentence(best.kind)} would save the most: {saving} ms at p95.", "bold"),
        f"The wait is now {p50} ms at the median (p50), and {p95} ms at p95.",
    ]
    header = ["If this took half as long", "ms saved at p50", "at p95", "name for --cut"]
    return [opening, Table(header, rows, "<>><")]


def _caches(caches: list[CacheOutcome]) -> View:
    rows = [["no cache", "", "", "", "", milliseconds(caches[0].without_ms)]]
    verdicts: list[Cell] = []
    for place, cache in enumerate(caches):
        waits = map(milliseconds, (cache.lookup_ms, cache.hit_ms, cache.miss_ms, cache.mean_ms))
        rows.append(["both" if place else f"{cache.cache} cache", f"{cache.hit_rate:.0%}", *waits])
        verdicts.append(_cache_verdict(cache, "the text cache alone" if place else "no cache"))
    header = ["Mean wait (ms) with", "hit rate", "lookup", "on a hit", "on a miss", "overall"]
    return [verdicts, Table(header, rows, "<>>>>>")]


def _cache_verdict(cache: CacheOutcome, without: str) -> Cell:
    name, ms = f"The {cache.cache} cache", milliseconds(abs(cache.mean_ms - cache.without_ms))
    if cache.pays:
        return f"{name} pays: the mean wait is {ms} ms shorter than with {without}.", "good"
    needs = cache.break_even_hit_rate
    cure = f"It needs a hit rate over {needs:.0%}." if needs else "No hit rate would make it pay."
    return (
        f"{name} does not pay: the mean wait is {ms} ms longer than with {without}. {cure}",
        "bad",
    )
