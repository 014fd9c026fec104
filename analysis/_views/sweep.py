"""What each gap of silence costs, in words and as a chart."""

from otelvoice._support.numbers import counted, milliseconds
from otelvoice.analysis._recordings.sweep import Sweep
from otelvoice.analysis._views.chart import Chart, Line, svg
from otelvoice.analysis._views.layout import Cell, Table, View
from otelvoice.analysis._views.wording import range_text

_HEADER = ["Gap (ms)", "delay p50 (ms)", "p95", "cut off", "share", "95% interval", ""]
_KEY = "The delay runs from the end of speech until the agent knows that the turn is over."


def sweep_view(sweep: Sweep) -> View:
    rows: list[list[Cell]] = [
        [
            f"{row.gap_ms:g}",
            milliseconds(row.delay_p50_ms),
            milliseconds(row.delay_p95_ms),
            f"{row.cut_off:,}",
            f"{row.cutoff_rate:.1%}",
            range_text(row.cutoff_interval, "{:.1%}".format),
            ("recommended" * (row is sweep.recommended), "good"),
        ]
        for row in sweep.rows
    ]
    missed = f"Left out {counted(sweep.undetected, 'utterance')} in which no speech was detected."
    return [
        [(sweep.advice[0], "bold"), *sweep.advice[1:]],
        Table(_HEADER, rows, ">>>>>><"),
        [(_KEY, "dim"), *[missed] * bool(sweep.undetected)],
    ]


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
        Chart("Delay after the caller stops speaking (ms)", delays),
    ]
    return svg(sweep.advice[0], "gap of silence (ms)", gaps, charts, chosen)
