"""A comparison of two runs, in words."""

from collections.abc import Iterator

from otelvoice._support.numbers import counted, milliseconds, signed
from otelvoice.analysis._results.change_verdict import Change
from otelvoice.analysis._results.compare import Comparison
from otelvoice.analysis._views.layout import Cell, Table, Tone, View
from otelvoice.analysis._views.parts import parts_by_stage
from otelvoice.analysis._views.wording import (
    left_out,
    name_and_key,
    name_of,
    range_text,
    series,
)

_TONES: dict[str, Tone] = {"faster": "good", "slower": "bad", "unclear": "warn"}


def comparison_view(result: Comparison) -> View:
    return [[headline(result), *opening(result)], changes_table(result), caveats(result)]


def headline(result: Comparison) -> Cell:
    verdict = f"B is {result.verdict} than A"
    if result.verdict == "unclear":
        verdict = "It is unclear whether B is better or worse than A"
    return f"{verdict}: {result.reason}.", _TONES[result.verdict]


def opening(result: Comparison) -> list[Cell]:
    median = result.metrics[result.total]["p50"]
    a, b = milliseconds(median.a), milliseconds(median.b)
    lines: list[Cell] = [f"The median {name_of(result.total)} is {a} ms in A, and {b} ms in B."]
    if result.measures_differ:
        in_a, in_b = (series(result.measures[side]) for side in "ab")
        warning = (
            f"Warning: the two sides measure different things. A has {in_a}, and B has {in_b}. "
            "That alone can make them differ."
        )
        lines.append((warning, "warn"))
    lines += [(f"In {side.upper()}, {doubt}.", "bad") for side, doubt in result.doubts.items()]
    if result.changed:
        lines.append(f"The change is in {series(map(name_and_key, result.changed))}.")
    if result.more_turns:
        unit, count = (
            ("call", result.more_calls) if result.more_calls else ("turn", result.more_turns)
        )
        lines.append(f"To settle it, measure about {counted(count, f'more {unit}')} on each side.")
    return lines


def changes_table(result: Comparison) -> Table:
    rows = [
        [name if at == "p50" else "", at, *_cells(change)]
        for name, changes in _named_rows(result)
        for at, change in changes.items()
    ]
    return Table(["Time (ms)", "", "A", "B", "change", "95% confidence interval"], rows, "<<>>>>")


def _named_rows(result: Comparison) -> Iterator[tuple[str, dict[str, Change]]]:
    spent = {k: c for k, c in result.path.items() if any(each.a or each.b for each in c.values())}
    stages = {name: _figures(changes) for name, changes in result.metrics.items()}
    parts = parts_by_stage({kind: _figures(changes) for kind, changes in spent.items()}, stages)
    for name, changes in result.metrics.items():
        yield name_of(name), changes
        yield from ((f"  {name_of(kind)}", spent[kind]) for kind in parts.get(name, ()))
    yield from ((name_of(kind), spent[kind]) for kind in parts.get(None, ()))


def _figures(changes: dict[str, Change]) -> list[str]:
    return [milliseconds(ms) for change in changes.values() for ms in (change.a, change.b)]


def _cells(change: Change) -> list[Cell]:
    difference = signed(change.change)
    return [
        milliseconds(change.a),
        milliseconds(change.b),
        (difference, "bold") if change.excludes_zero else difference,
        "only one side has it" if change.change is None else range_text(change.interval, signed),
    ]


def caveats(result: Comparison) -> list[Cell]:
    a, b = result.turns["a"], result.turns["b"]
    lines = [
        f"Based on {counted(a['answered'], 'answered turn')} in A, and {b['answered']:,} in B."
    ]
    if result.pairs:
        lines.append(
            f"They form {counted(result.pairs, 'pair')}; a turn with no match is not used."
        )
    if any(result.cut_off.values()):
        in_a, in_b = (
            f"{each.count:,} of {counted(each.out_of, 'turn')}"
            if each
            else "an unknown number of turns"
            for each in result.cut_off.values()
        )
        lines.append(f"The caller was cut off in {in_a} of A, and in {in_b} of B.")
    lines += left_out(a, " of A") + left_out(b, " of B")
    if result.changed and not any(c.excludes_zero for c in result.metrics[result.total].values()):
        lines.append(
            "The verdict uses every turn, so it can find a change that the interval of one "
            "percentile does not show."
        )
    return [*lines, *["Some of these waits are estimates."] * result.estimated]
