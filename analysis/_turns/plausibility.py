"""Which median waits can be real. Any other points to a wrong unit."""

from otelvoice._model.record import LONGEST_SILENCE_MS
from otelvoice._support.numbers import milliseconds

SHORTEST_MS = 10


def doubt_about(median_ms: float | None) -> str | None:
    """A sentence without its full stop, unless the wait is believable."""
    if median_ms is None or SHORTEST_MS <= median_ms <= LONGEST_SILENCE_MS:
        return None
    if median_ms < SHORTEST_MS:
        found = f"{milliseconds(median_ms)} ms, which is too short to be real"
    else:
        found = f"{median_ms / 60_000:,.1f} minutes, which is too long to be real"
    return f"the median wait is {found}: check the unit of the times in the input, or in its map"
