"""The fixed view of a wait that budgets use."""

from collections.abc import Collection, Mapping
from typing import TypeVar

from otelvoice._model.record import STAGE_OF_INSTANT, STAGES
from otelvoice._model.turn import tidy_ms

T = TypeVar("T", int, float)


def transcript_wait(at: Mapping[str, T]) -> tuple[T, T] | None:
    """From when to when the endpoint decision was held up by the transcript, if it was."""
    ready = at.get("endpoint_ready")
    if ready is None or "transcript" not in at or "endpoint" not in at:
        return None
    until = min(at["transcript"], at["endpoint"])
    return (ready, until) if ready < until else None


def split_wait(
    at: Mapping[str, float], wait_ms: float, estimates: Collection[str] = ()
) -> tuple[dict[str, float | None], list[str]]:
    """Return the stages, which add up to `wait_ms`, and the names of those that are estimates."""
    stages: dict[str, float | None] = dict.fromkeys(STAGES)
    estimated = []
    reached, reached_by = 0.0, "speech_end"
    unattributed = 0.0
    after_hole = False
    for instant, stage in STAGE_OF_INSTANT.items():
        time = at.get(instant)
        if time is None or time > wait_ms:
            # Many apps retrieve nothing; any other missing instant hides where the time went.
            after_hole = after_hole or instant != "retrieved"
            continue
        stretch = time - reached if time > reached else 0.0
        if after_hole:
            unattributed += stretch
        else:
            stages[stage] = tidy_ms(stretch)
        if estimates and (instant in estimates or reached_by in estimates):
            estimated.append("unattributed" if after_hole else stage)
        if time >= reached:
            reached, reached_by = time, instant
        after_hole = False
    stages["unattributed"] = tidy_ms(unattributed + wait_ms - reached)
    held, endpoint, asr = transcript_wait(at), stages["endpoint"], stages["asr_final"]
    if held and endpoint is not None and asr is not None:
        moved = min(held[1] - held[0], endpoint)
        stages["endpoint"], stages["asr_final"] = tidy_ms(endpoint - moved), tidy_ms(asr + moved)
        if "endpoint_ready" in estimates:
            estimated += ["endpoint", "asr_final"]
    return stages, estimated
