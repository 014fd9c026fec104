"""Retell's call objects."""

from otelvoice._assembly.values import as_number
from otelvoice.analysis._sources.platforms.calls import HostedCall, Latency, Utterance, own_labels
from otelvoice.analysis._sources.source import JsonFormat, WholeCall
from otelvoice.analysis._sources.table import Row, field_of, objects_in
from otelvoice.analysis._sources.units import ms_from_seconds, unix_ms
from otelvoice.analysis._turns.extents import Extent

_TRANSCRIPTS = (
    "transcript_object",
    "transcript_with_tool_calls",
    "scrubbed_transcript_with_tool_calls",
)
_LABELS = (
    *("agent_id", "agent_name", "agent_version"),
    *("call_type", "direction", "disconnection_reason"),
)


def is_retell(value: Row) -> bool:
    if "call_id" not in value:
        return False
    has_latency = isinstance(field_of(value, "latency", "e2e"), dict)
    has_transcript = any(isinstance(value.get(key), list) for key in _TRANSCRIPTS)
    return has_latency or has_transcript or {"call_status", "agent_id", "call_type"} <= value.keys()


def read_call(call: Row) -> list[WholeCall]:
    start, end = unix_ms(call.get("start_timestamp")), unix_ms(call.get("end_timestamp"))
    labels = own_labels(call.get("metadata")) | {key: call.get(key) for key in _LABELS}
    entries = objects_in(next(filter(None, map(call.get, _TRANSCRIPTS)), None))
    said = [_utterance(e, start or 0) for e in entries if e.get("role") in ("user", "agent")]
    summary = field_of(call, "latency", "e2e") or call.get("e2e_latency")
    values = field_of(summary, "values")
    latencies = [
        Latency(as_number(ms), Extent.RETELL, played=True)
        for ms in (values if isinstance(values, list) else ())
    ]
    if summary and not latencies and not any(each.end for each in said):
        raise ValueError(
            "the call has only percentiles of its latency: export it whole, with "
            "latency.e2e.values or transcript_object"
        )
    return [HostedCall("retell", call["call_id"], labels, start, end).whole(said, latencies)]


def _utterance(entry: Row, call_start: float) -> Utterance:
    words = objects_in(entry.get("words"))
    starts, ends = (
        [call_start + ms for word in words if (ms := ms_from_seconds(word.get(edge))) is not None]
        for edge in ("start", "end")
    )
    by_user, text = entry["role"] == "user", entry.get("content")
    return Utterance(by_user, text, min(starts, default=None), max(ends, default=None))


SOURCE = JsonFormat("Retell's calls", is_retell, read_call, in_logs=True, is_primary=False)
