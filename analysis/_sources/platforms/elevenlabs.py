"""ElevenLabs' conversations. The metrics' names are not documented: they are from its responses."""

from itertools import groupby, pairwise
from typing import Any

from otelvoice.analysis._sources.platforms.calls import HostedCall, Latency, Utterance
from otelvoice.analysis._sources.source import JsonFormat, WholeCall
from otelvoice.analysis._sources.table import Row, field_of, objects_in
from otelvoice.analysis._sources.tables import durations
from otelvoice.analysis._sources.units import ms_from_seconds, unix_ms
from otelvoice.analysis._sources.vocabulary import Role, words_of
from otelvoice.analysis._turns.extents import Extent

_TOTAL = "convai_ttf_audio_since_silence"
_SENTENCE = "convai_llm_service_ttf_sentence"
_PARTS = {
    "convai_turn_silence_before_initiation": Role.ENDPOINT,
    "convai_asr_trailing_service_latency": Role.TRANSCRIPT,
    "convai_llm_service_ttfb": Role.LLM_FIRST,
    "convai_tts_service_ttfb": Role.TTS_FIRST,
}
_LABELS = ("agent_id", "agent_name", "version_id", "environment")
_SILENCE = "..."  # the user's message, when the agent speaks because nobody else did


def is_elevenlabs(value: Row) -> bool:
    entries = objects_in(value.get("transcript"))[:3]
    is_empty = value.get("transcript") == [] and {"conversation_id", "agent_id"} <= value.keys()
    keys = ("time_in_call_secs", "conversation_turn_metrics", "timeInCallSecs")
    return is_empty or any(not entry.keys().isdisjoint(keys) for entry in entries)


def read_conversation(call: Row) -> list[WholeCall]:
    if any("timeInCallSecs" in entry for entry in objects_in(call["transcript"])):
        call = _snake_case(call)
    start = unix_ms(field_of(call, "metadata", "start_time_unix_secs"))
    entries = [e for e in objects_in(call["transcript"]) if e.get("role") in ("user", "agent")]
    has_totals = any(_TOTAL in _metrics(entry) for entry in entries)
    said: list[Utterance] = []
    heard: dict[str, float] = {}
    for role, group in groupby(entries, lambda entry: entry["role"]):
        run = list(group)
        spoken = [entry for entry in run if entry.get("message")]
        # The words may have been removed for privacy.
        spoken = spoken or [
            e for e in run if (_metrics(e) if role == "user" else _TOTAL in _metrics(e))
        ]
        if not spoken or (role == "user" and not _is_speech(spoken[-1])):
            continue
        began = ms_from_seconds(spoken[0].get("time_in_call_secs"))
        text = " ".join(str(entry.get("message") or "") for entry in spoken)
        said.append(Utterance(role == "user", text, start and start + (began or 0)))
        if role == "user":
            heard = _metrics(spoken[-1])
        else:
            metrics = next((m for m in map(_metrics, (*spoken, *run)) if _TOTAL in m), None)
            said[-1].latency = _latency(heard | (metrics or _metrics(spoken[0])), has_totals)
    answers = [b.latency for a, b in pairwise(said) if a.by_user and b.latency]
    if answers and not any(latency.wait_ms for latency in answers):
        raise ValueError(
            f"its conversation_turn_metrics have no {_TOTAL}, nor the times of the ASR, the LLM "
            "and the TTS to add up. Measure its recording with `otelvoice audio` instead"
        )
    labels = {key: call.get(key) for key in _LABELS}
    labels["language"] = field_of(call, "metadata", "main_language")
    labels["termination_reason"] = field_of(call, "metadata", "termination_reason")
    return [HostedCall("elevenlabs", call.get("conversation_id"), labels, start).whole(said)]


def _snake_case(node: Any) -> Any:
    """ElevenLabs' JavaScript library writes camel case."""
    if isinstance(node, dict):
        return {words_of(key).replace(" ", "_"): _snake_case(each) for key, each in node.items()}
    return list(map(_snake_case, node)) if isinstance(node, list) else node


def _is_speech(entry: Row) -> bool:
    return entry.get("message") != _SILENCE and entry.get("source_medium") in (None, "audio")


def _metrics(entry: Row) -> dict[str, float]:
    given = entry.get("conversation_turn_metrics")
    metrics = field_of(given, "metrics") or given  # the oldest have no `metrics` level
    pairs = metrics.items() if isinstance(metrics, dict) else ()
    found = ((name, ms_from_seconds(field_of(each, "elapsed_time"))) for name, each in pairs)
    return {name: ms for name, ms in found if ms and ms > 0}


def _latency(metrics: dict[str, float], has_totals: bool) -> Latency:
    parts = {role: metrics.get(name) for name, role in _PARTS.items()}
    sentence = metrics.get(_SENTENCE)
    parts[Role.BUFFER] = sentence and sentence - (parts[Role.LLM_FIRST] or sentence)
    known = durations.known(parts)
    if has_totals:  # then a sum for the other turns would be a different measure
        return Latency(metrics.get(_TOTAL), Extent.ELEVENLABS, known)
    before = max(known.get(Role.ENDPOINT, 0), known.get(Role.TRANSCRIPT, 0))
    terms = (before, sentence or 0, known.get(Role.TTS_FIRST, 0))
    extent = Extent.STAGE_SUM if Role.ENDPOINT in known else Extent.SERVICE_SUM
    return Latency(sum(terms) if all(terms) else None, extent, known)


SOURCE = JsonFormat(
    "ElevenLabs' conversations", is_elevenlabs, read_conversation, in_logs=True, is_primary=False
)
