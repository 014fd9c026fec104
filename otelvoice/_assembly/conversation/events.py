"""What happened on one call, in terms that no framework owns. Times are Unix nanoseconds."""

from bisect import bisect_right
from collections.abc import Sequence
from operator import attrgetter
from typing import Any, Literal, TypeVar

from msgspec import Struct

from otelvoice._model.turn import NS_PER_MS, Instant, TurnFacts, Work

SAME_MOMENT = 20 * NS_PER_MS  # two parts of a framework report one event this far apart


class Stretch(Struct, gc=False):
    start: int
    end: int

    def overlaps(self, other: "Stretch") -> bool:
        return self.start < other.end and other.start < self.end


class Voice(Stretch, gc=False):
    """A stretch in which the framework believed that the caller was speaking."""

    id: str
    exact: bool = True  # false if its edges are only when a message about them arrived
    noticed: int | None = None  # when the VAD reported its end


class Sound(Stretch, gc=False):
    """A stretch of the caller's audio that stood out from the noise of the line."""

    id: str
    level_db: float
    voiced: bool  # false for a cough, a click or a hiss
    clear_start: bool  # false if noise or echo could hide the true edge
    clear_end: bool


class Words(Struct, gc=False):
    """A final transcript that the framework did not tie to a turn."""

    time: int
    text: str | None


class Utterance(Struct, gc=False):
    """What the framework took for one turn of the caller's."""

    turn: TurnFacts
    endpoint: Instant | None = None
    speech_end: Instant | None = None  # used where no voice or sound gives a better one
    transcript: Instant | None = None
    transcript_within: int | None = None  # where only the most that it took is known
    has_words: bool | None = None  # None if nothing transcribes before the answer
    needs_transcript: bool = False  # the endpoint decision waits for it
    timers_end: int | None = None  # when the decision had nothing else left to wait for
    stt_follows_vad: bool = False  # the STT is asked for its result when the VAD stops
    is_whole: bool = False  # the framework's reader has already joined its parts
    # `find_utterances` fills in the rest.
    onsets: list[Instant] = []  # when each of its parts began
    vad_stop: int | None = None
    first_endpoint: int | None = None  # where a late transcript led to a second decision

    @property
    def start(self) -> int:
        return self.onsets[0].time if self.onsets else self.turn.start

    @property
    def end(self) -> int:
        """Speech end or, if that is unknown, the first sign that the caller had finished."""
        if self.speech_end:
            return self.speech_end.time
        if self.transcript and self.endpoint:
            return min(self.transcript.time, self.endpoint.time)
        sign = self.transcript or self.endpoint
        return sign.time if sign else self.start


class Speech(Struct, gc=False):
    """One attempt of the agent's to say something: an LLM request, or a set phrase."""

    id: str
    begun: int
    source: Literal["llm", "script", "speech_model"]
    work: list[Work] = []
    heard_at: int | None = None  # about when it began to play; None if it never did
    playback_start: Instant | None = None  # its first sound, where that is known
    silence_start: int | None = None  # when its audio began, if that was before its first sound
    playback_stop: Instant | None = None
    first_audio: Instant | None = None  # where no `tts` work gives it
    interrupted: bool = False
    discarded: bool = False  # the framework threw it away
    calls_tool: bool = False
    from_tool: bool = False  # a tool or a hook started it
    follows_tool: bool = False  # it reports a tool's result, however long that took
    is_open: bool = False  # more may yet be learnt about it
    text: str | None = None
    labels: dict[str, Any] = {}
    notes: list[str] = []
    framework_wait: int | None = None

    @property
    def end(self) -> int:
        end = self.playback_stop.time if self.playback_stop else self.heard_at or self.begun
        for work in self.work:
            if (work.end or work.start) > end:
                end = work.end or work.start
        return end

    @property
    def failed(self) -> bool:
        return any(work.outcome == "error" and not work.is_part for work in self.work)


class Conversation(Struct, gc=False):
    trace_id: str | None
    ended: int | None  # None while the call goes on
    usual_timer: int  # the framework's default from speech end to its earliest decision
    utterances: list[Utterance] = []
    speeches: list[Speech] = []
    work: list[Work] = []  # tools and retrieval
    voices: list[Voice] = []
    sounds: list[Sound] = []
    loose_words: list[Words] = []
    stalls: list[Stretch] = []  # of the event loop
    is_live: bool = False  # traced from inside, so every stall is known
    _heard: list[Speech] = []  # `sort` fills this in

    def sort(self) -> None:
        self.utterances.sort(key=lambda each: (each.endpoint or Instant(each.turn.start)).time)
        self.speeches.sort(key=lambda speech: speech.heard_at or speech.begun)
        self._heard = [speech for speech in self.speeches if speech.heard_at]
        for stretches in (self.voices, self.sounds, self.stalls):
            stretches.sort(key=END)

    def speech_before(self, time: int) -> Speech | None:
        """The last that the caller had begun to hear by `time`."""
        index = bisect_right(self._heard, time, key=_HEARD_AT)
        return self._heard[index - 1] if index else None

    def is_under_agent(self, stretch: Stretch, margin: int = 0) -> bool:
        """Whether the agent was speaking when `stretch` began, or had been within `margin`."""
        speech = self.speech_before(stretch.start + SAME_MOMENT)
        return speech is not None and stretch.start < speech.end + margin

    def longest_stall(self, start: int, end: int) -> int:
        if not self.stalls:
            return 0
        first = bisect_right(self.stalls, start, key=END)
        last = bisect_right(self.stalls, end, key=END) + 1
        during = (stall for stall in self.stalls[first:last] if stall.start < end)
        return max((stall.end - stall.start for stall in during), default=0)


S = TypeVar("S", bound=Stretch)
START, END, _HEARD_AT = attrgetter("start"), attrgetter("end"), attrgetter("heard_at")


def ending_within(stretches: Sequence[S], after: int, until: int) -> Sequence[S]:
    """Of stretches in order of end."""
    if not stretches:
        return stretches
    return stretches[
        bisect_right(stretches, after, key=END) : bisect_right(stretches, until, key=END)
    ]
