"""The names of the `otelvoice` package, which loads them when one is first used."""

from otelvoice._configure.session import configure, shutdown
from otelvoice._instrument.frameworks import instrument
from otelvoice._support.losses import dropped
from otelvoice._tracing.stage import Stage
from otelvoice._tracing.turn import Turn, start_turn
from otelvoice._tracing.turn import start_turn as turn

__all__ = ["Stage", "Turn", "configure", "dropped", "instrument", "shutdown", "start_turn", "turn"]
