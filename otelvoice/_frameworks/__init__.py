"""The frameworks that otelvoice knows. A new one is a folder here, and a name in `FRAMEWORKS`."""

from otelvoice._assembly.dialect import TraceDialect
from otelvoice._frameworks.livekit import LIVEKIT
from otelvoice._frameworks.pipecat import PIPECAT

FRAMEWORKS = (PIPECAT, LIVEKIT)


def dialects(mapped: TraceDialect | None = None) -> list[TraceDialect]:
    """For an assembler. A user's map takes the place of the frameworks' dialects."""
    return [mapped] if mapped else [framework.dialect for framework in FRAMEWORKS]
