"""OpenTelemetry tracing for voice agents: how long the caller waited, and why."""

from otelvoice import _checkout  # noqa: F401
from otelvoice._configure.session import configure, shutdown
from otelvoice._instrument.frameworks import instrument
from otelvoice._model.losses import dropped
from otelvoice._model.version import VERSION as __version__
from otelvoice._tracing.stage import Stage
from otelvoice._tracing.turn import Turn, start_turn
from otelvoice._tracing.turn import start_turn as turn

__all__ = [
    "Stage",
    "Turn",
    "__version__",
    "configure",
    "dropped",
    "instrument",
    "shutdown",
    "start_turn",
    "turn",
]
