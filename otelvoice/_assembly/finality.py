"""When a turn counts as final, though nothing says that the last of its spans has come."""

from otelvoice._model.turn import TurnFacts

SETTLE_S = 2.0  # playback marks often follow a turn's end


def seconds_until_final(
    turn: TurnFacts, late_span_timeout_s: float, settle_s: float = SETTLE_S
) -> float:
    """How long no span of the turn must come. One that is known to lack spans gets longer."""
    return late_span_timeout_s if turn.in_progress else settle_s
