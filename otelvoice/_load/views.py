"""A load test, for a terminal and as a picture."""

from otelvoice._load.results import LoadTest
from otelvoice._support.numbers import milliseconds
from otelvoice.analysis._views.chart import Chart, Line, svg
from otelvoice.analysis._views.layout import Cell, Table, View

_HEADER = [
    *("Streams", "turns", "p50", "p95", "p99", "RTF p95", "errors", "timeouts"),
    *("in flight", "CPU", "RAM (MB)", "GPU", ""),
]


def load_view(test: LoadTest) -> View:
    rows: list[list[Cell]] = [
        [
            f"{level.streams:,}",
            f"{level.turns:,}",
            *(
                "failed" if ms is None else milliseconds(ms)
                for ms in (level.p50_ms, level.p95_ms, level.p99_ms)
            ),
            "-" if level.real_time_factor_p95 is None else f"{level.real_time_factor_p95:.2f}",
            f"{level.errors:,}",
            f"{level.timeouts:,}",
            f"{level.in_flight:.1f}",
            f"{level.usage.cpu_percent:.0f}%",
            f"{level.usage.memory_mb:,.0f}",
            "-" if level.usage.gpu_percent is None else f"{level.usage.gpu_percent:.0f}%",
            ("ok", "good") if level.fits else ("OVER", "bad"),
        ]
        for level in test.levels
    ]
    about = f"ms to {test.measure}, with a turn every {test.every_s:g} s on each stream."
    warnings: list[Cell] = [(warning, "warn") for warning in test.warnings]
    return [
        [(test.verdict, "bold"), *warnings],
        Table(_HEADER, rows, ">" * 12 + "<"),
        [(f"{about} Use is of this machine.", "dim")],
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
            f"ms to {test.measure}", waits, ("budget", test.within_ms) if test.within_ms else None
        ),
        Chart("Real-time factor", factors, ("real time", 1)),
        Chart("Failed turns, and this machine's use (%)", shares),
        Chart("This machine's memory (MB)", memory),
    ]
    fits = ("fits", test.streams_that_fit) if test.streams_that_fit else None
    streams = [level.streams for level in levels]
    return svg(test.verdict, "streams", streams, [chart for chart in charts if chart.lines], fits)
