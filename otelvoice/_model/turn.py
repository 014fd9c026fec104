"""What is known of one exchange, in terms that no framework owns. Times are Unix nanoseconds."""

from typing import Any, Literal

from msgspec import Struct

from otelvoice._model.many import Many

NS_PER_MS = 1_000_000
NO_REPLY_AFTER_NS = 2_000 * NS_PER_MS  # a user who speaks again sooner had not finished
SPEECH_TO_SPEECH = "speech_to_speech"  # the kind of work of a model that both listens and speaks
_LONGEST_FAILURE = 300
_EXACT = 2**52  # below this, a float can tell nanoseconds apart

# `unfinished`: the app never ended it, so its end is only the time at which we stopped waiting.
Outcome = Literal["ok", "error", "cancelled", "unfinished"]


class Instant(Struct, frozen=True, array_like=True, gc=False):
    time: int
    estimated: bool = False


class Work(Struct, array_like=True, gc=False):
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
    first_estimated: bool = False  # `first_output` may be early or late
    name: str | None = None  # of its tool or model
    failure: str | None = None  # the error's message

    @property
    def finished(self) -> int | None:
        """When it ran to its end, if it did."""
        return self.end if self.outcome == "ok" else None

    @property
    def is_part(self) -> bool:
        """A dotted kind, such as `tts.chunk`, details another stage and changes no figure."""
        return "." in self.kind


class Endpoint(Struct, frozen=True, array_like=True, gc=False):
    """One decision that the user's turn is over."""

    index: int
    time: int
    speech_end: int | None


class Untimed(Struct, frozen=True, array_like=True, gc=False):
    """What a framework says of an exchange when its spans do not say when speech ended."""

    status: Literal["answered", "no_reply", "superseded"]
    heard_ms: float | None = None


class TurnFacts(Struct, array_like=True, gc=False):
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
    loop_lag_ms: float | None = None
    cut_off: bool | None = None  # False where the marks would show it, had the caller gone on
    failure: str | None = None  # the message of an error that ended the turn itself

    @property
    def endpoint(self) -> Endpoint | None:
        if len(self.endpoints) == 1:
            return self.endpoints[0]
        return max(self.endpoints, key=lambda endpoint: endpoint.index, default=None)


def unanswered_status(waited: int, *, failed: bool = False) -> Literal["no_reply", "superseded"]:
    """Whether a user who stopped waiting after `waited` nanoseconds had been owed an answer."""
    return "no_reply" if failed or waited >= NO_REPLY_AFTER_NS else "superseded"


def failure_text(kind: str, message: str) -> str | None:
    """One short line, as in `TimeoutError: no token in 5 s`."""
    kind = kind.rpartition(".")[2]
    message = " ".join(message.removeprefix(f"{kind}:")[: 2 * _LONGEST_FAILURE].split())
    return ": ".join(filter(None, (kind, message)))[:_LONGEST_FAILURE] or None


def to_ms(nanoseconds: int) -> float:
    """To the microsecond. Whole numbers give what `round` does in a fifth of its time."""
    if type(nanoseconds) is not int and isinstance(nanoseconds, Many):
        return nanoseconds.to_ms()
    if nanoseconds % 1000 == 500 or not -_EXACT < nanoseconds < _EXACT:
        return round(nanoseconds / NS_PER_MS, 3)
    return (nanoseconds + 500) // 1000 / 1000


def whole_microseconds(nanoseconds: int) -> int:
    """Of a duration, as `to_ms` rounds it. `Many` has no `%`, and so takes the first way."""
    if type(nanoseconds) is not int or nanoseconds % 1000 == 500:
        return round(to_ms(nanoseconds) * 1000)
    return (nanoseconds + 500) // 1000


def tidy_ms(milliseconds: float) -> float:
    """A sum or difference of times, without the error of floating point."""
    return round(milliseconds * 1000) / 1000
