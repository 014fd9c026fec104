"""A comparison and a prediction, laid out for a terminal."""

from otelvoice._support.numbers import counted, milliseconds, signed
from otelvoice.analysis._results.compare import Change, Comparison
from otelvoice.analysis._results.whatif import CacheOutcome, Prediction, WhatIf
from otelvoice.analysis._views.report import join_sections, render_report
from otelvoice.analysis._views.terminal import Cell, Style, Tone, interval_text

TONES: dict[str, Tone] = {"faster": "good", "slower": "bad", "unclear": "warn"}


def comparison_headline(result: Comparison) -> str:
    subject = "Unclear" if result.verdict == "unclear" else f"B is {result.verdict} than A"
    return f"{subject}: {result.reason}."


def comparison_notes(result: Comparison) -> list[str]:
    notes = [f"Stages that moved: {', '.join(result.changed)}."] if result.changed else []
    if result.more_turns:
        notes.append(
            f"About {result.more_turns:,} more turns a side would settle it, or rule out 5%."
        )
    for side, turns in result.turns.items():
        others = [f"{n:,} {status}" for status, n in list(turns.items())[2:] if n]
        left_out = f"left out: {', '.join(others)}" if others else "none left out"
        notes.append(f"{side.upper()}: {turns['answered']:,} answered, {left_out}.")
    if result.pairs:
        notes.append(f"Compared in {counted(result.pairs, 'pair')}; turns with no match are not.")
    return notes + ["The verdict rests on estimates."] * result.estimated


def change_rows(result: Comparison) -> list[list[Cell]]:
    return [
        [name if percentile == "p50" else "", percentile, *_change(change, name in result.changed)]
        for name, changes in result.metrics.items()
        for percentile, change in changes.items()
    ]


CHANGE_HEADER = ["ms", "", "A", "B", "change", "95% interval"]


def _change(change: Change, moved: bool) -> list[Cell]:
    difference: Cell = (signed(change.change), "bold") if moved else signed(change.change)
    return [
        milliseconds(change.a),
        milliseconds(change.b),
        difference,
        interval_text(change.interval, signed),
    ]


def render_comparison(result: Comparison, style: Style) -> str:
    return join_sections(
        [
            [style.paint(comparison_headline(result), TONES[result.verdict])],
            style.table(CHANGE_HEADER, change_rows(result), "<<>>>>"),
            comparison_notes(result),
        ]
    )


def render_prediction(result: Prediction, style: Style) -> str:
    whatif, sections = result.whatif, []
    if whatif.cut_ms or whatif.scale:
        changes = [f"{kind} x {factor:g}" for kind, factor in whatif.scale.items()]
        changes += [f"{kind} {signed(-ms)} ms" for kind, ms in whatif.cut_ms.items()]
        was = "   ".join(f"{name} {milliseconds(ms)} ms" for name, ms in whatif.before.items())
        title = style.paint(f"A prediction, with {', '.join(changes)}", "accent")
        sections.append([title, f"Was    {was}", render_report(result, style)])
    if whatif.ranking:
        rows: list[list[Cell]] = [
            [gain.kind, signed(gain.p50_change_ms), signed(gain.p95_change_ms)]
            for gain in whatif.ranking
        ]
        now = ", ".join(f"{name} {milliseconds(ms)} ms" for name, ms in whatif.before.items())
        sections += [
            [f"The wait is {now}."],
            style.table(["If halved (ms)", "p50", "p95"], rows, "<>>"),
        ]
    if whatif.caches:
        sections += _caches(whatif, style)
    if whatif.chained:
        turns = counted(whatif.chained, "turn")
        sections.append(
            [
                style.paint(
                    f"{turns} had no spans to replay, so the stages were taken as a chain.", "warn"
                ),
                style.paint("That overstates a gain where other work ran in parallel.", "warn"),
            ]
        )
    return join_sections(sections)


def _caches(whatif: WhatIf, style: Style) -> list[list[str]]:
    rows: list[list[Cell]] = [
        ["no cache", "", "", "", "", milliseconds(whatif.caches[0].without_ms)]
    ]
    verdicts = []
    for place, cache in enumerate(whatif.caches):
        waits = (cache.lookup_ms, cache.hit_ms, cache.miss_ms, cache.mean_ms)
        rows.append([f"+ {cache.cache} cache", f"{cache.hit_rate:.0%}", *map(milliseconds, waits)])
        without = "the text cache alone" if place else "no cache"
        verdicts.append(
            style.paint(_cache_verdict(cache, without), "good" if cache.pays else "bad")
        )
    return [
        style.table(
            ["Mean wait (ms)", "hits", "lookup", "on a hit", "on a miss", "mean"], rows, "<>>>>>"
        ),
        verdicts,
    ]


def _cache_verdict(cache: CacheOutcome, without: str) -> str:
    difference = milliseconds(abs(cache.mean_ms - cache.without_ms))
    if cache.pays:
        return f"The {cache.cache} cache pays: {difference} ms better than {without}."
    needs = cache.break_even_hit_rate
    hope = f"It needs over {needs:.0%} hits." if needs else "No hit rate would do."
    return f"The {cache.cache} cache does not pay: {difference} ms worse than {without}. {hope}"
