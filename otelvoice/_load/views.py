"""A load test, for a terminal and as a picture."""

from collections.abc import Callable
from operator import attrgetter

from otelvoice._load.results import LoadTest
from otelvoice._support.numbers import milliseconds
from otelvoice.analysis._views.chart import Chart, Line, svg
from otelvoice.analysis._views.layout import Cell, Table, View

Column = list[Cell]


def load_view(test: LoadTest) -> View:
    levels = test.levels

    def each(
        figure: str, spell: Callable[[float], str] = "{:,}".format, unknown: str = "-"
    ) -> Column:
        return [unknown if v is None else spell(v) for v in map(attrgetter(figure), levels)]

    columns: dict[str, Column] = {
        "Streams": each("streams"),
        "turns": each("turns"),
        **{f"{p} ms": each(f"{p}_ms", milliseconds, "failed") for p in ("p50", "p95", "p99")},
        "RTF": each("real_time_factor_p95", "{:.2f}".format),
        "errors": each("errors"),
        "timeouts": each("timeouts"),
        "at once": each("in_flight", "{:.1f}".format),
        "CPU": each("usage.cpu_percent", "{:.0f}%".format),
        "RAM (MB)": each("usage.memory_mb", "{:,.0f}".format),
        "GPU": each("usage.gpu_percent", "{:.0f}%".format),
        "GPU (MB)": each("usage.gpu_memory_mb", "{:,.0f}".format),
        "budget": [("ok", "good") if level.fits else ("OVER", "bad") for level in levels],
    }
    shown = {title: cells for title, cells in columns.items() if set(cells) != {"-"}}
    pace = f" who takes a turn every {test.every_s:g} s" if test.every_s else ""
    notes = [
        f"Each stream is a caller{pace}. The percentiles are "
        f'of the wait to the {test.measure}. "At once" is the average number of turns running.',
        "CPU and RAM are those of the machine that ran this test.",
    ]
    if "GPU (MB)" in shown and "GPU" not in shown:
        notes.append("The driver does not say how busy the GPU is, as happens under MIG.")
    if "RTF" in shown:
        notes.append("RTF is synthesis time over audio length, at p95. Above 1, speech has gaps.")
    return [
        [(test.verdict, "bold"), *((warning, "warn") for warning in test.warnings)],
        Table(list(shown), list(zip(*shown.values(), strict=True)), ">" * len(shown)),
        [(note, "dim") for note in notes],
    ]


def plot_load(test: LoadTest) -> bytes:
    levels = test.levels

    def lines(**columns: list[float | None]) -> list[Line]:
        return [Line(name, values) for name, values in columns.items() if set(values) != {None}]

    waits = lines(
        **{p: [getattr(each, f"{p}_ms") for each in levels] for p in ("p50", "p95", "p99")}
    )
    factors = lines(
        p50=[each.real_time_factor_p50 for each in levels],
        p95=[each.real_time_factor_p95 for each in levels],
    )
    shares = lines(
        failed=[100 * (each.errors + each.timeouts) / each.turns for each in levels],
        CPU=[each.usage.cpu_percent for each in levels],
        GPU=[each.usage.gpu_percent for each in levels],
    )
    memory = lines(
        RAM=[each.usage.memory_mb for each in levels],
        GPU=[each.usage.gpu_memory_mb for each in levels],
    )
    charts = [
        Chart(
            f"Wait to the {test.measure} (ms)",
            waits,
            ("budget", test.within_ms) if test.within_ms else None,
        ),
        Chart("Synthesis time over audio length", factors, ("real time", 1)),
        Chart("Failed turns, and this machine's CPU and GPU use (%)", shares),
        Chart("This machine's memory (MB)", memory),
    ]
    fits = ("fits", test.streams_that_fit) if test.streams_that_fit else None
    streams = [level.streams for level in levels]
    return svg(test.verdict, "streams", streams, [chart for chart in charts if chart.lines], fits)
