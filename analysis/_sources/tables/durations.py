"""Makes a record of a wait and the lengths of its parts, where nothing says when they ran."""

from collections.abc import Mapping

from otelvoice._model.record import STAGES, Record
from otelvoice._model.turn import tidy_ms
from otelvoice.analysis._sources.tables.records import completed
from otelvoice.analysis._sources.vocabulary import Role
from otelvoice.analysis._turns.extents import Extent

Parts = Mapping[Role, float]  # in ms; an unknown part is absent

ROUNDING_MS = 15  # a log's parts may each be rounded to 10 ms
FIELD_OF_PART = {
    Role.ENDPOINT: "endpoint_ms",
    Role.TRANSCRIPT: "transcript_ms",
    Role.ASR: "asr_ms",
    Role.LLM_FIRST: "llm_ttft_ms",
    Role.TTS_FIRST: "tts_ttfa_ms",
    Role.TOOL: "tool_ms",
}
# For each stage, the parts that can stand for it. Any but the first is an estimate of it.
_STAGES = {
    "endpoint": (Role.ENDPOINT,),
    "asr_final": (Role.ASR,),
    "retrieve": (Role.RETRIEVE,),
    "llm_first_token": (Role.LLM_FIRST, Role.LLM, Role.LLM_WHOLE),
    "first_audio_after_token": (Role.TTS_FIRST, Role.TTS, Role.TTS_WHOLE),
    "playback": (Role.PLAYBACK,),
}


def known(parts: Mapping[Role, float | None]) -> dict[Role, float]:
    """Without the 0, -1 and NaN that stand for unknown."""
    return {role: tidy_ms(ms) for role, ms in parts.items() if ms is not None and 0 < ms < 1e12}


def answered(
    record: Record, wait_ms: float, parts: Parts, extent: Extent | None, *, played: bool = False
) -> Record:
    """Fills `record` in. `played` says that the wait runs to playback, and not to first audio."""
    wait_ms = tidy_ms(wait_ms) if abs(wait_ms) < 1e15 else wait_ms
    setattr(record, "heard_ms" if played else "e2e_ms", wait_ms)
    for role, field in FIELD_OF_PART.items():
        if role in parts:
            setattr(record, field, parts[role])
    if played and 0 < parts.get(Role.PLAYBACK, 0) < wait_ms and record.e2e_ms is None:
        record.e2e_ms = tidy_ms(wait_ms - parts[Role.PLAYBACK])
    if 0 < wait_ms < 1e15 and not record.at:  # instants, where there are any, give the stages
        _fill_in_stages(record, wait_ms, parts)
    if extent:
        record.notes.append(extent.note)
        if extent.is_estimate:
            record.inferred += (
                ("playback_start", "heard_ms") if played else ("first_audio", "e2e_ms")
            )
    return completed(record)


def incomplete(record: Record, problem: str) -> Record:
    record.status, record.problems = "incomplete", [problem]
    record.e2e_ms = record.heard_ms = None
    record.stages = dict.fromkeys(STAGES)
    return record


def _fill_in_stages(record: Record, wait_ms: float, parts: Parts) -> None:
    """What the parts leave over is unattributed: to give it to a stage would be a guess."""
    stages, estimates = {}, []
    for stage, roles in _STAGES.items():
        if role := next((role for role in roles if role in parts), None):
            stages[stage] = parts[role]
            estimates += [stage] * (role is not roles[0])
    if Role.TRANSCRIPT in parts and Role.ASR not in parts:  # it counts from speech end
        stages["asr_final"] = max(parts[Role.TRANSCRIPT] - parts.get(Role.ENDPOINT, 0), 0)
    if "first_audio_after_token" in stages:
        stages["first_audio_after_token"] += parts.get(Role.BUFFER, 0)
    if sum(stages.values()) > wait_ms + ROUNDING_MS:  # the parts overlapped
        endpoint = stages.get("endpoint", wait_ms)
        stages, estimates = {"endpoint": endpoint} if endpoint < wait_ms else {}, []
    record.stages, left = dict.fromkeys(STAGES), wait_ms
    for stage in STAGES:
        if stage in stages:
            record.stages[stage] = spent = tidy_ms(min(stages[stage], left))
            left -= spent
    record.stages["unattributed"] = abs(tidy_ms(left))
    record.inferred += estimates
