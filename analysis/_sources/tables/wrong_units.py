"""Refuses a column whose numbers cannot be in the unit that it claims."""

import math

from otelvoice._model.record import LONGEST_SILENCE_MS
from otelvoice._support.errors import UserError
from otelvoice.analysis._sources.column_options import option
from otelvoice.analysis._sources.units import MS_PER, UNIT_NAMES

SHORTEST_WAIT_MS = 50
SHORTEST_STAGE_MS = 10  # of an LLM, a TTS, or the silence that ends a turn


def is_believable(median: float, unit: str, shortest_ms: float = SHORTEST_WAIT_MS) -> bool:
    return math.isnan(median) or shortest_ms <= median * MS_PER[unit] <= LONGEST_SILENCE_MS


def require_believable(
    file_name: str,
    field: str,
    column: str,
    median: float,
    unit: str | None,
    shortest_ms: float = SHORTEST_WAIT_MS,
) -> None:
    """With no unit, the size of the numbers fitted neither seconds nor ms."""
    if unit and is_believable(median, unit, shortest_ms):
        return
    found = f"{median:,.4g}" if median < 1_000 else f"{median:,.0f}"
    why = f"{found}, and its unit cannot be told"
    if unit:
        size = "short" if median * MS_PER[unit] < shortest_ms else "long"
        why = f"{found} {UNIT_NAMES[unit]}, which is too {size} to be real"
    likely = next((each for each in MS_PER if is_believable(median, each, shortest_ms)), "ms")
    raise UserError(
        f"{file_name}: the median of the column {column} is {why}. "
        f"If it is in {UNIT_NAMES[likely]}, add {option(field, column, likely)}"
    )
