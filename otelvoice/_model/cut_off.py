"""Whether the agent cut in on a caller who had only paused."""

from otelvoice._model.answer import Answer
from otelvoice._model.turn import NS_PER_MS

# It takes longer than this to hear a reply, disagree with it, and begin to say so.
_WENT_ON_WITHIN = 750 * NS_PER_MS
_CALLER_SPOKE = ("caller_resumed", "barge_in", "gave_up")
_AGENT_SPOKE = ("filler_start", "playback_start")


def was_cut_off(answer: Answer, stated: bool | None) -> tuple[bool | None, bool]:
    """The answer, and whether it is an estimate. `stated` is `TurnFacts.cut_off`."""
    times = answer.times
    spoke = [name for name in _CALLER_SPOKE if name in times]
    if stated or not spoke or "speech_end" not in times:
        return stated, False
    sound = min((times[name] for name in _AGENT_SPOKE if name in times), default=None)
    if sound is None:
        return stated, False
    first = min(spoke, key=times.__getitem__)
    went_on = times[first] <= sound + _WENT_ON_WITHIN
    return went_on, went_on and first in answer.estimates
