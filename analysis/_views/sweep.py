"""The trade-off of a sweep, for a terminal and as a picture."""

from otelvoice._support.numbers import counted, milliseconds
from otelvoice.analysis._recordings.sweep import Sweep
from otelvoice.analysis._views.chart import Chart, Line, svg
from otelvoice.analysis._views.report import join_sections
from otelvoice.analysis._views.terminal import Cell, Style, interval_text


def render_sweep(sweep: Sweep, style: Style) -> str:
    rows: list[list[Cell]] = [
        [
            f"{row.gap_ms:g}",
            milliseconds(row.delay_p50_ms),
            milliseconds(row.delay_p95_ms),
            f"{row.cut_off:,}",
            f"{row.cutoff_rate:.1%}",
            interval_text(row.cutoff_interval, lambda rate: f"{rate:.1%}"),
            ("<- recommended", "good")
            if row is sweep.recommended
            else (style.bar(row.cutoff_rate), "accent"),
        ]
        for row in sweep.rows
    ]
    header = ["Gap (ms)", "delay p50", "p95", "cut off", "share", "95% interval", ""]
    missed = (
        f"Left out: {counted(sweep.undetected, 'utterance')} that the endpointer never noticed."
    )
    advice = [style.paint(sweep.advice[0], "bold"), *sweep.advice[1:]]
    return join_sections(
        [style.table(header, rows, ">>>>>><"), advice + [missed] * bool(sweep.undetected)]
    )


def plot_sweep(sweep: Sweep) -> bytes:
    rows, gaps = sweep.rows, [row.gap_ms for row in sweep.rows]
    band = [
        (100 * (low or 0), 100 * (high or 0)) for low, high in (r.cutoff_interval for r in rows)
    ]
    chosen = ("recommended", sweep.recommended.gap_ms) if sweep.recommended else None
    rates = [Line("cut off, with its 95% interval", [100 * r.cutoff_rate for r in rows], band)]
    delays = [
        Line("p50", [row.delay_p50_ms for row in rows]),
        Line("p95", [row.delay_p95_ms for row in rows]),
    ]
    charts = [
        Chart("Utterances cut off (%)", rates, ("limit", 100 * sweep.max_cutoff_rate)),
        Chart("Delay after speech end (ms)", delays),
    ]
    return svg(sweep.advice[0], "gap (ms)", gaps, charts, chosen)
