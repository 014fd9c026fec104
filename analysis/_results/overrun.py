"""The stage that is most to blame for an exceeded budget, and the figures that point to it."""

from dataclasses import dataclass

import numpy as np

from otelvoice._model.record import PATH, STAGES
from otelvoice.analysis._results.verdict import Verdict
from otelvoice.analysis._turns.table import TurnTable

_STAGE_OF_FIELD = {
    "endpoint_ms": "endpoint",
    "transcript_ms": "asr_final",
    "llm_ttft_ms": "llm_first_token",
    "tool_ms": "llm_first_token",
    "tts_ttfa_ms": "first_audio_after_token",
    "chunk_fill_ms": "first_audio_after_token",
    "transport_ms": "unattributed",
}
# The kinds of work that a stage is made of, the usual one first.
_KINDS = {
    "llm_first_token": ("llm", "tool", "untraced"),
    "first_audio_after_token": ("tts", "text_buffer"),
    "playback": ("playback", "leading_silence"),
    "unattributed": ("untraced", "speech_to_speech", "transport"),
}
_NOT_IN_THE_WAIT = (
    *("barge_in_ms", "waited_ms", "discarded_ms"),
    *("loop_lag_ms", "greeting_ms", "gap_ms"),
)
_KIND_OF_FIELD = {
    "llm_ttft_ms": "llm",
    "tool_ms": "tool",
    "tts_ttfa_ms": "tts",
    "transport_ms": "transport",
}
# General remedies, which the JSON has always listed. `advice` has those that suit these turns.
_LEVERS = {
    "endpoint": [
        "a shorter gap of silence",
        "a turn-detection model",
        "starting work on partial transcripts",
    ],
    "asr_final": [
        "streaming speech recognition",
        "asking for the final transcript as the turn ends",
        "a nearer server",
    ],
    "speech_to_speech": ["a shorter prompt", "a smaller or nearer model"],
    "leading_silence": ["trimming the silence at the start of the TTS's audio"],
    "retrieve": ["searching on partial transcripts", "fewer documents", "a local index"],
    "llm": ["a shorter prompt", "prompt caching", "a smaller or nearer model"],
    "tool": ["calling tools in parallel", "caching their results", "a filler phrase meanwhile"],
    "text_buffer": [
        "sending text to the TTS before the sentence ends",
        "prompting for a short first sentence",
    ],
    "tts": [
        "a faster or nearer TTS",
        "keeping its connection open",
        "caching audio of common phrases",
    ],
    "playback": ["a smaller playback buffer", "smaller audio chunks"],
    "transport": ["running the agent nearer to its callers", "smaller audio buffers"],
    "untraced": ["tracing the work that has no span yet"],
}


@dataclass(frozen=True)
class Overrun:
    stage: str
    over_ms: float
    kind: str
    evidence_ms: dict[str, float]  # mean time on the critical path, in the slower half of turns
    levers: list[str]


def find_overrun(table: TurnTable, verdict: Verdict) -> Overrun | None:
    overruns = sorted(
        (limit for limit in verdict.limits if limit.over_ms), key=lambda v: -v.over_ms
    )
    # These are no part of the wait, so no stage is to blame for them.
    overruns = [v for v in overruns if v.metric not in _NOT_IN_THE_WAIT]
    overruns = [v for v in overruns if not v.metric.startswith(PATH)]  # it names the work itself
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
    return Overrun(stage, worst.over_ms, kind, rounded, _LEVERS[kind])
