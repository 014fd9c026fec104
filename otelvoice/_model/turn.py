"""What is known of one exchange, in terms that no framework owns. Times are Unix nanoseconds."""

from typing import Any, Literal

from msgspec import Struct

NS_PER_MS = 1_000_000
PATIENCE = 2_000 * NS_PER_MS  # a user who speaks again sooner had not finished
SHORTEST_RETRIEVAL = 10 * NS_PER_MS  # less, between the endpoint and the LLM, is a bare handover

# `unfinished`: the app never ended it, so its end is only the time at which we stopped waiting.
Outcome = Literal["ok", "error", "cancelled", "unfinished"]


class Instant(Struct, frozen=True, gc=False):
    time: int
    estimated: bool = False


class Work(Struct, gc=False):
    """One run of a stage."""

    index: int
    kind: str
    start: int
    end: int | None = None
    outcome: Outcome = "ok"
    first_output: int | None = None
    input_ready: int | None = None  # when it took the last input that its first output needed
    streamed: bool = False  # then its end says nothing about its first output
    items: int | None = None
    leading_silence: bool = False
    after: tuple[int, ...] = ()
    filler: bool = False
    discarded: bool = False
    span_id: str | None = None
    real_time_factor: float | None = None

    @property
    def finished(self) -> int | None:
        """When it ran to its end, if it did."""
        return self.end if self.outcome == "ok" else None

    @property
    def is_part(self) -> bool:
        """A dotted kind, such as `tts.chunk`, details another stage and changes no figure."""
        return "." in self.kind


class Endpoint(Struct, frozen=True, gc=False):
    """One decision that the user's turn is over."""

    index: int
    time: int
    speech_end: int | None


class Untimed(Struct, frozen=True, gc=False):
    """What a framework says of an exchange when its spans do not say when speech ended."""

    status: Literal["answered", "no_reply", "superseded"]
    heard_ms: float | None = None


class TurnFacts(Struct, gc=False):
    trace_id: str | None
    span_id: str | None
    start: int
    end: int | None = None
    id: str | None = None
    conversation: str | None = None
    outcome: Outcome = "ok"
    endpoints: list[Endpoint] = []
    work: list[Work] = []
    marks: dict[str, Instant] = {}
    labels: dict[str, Any] = {}
    transcript: str | None = None
    reply: str | None = None
    problems: list[str] = []
    notes: list[str] = []
    position: int = 0
    framework_wait_ms: float | None = None
    untimed: Untimed | None = None
    in_progress: bool = False  # more of its spans are likely to come

    @property
    def endpoint(self) -> Endpoint | None:
        return max(self.endpoints, key=lambda endpoint: endpoint.index, default=None)


def to_ms(nanoseconds: int) -> float:
    return round(nanoseconds / NS_PER_MS, 3)
