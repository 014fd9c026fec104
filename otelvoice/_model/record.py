"""The turn record. docs/reference/records.md defines each field."""

from operator import attrgetter, itemgetter
from typing import Any, Literal, get_args

import msgspec

from otelvoice._model import names

RECORD_FORMAT = 1

Status = Literal["answered", "no_reply", "superseded", "unprompted", "incomplete"]
STATUSES: tuple[Status, ...] = get_args(Status)

# A caller has hung up long before this; larger values are clock readings or stale events.
LONGEST_WAIT_MS = 3_600_000
# A speech end longer than this before the agent reacts belongs to an earlier turn.
LONGEST_SILENCE_MS = 60_000
# The wait is the first of these fields or, where that is unknown, the second.
WAIT_FIELDS = ("heard_ms", "e2e_ms")

# In pipeline order: each instant, and the stage that it closes.
STAGE_OF_INSTANT = {
    "endpoint": "endpoint",
    "transcript": "asr_final",
    "retrieved": "retrieve",
    "first_token": "llm_first_token",
    "first_audio": "first_audio_after_token",
    "playback_start": "playback",
}
STAGES = (*STAGE_OF_INSTANT.values(), "unattributed")

# The usual keys of `path`, in pipeline order, and the stage in which each mostly falls.
STAGE_OF_KIND = {
    "endpoint": "endpoint",
    "asr_final": "asr_final",
    "retrieve": "retrieve",
    "tool": "llm_first_token",
    "llm": "llm_first_token",
    "text_buffer": "first_audio_after_token",
    "tts": "first_audio_after_token",
    "speech_to_speech": "unattributed",
    "playback": "playback",
    "leading_silence": "playback",
    "untraced": "unattributed",
    "transport": "unattributed",
}
PATH = "path."  # a key of `path` with this before it is a metric

# The fields that count from speech end or from the endpoint, and the instant at which each stops.
SINCE_SPEECH_END = {
    "endpoint_ms": "endpoint",
    "transcript_ms": "transcript",
    "e2e_ms": "first_audio",
    "heard_ms": "playback_start",
}
SINCE_ENDPOINT = {
    "asr_ms": "transcript",
    "retrieve_ms": "retrieved",
    "llm_first_ms": "first_token",
    "first_audio_ms": "first_audio",
    "playback_ms": "playback_start",
}


class Record(msgspec.Struct, kw_only=True, gc=False):
    format: int = RECORD_FORMAT
    id: str | None = None
    conversation_id: str | None = None
    trace_id: str | None = None
    span_id: str | None = None
    position: int = 0
    status: Status = "answered"
    problems: list[str] = []
    start_unix_ms: float | None = None
    speech_end_unix_ms: float | None = None
    end_unix_ms: float | None = None
    at: dict[str, float] = {}
    e2e_ms: float | None = None
    heard_ms: float | None = None
    perceived_ms: float | None = None
    waited_ms: float | None = None
    barge_in_ms: float | None = None
    endpoint_ms: float | None = None
    transcript_ms: float | None = None
    asr_ms: float | None = None
    retrieve_ms: float | None = None
    llm_first_ms: float | None = None
    llm_done_ms: float | None = None
    first_audio_ms: float | None = None
    tts_done_ms: float | None = None
    playback_ms: float | None = None
    llm_ttft_ms: float | None = None
    tts_ttfa_ms: float | None = None
    tool_ms: float | None = None
    retry_ms: float | None = None
    chunk_fill_ms: float | None = None
    discarded_ms: float | None = None
    loop_lag_ms: float | None = None
    greeting_ms: float | None = None
    gap_ms: float | None = None
    transport_ms: float | None = None
    framework_wait_ms: float | None = None
    cut_off: bool | None = None
    stages: dict[str, float | None] = msgspec.field(default_factory=dict.fromkeys(STAGES).copy)
    path: dict[str, float] | None = None
    inferred: list[str] = []
    notes: list[str] = []
    what_failed: str | None = None
    text: str | None = None
    reply: str | None = None
    attributes: dict[str, Any] = {}

    @property
    def wait_field(self) -> str:
        return WAIT_FIELDS[getattr(self, WAIT_FIELDS[0]) is None]

    @property
    def wait_ms(self) -> float | None:
        wait: float | None = getattr(self, self.wait_field)
        return wait

    @property
    def time(self) -> float | None:
        return self.start_unix_ms if self.speech_end_unix_ms is None else self.speech_end_unix_ms

    @property
    def last_time(self) -> float | None:
        """The last moment that is known of the turn."""
        if (time := self.time) is None:
            return None
        latest = max((self.wait_ms or 0, self.waited_ms or 0, *self.at.values()))
        return max(time + latest, self.end_unix_ms or 0)

    @property
    def call_id(self) -> str:
        """What its call is listed as. A turn that names no conversation goes by its own id."""
        return self.conversation_id or self.id or self.span_id or "unnamed"

    def metric(self, name: str) -> float | None:
        """The value of one of `METRICS`, or of a key of `path`."""
        if name.startswith(PATH):
            return self.path.get(name.removeprefix(PATH), 0.0) if self.path else None
        value: float | None = self.stages.get(name) if name in STAGES else getattr(self, name)
        return value

    def metrics(self) -> tuple[float | None, ...]:
        """The values of all `METRICS`."""
        return self.wait_ms, *_durations(self), *_stages(self.stages)

    def is_estimate(self, metric: str) -> bool:
        return (self.wait_field if metric == "wait_ms" else metric) in self.inferred

    def to_dict(self) -> dict[str, Any]:
        fields: dict[str, Any] = msgspec.to_builtins(self)
        return fields


DURATION_FIELDS = tuple(
    name for name in Record.__struct_fields__ if name.endswith("_ms") and "unix" not in name
)
METRICS = ("wait_ms", *DURATION_FIELDS, *STAGES)
_durations, _stages = attrgetter(*DURATION_FIELDS), itemgetter(*STAGES)
# The attribute of a turn's span that holds each metric.
TOTALS = {
    metric: names.STAGE_TIME.format(metric) if metric in STAGES else names.PREFIX + metric
    for metric in METRICS
}
