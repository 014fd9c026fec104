"""Vapi's call objects and server messages."""

from statistics import median
from typing import Any

from otelvoice._assembly.values import as_number
from otelvoice.analysis._sources.platforms.calls import HostedCall, Latency, Utterance, own_labels
from otelvoice.analysis._sources.source import JsonFormat, WholeCall
from otelvoice.analysis._sources.table import Row, field_of, objects_in
from otelvoice.analysis._sources.tables import durations
from otelvoice.analysis._sources.units import MS_PER, ms_from_seconds, unit_by_size, unix_ms
from otelvoice.analysis._sources.vocabulary import Role, camel_case
from otelvoice.analysis._turns.extents import Extent

_PARTS = {
    "endpointingLatency": Role.ENDPOINT,
    "transcriberLatency": Role.ASR,
    "modelLatency": Role.LLM_FIRST,
    "voiceLatency": Role.TTS_FIRST,
}
_SIGNS = ("endedReason", "assistantId", "orgId", "ended_reason", "assistant_id", "org_id")
_METRICS = ("performanceMetrics", "performance_metrics")


def is_vapi(value: Row) -> bool:
    if value.get("type") == "end-of-call-report" or not value.keys().isdisjoint(_METRICS):
        return True
    artifact = value.get("artifact")
    if isinstance(artifact, dict) and not artifact.keys().isdisjoint((*_METRICS, "messages")):
        return True
    if isinstance(value.get("messages"), list):
        return any("secondsFromStart" in each for each in objects_in(value["messages"][:3]))
    call = value.get("call")  # then it is a server message, such as a status-update
    if isinstance(call, dict) and isinstance(value.get("type"), str):
        return not call.keys().isdisjoint(_SIGNS)
    return "id" in value and str(value.get("type")).endswith("Call") and "status" in value


def read_call(value: Row) -> list[WholeCall]:
    body = _camel(value)  # Vapi's Python library writes snake case
    call, artifact = _camel(body.get("call")) or body, _camel(body.get("artifact")) or body
    assistant = _camel(body.get("assistant") or call.get("assistant"))
    labels = own_labels(call.get("metadata")) | {
        "assistant_id": call.get("assistantId"),
        "assistant": assistant.get("name"),
        "call_type": call.get("type"),
        "ended_reason": body.get("endedReason"),
        "asr_model": field_of(assistant, "transcriber", "model"),
        "llm_model": field_of(assistant, "model", "model"),
        "tts_model": field_of(assistant, "voice", "model"),
    }
    start, end = (unix_ms(body.get(key) or call.get(key)) for key in ("startedAt", "endedAt"))
    messages = map(_camel, objects_in(artifact.get("messages") or body.get("messages")))
    said = [_utterance(m, start) for m in messages if m.get("role") in ("user", "bot", "assistant")]
    turns = objects_in(_camel(artifact.get("performanceMetrics")).get("turnLatencies"))
    hosted = HostedCall("vapi", call.get("id"), labels, start, end)
    return [hosted.whole(said, _latencies(list(map(_camel, turns))))]


def _utterance(message: Row, call_start: float | None) -> Utterance:
    # `duration` is not used: it is documented as seconds, and is ms in real files.
    start, offset = unix_ms(message.get("time")), ms_from_seconds(message.get("secondsFromStart"))
    if start is None and call_start and offset is not None:
        start = call_start + offset
    by_user = message["role"] == "user"
    return Utterance(by_user, message.get("message"), start, unix_ms(message.get("endTime")))


def _latencies(turns: list[Row]) -> list[Latency]:
    totals = [total for turn in turns if (total := as_number(turn.get("turnLatency")) or 0) > 0]
    if not totals:
        return []
    scale = MS_PER[unit_by_size(median(totals))]  # Vapi's schema gives no unit

    def ms(turn: Row, key: str) -> float:
        return (as_number(turn.get(key)) or 0) * scale

    return [
        Latency(
            ms(turn, "turnLatency"),
            Extent.VAPI,
            durations.known({role: ms(turn, key) for key, role in _PARTS.items()}),
        )
        for turn in turns
    ]


def _camel(value: Any) -> Row:
    return {camel_case(k): v for k, v in value.items()} if isinstance(value, dict) else {}


SOURCE = JsonFormat("Vapi's calls", is_vapi, read_call, in_logs=True, is_primary=False)
