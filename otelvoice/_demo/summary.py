"""What the demo prints at its end."""

import shlex
from pathlib import Path

from otelvoice._demo.eager_results import render_eager
from otelvoice._demo.results import BUDGET_MS, Results
from otelvoice._support.numbers import milliseconds
from otelvoice.analysis._turns.table import TurnTable
from otelvoice.analysis._views.layout import Cell
from otelvoice.analysis._views.terminal import Style

_MILESTONES = {
    "asr_ms": "final transcript",
    "retrieve_ms": "paragraphs found",
    "llm_first_ms": "first token",
    "llm_done_ms": "last token",
    "first_audio_ms": "first audio",
}


def render_summary(results: Results, retrieved_right: list[bool], out: Path, style: Style) -> str:
    modes: list[list[Cell]] = [
        [
            milestone,
            milliseconds(TurnTable.of(results.serial).sample(field).percentile(50)),
            milliseconds(TurnTable.of(results.overlap).sample(field).percentile(50)),
        ]
        for field, milestone in _MILESTONES.items()
    ]
    budget: list[list[Cell]] = []
    for stage, limit in BUDGET_MS.items():
        measured = results.measured_p50_ms[stage]
        over = f"OVER by {milliseconds(measured - limit)} ms"
        outcome: Cell = (over, "bad") if measured > limit else ("ok", "good")
        budget.append([stage, milliseconds(measured), milliseconds(limit), outcome])
    report = results.report
    total_mb = "unknown" if report["total_mb"] is None else f"{report['total_mb']:,.0f} MB"
    retrieval = (
        f"Right paragraph retrieved first: {sum(retrieved_right)} of {len(retrieved_right)}. "
    )
    lines = [
        *style.table(["Median ms after the endpoint", "serial", "overlap"], modes, "<>>"),
        "",
        *style.table(["Stage in overlap (ms)", "median", "budget", ""], budget, "<>><"),
        "",
        style.paint(
            f"Speech end to first audio, in overlap: p50 {milliseconds(report['e2e_p50_ms'])} ms, "
            f"p95 {milliseconds(report['e2e_p95_ms'])} ms",
            "bold",
        ),
        f"{retrieval * bool(retrieved_right)}Peak memory: {total_mb}.",
        "",
        *([*render_eager(results.eager, style), ""] if results.eager else []),
        style.paint(f"To see one turn, open {out / 'trace.json'} at https://ui.perfetto.dev"),
        style.paint(f"For the full report: otelvoice report {shlex.quote(str(out))} --by mode"),
    ]
    return "\n".join(lines)
