"""LiveKit's session reports and chat histories, whose messages each have their metrics."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from otelvoice._support.errors import UserError
from otelvoice.analysis._sources.cells import first_text
from otelvoice.analysis._sources.input_file import InputFile
from otelvoice.analysis._sources.platforms.calls import HostedCall, Latency, Utterance
from otelvoice.analysis._sources.source import EventFormat, JsonFormat, WholeCall
from otelvoice.analysis._sources.table import Row, Rows, field_of, objects_in
from otelvoice.analysis._sources.tables import durations
from otelvoice.analysis._sources.units import ms_from_seconds, unix_ms
from otelvoice.analysis._sources.vocabulary import Role, described_by, words_of
from otelvoice.analysis._turns.extents import Extent

# In seconds, from JavaScript too. The first three are on the user's message.
_PARTS = {
    "end of turn delay": Role.ENDPOINT,
    "transcription delay": Role.TRANSCRIPT,
    "on user turn completed delay": Role.HOOK,
    "llm node ttft": Role.LLM_FIRST,
    "tts node ttfb": Role.TTS_FIRST,
    "playback latency": Role.PLAYBACK,
}
_TIMES = frozenset(("started speaking at", "stopped speaking at", "e2e latency", *_PARTS))
_LABELS = ("room", "agent_name", "sdk_version")


def is_history(value: Row) -> bool:
    return any(map(_is_item, _items(value)[:10]))


def _items(value: Row) -> list[Row]:
    history = value.get("chat_history") or value.get("chatHistory") or value
    items = history if isinstance(history, list) else field_of(history, "items")
    if items is None and "job_id" in value:  # a report may leave the history out
        items = [event.get("item") for event in objects_in(value.get("events"))]
    return objects_in(items)


def _is_item(value: Row) -> bool:
    return value.get("type") == "message" and "role" in value and "content" in value


def read_history(value: Row) -> list[WholeCall]:
    labels = {key: value.get(key) for key in _LABELS}
    calls = described_by("conversation_id", value)
    return [_call(first_text(value, ("job_id", "jobId", *calls)), labels, _items(value))]


def is_message(value: Row) -> bool:
    """One item of a history, as an app logs each `conversation_item_added`."""
    if value.get("role") not in ("user", "assistant") or "metrics" not in value:
        return False
    return _is_item(value) or not _TIMES.isdisjoint(_metrics(value))


def read_messages(table: Rows, file: InputFile) -> Iterator[WholeCall]:
    names, calls = described_by("conversation_id", table.names), defaultdict(list)
    for row in table.rows():
        calls[first_text(row, names)].append(row)
    try:
        yield from (_call(call, {}, items) for call, items in calls.items())
    except ValueError as error:
        raise UserError(f"{file.name}: {error}") from None


def _call(call: str | None, labels: Row, items: list[Row]) -> WholeCall:
    said: list[Utterance] = []
    asked: Row = {}
    by_id = {str(item.get("id") or place): item for place, item in enumerate(items)}
    messages = [item for item in by_id.values() if item.get("role") in ("user", "assistant")]
    if not any(_TIMES & _metrics(message).keys() for message in messages) and len(messages) > 1:
        raise ValueError(
            "this chat history has no metrics on its messages. Save it without exclude_metrics, "
            "from a current release of LiveKit Agents, or trace the agent with `otelvoice run`"
        )
    has_user = any(message["role"] == "user" for message in messages)
    for message in messages:
        metrics = _metrics(message)
        start, end = (unix_ms(metrics.get(f"{e} speaking at")) for e in ("started", "stopped"))
        each = Utterance(message["role"] == "user", _text(message.get("content")), start, end)
        if each.by_user:
            asked = metrics
        elif not (each.text or start or metrics.get("e2e latency")):
            continue  # it only called a tool, or was cut off before it spoke
        else:
            each.latency, each.labels = _latency(asked, metrics), _models(asked | metrics)
            if not has_user and metrics.get("e2e latency"):  # a log of the agent's side alone
                said.append(Utterance(True, None, None))
        said.append(each)
    return HostedCall("livekit", call, labels).whole(said)


def _latency(asked: Row, answer: Row) -> Latency:
    wait = ms_from_seconds(answer.get("e2e latency"))
    began, ended = (
        unix_ms(answer.get("started speaking at")),
        unix_ms(asked.get("stopped speaking at")),
    )
    if not wait and began and ended:
        wait = began - ended
    metrics = asked | answer
    parts = {role: ms_from_seconds(metrics.get(name)) for name, role in _PARTS.items()}
    return Latency(wait, Extent.FRAMEWORK, durations.known(parts), played=True)


def _metrics(message: Row) -> Row:
    metrics = message.get("metrics")
    return (
        {words_of(key): each for key, each in metrics.items()} if isinstance(metrics, dict) else {}
    )


def _models(metrics: Row) -> Row:
    kinds = {"asr": "stt", "llm": "llm", "tts": "tts"}
    found = {
        kind: field_of(metrics, f"{key} metadata", "model_name") for kind, key in kinds.items()
    }
    return {f"{kind}_model": name for kind, name in found.items() if isinstance(name, str)}


def _text(content: Any) -> str:
    parts = content if isinstance(content, list) else [content]
    return " ".join(part for part in parts if isinstance(part, str))


HISTORIES = JsonFormat(
    "LiveKit's session reports", is_history, read_history, in_logs=True, is_primary=False
)
MESSAGES = EventFormat("LiveKit's chat messages", is_message, read_messages)
