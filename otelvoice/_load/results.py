"""The figures of a load test. `--json` prints these as they are."""

import math
from dataclasses import dataclass

from otelvoice._load.usage import Usage
from otelvoice._support.numbers import counted
from otelvoice.analysis._turns.statistics import Sample

_ENOUGH_FOR_P95 = 20
_LATE_MS, _BUSY_PERCENT = 20, 80


@dataclass(frozen=True)
class Level:
    streams: int
    turns: int
    errors: int
    timeouts: int
    # A failed turn ranks as the slowest. A percentile that falls on one is None.
    p50_ms: float | None
    p95_ms: float | None
    p99_ms: float | None
    real_time_factor_p50: float | None
    real_time_factor_p95: float | None
    in_flight: float  # on average
    late_p95_ms: float | None  # how late the load generator started turns
    usage: Usage
    fits: bool
    first_error: str | None


@dataclass(frozen=True)
class LoadTest:
    measure: str
    every_s: float | None  # None if no stream took a second turn
    within_ms: float | None
    streams_that_fit: int | None
    verdict: str
    warnings: list[str]
    levels: list[Level]


def percentiles_of(waits: list[float]) -> list[float | None]:
    """p50, p95 and p99, where a failed turn's wait is infinite."""
    return [ms if ms != math.inf else None for ms in Sample(waits).percentiles((50, 95, 99))]


def conclude(
    levels: list[Level], measure: str, every_s: float | None, within_ms: float | None
) -> LoadTest:
    failing = next((level for level in levels if not level.fits), None)
    fitting = [level.streams for level in levels if not failing or level.streams < failing.streams]
    if not fitting:
        verdict = f"The budget is missed even with {counted(levels[0].streams, 'stream')}."
    elif failing:
        most_that_fit = counted(fitting[-1], "stream")
        verdict = f"The budget holds with {most_that_fit}, and not with {failing.streams}."
    else:
        verdict = (
            f"The budget holds with {counted(fitting[-1], 'stream')}, the most that were tried."
        )
    warnings = [warning for level in levels for warning in _warnings(level)]
    most = max(fitting, default=None)
    return LoadTest(measure, every_s, within_ms, most, verdict, warnings, levels)


def _warnings(level: Level) -> list[str]:
    at, warnings = f"With {counted(level.streams, 'stream')}", []
    late, own = level.late_p95_ms or 0, level.usage.generator_cpu_percent
    if late > max(_LATE_MS, (level.p50_ms or 0) / 20) or own > _BUSY_PERCENT:
        warnings.append(
            f"{at}, the load generator is itself a limit: it started turns {late:,.0f} ms late at "
            f"p95, and used {own:.0f}% of a core. The waits shown include that delay."
        )
    if level.first_error:
        warnings.append(f"{at}, the first error was: {level.first_error[:200]}")
    if level.turns < _ENOUGH_FOR_P95:
        warnings.append(f"{at}, p95 is simply the slowest of only {counted(level.turns, 'turn')}.")
    return warnings
