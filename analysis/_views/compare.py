"""A comparison of two runs, in words."""

from otelvoice._support.numbers import counted, milliseconds, signed
from otelvoice.analysis._results.compare import Change, Comparison
from otelvoice.analysis._views.layout import Cell, Table, Tone, View
from otelvoice.analysis._views.wording import left_out, name_and_key, name_of, range_text, series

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
        lines.append(
            f"About {result.more_turns:,} more turns on each side would either confirm a "
            "difference or show that it is small."
        )
    return lines


def changes_table(result: Comparison) -> Table:
    rows = [
        [name_of(name) if at == "p50" else "", at, *_cells(change)]
        for name, changes in result.metrics.items()
        for at, change in changes.items()
    ]
    return Table(["Time (ms)", "", "A", "B", "change", "95% confidence interval"], rows, "<<>>>>")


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
    lines += left_out(a, " of A") + left_out(b, " of B")
    if result.changed and not any(c.excludes_zero for c in result.metrics[result.total].values()):
        lines.append(
            "The verdict uses every turn, so it can find a change that the interval of one "
            "percentile does not show."
        )
    return [*lines, *["Some of these waits are estimates."] * result.estimated]
