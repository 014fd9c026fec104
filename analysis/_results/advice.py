"""For the stage most over budget: what people usually change, and the data that points there."""

from dataclasses import dataclass

import numpy as np

from otelvoice._model.record import STAGES
from otelvoice.analysis._results.verdict import Verdict
from otelvoice.analysis._turns.table import TurnTable

_STAGE_OF_FIELD = {
    "endpoint_ms": "endpoint",
    "llm_ttft_ms": "llm_first_token",
    "tool_ms": "llm_first_token",
    "tts_ttfa_ms": "first_audio_after_token",
}
# The kinds of work that a stage is made of, the usual one first.
_KINDS = {
    "llm_first_token": ("llm", "tool", "untraced"),
    "first_audio_after_token": ("tts", "text_buffer"),
    "unattributed": ("untraced",),
}
_KIND_OF_FIELD = {"llm_ttft_ms": "llm", "tool_ms": "tool", "tts_ttfa_ms": "tts"}
_LEVERS = {
    "endpoint": ["a shorter silence gap", "a turn-detection model", "work begun on partial text"],
    "asr_final": ["a streaming ASR", "a flush at the endpoint", "a nearer ASR server"],
    "retrieve": ["a search begun on partial text", "fewer documents", "a local index"],
    "llm": ["a shorter prompt", "a cached prompt prefix", "a smaller or nearer model"],
    "tool": ["calls in parallel", "cached results", "a filler phrase meanwhile"],
    "text_buffer": ["a shorter first chunk", "a prompt that asks for a short first sentence"],
    "tts": ["a streaming TTS", "a connection kept open", "cached audio for common phrases"],
    "playback": ["a smaller playback buffer", "smaller audio chunks"],
    "untraced": ["a stage around the work that no span covers"],
}


@dataclass(frozen=True)
class Advice:
    stage: str
    over_ms: float
    kind: str
    evidence_ms: dict[str, float]  # mean time on the critical path, in the slower half of turns
    levers: list[str]


def advise(table: TurnTable, verdict: Verdict) -> Advice | None:
    overruns = sorted(
        (limit for limit in verdict.limits if limit.over_ms), key=lambda v: -v.over_ms
    )
    # These are no part of the wait, so no stage is to blame for them.
    overruns = [v for v in overruns if v.metric not in ("barge_in_ms", "waited_ms", "discarded_ms")]
    if not overruns:
        return None
    worst = next((v for v in overruns if v.metric in (*STAGES, *_STAGE_OF_FIELD)), overruns[0])
    turns = table.timed.known(worst.metric)
    if not turns:
        return None
    slower = turns.take(np.argsort(turns[worst.metric], kind="stable")[len(turns) // 2 :])
    means, path = dict.fromkeys(STAGES, 0.0) | slower.mean_stages(), slower.mean_path()
    # If only a total is over, its largest stage is the place to look.
    stage = _STAGE_OF_FIELD.get(worst.metric, worst.metric)
    stage = stage if stage in STAGES else max(means, key=means.__getitem__)
    kinds = _KINDS.get(stage, (stage,))
    if worst.metric in _KIND_OF_FIELD:
        kinds = (_KIND_OF_FIELD[worst.metric],)
    spent = {kind: path.get(kind, 0.0) for kind in kinds}
    kind = max(spent, key=spent.__getitem__)
    evidence = {name: ms for name, ms in spent.items() if ms >= 1} or {stage: means[stage]}
    rounded = {name: round(ms, 3) for name, ms in evidence.items()}
    return Advice(stage, worst.over_ms, kind, rounded, _LEVERS[kind])
