"""From where each side spoke to turns and barge-ins. docs/guides/recordings.md gives the rules."""

from dataclasses import dataclass, field, replace
from typing import Literal

from otelvoice._model.turn import NO_REPLY_AFTER_NS, unanswered_status
from otelvoice.audio._segments import Segment

_USER_PAUSE_S = 0.5  # a shorter pause is part of one utterance
_AGENT_PAUSE_S = 0.7  # a shorter pause is between sentences, and not a stop
_BRIEF_S, _LONGEST_WORDLESS_S = 0.9, 1.0
_STOPS_WITHIN_S, _CUT_OFF_WITHIN_S = 1.0, 3.0  # of the end of what the user said
_TALKS_ON_S = 0.5
_NO_REPLY_AFTER_S = NO_REPLY_AFTER_NS / 1e9
_EDGE_S = 0.05


@dataclass(frozen=True)
class BargeIn:
    user: Segment
    agent: Segment | None  # what the agent then stopped saying; None if it talked on


@dataclass
class Exchange:
    # `overlapped`: the agent began before the user had finished. `cut_short`: the recording ended.
    outcome: Literal["answered", "no_reply", "unprompted", "overlapped", "cut_short"]
    utterance: Segment | None = None
    reply: Segment | None = None
    gave_up_s: float | None = None
    barge_in: BargeIn | None = None
    talked_through: list[BargeIn] = field(default_factory=list)


@dataclass
class Conversation:
    exchanges: list[Exchange] = field(default_factory=list)
    asides: list[Segment] = field(default_factory=list)  # brief sounds of the user's

    def turns(self) -> list[tuple[Exchange, Segment]]:
        """The utterances that the user finished and then waited on."""
        waited = (e for e in self.exchanges if e.outcome in ("answered", "no_reply"))
        return [(exchange, exchange.utterance) for exchange in waited if exchange.utterance]

    def barge_ins(self) -> list[BargeIn]:
        return [b for e in self.exchanges for b in (*e.talked_through, e.barge_in) if b]


def follow(user: list[Segment], agent: list[Segment], seconds: float) -> Conversation:
    noises = [segment for segment in user if _is_noise(segment)]
    words = _joined([segment for segment in user if not _is_noise(segment)], _USER_PAUSE_S)
    follower = _Follower(seconds)
    sounds = [(segment, follower.user_speaks) for segment in words + noises]
    sounds += [(segment, follower.agent_speaks) for segment in _joined(agent, _AGENT_PAUSE_S)]
    for segment, handle in sorted(sounds, key=lambda sound: sound[0].start):
        handle(segment)
    follower.stop_waiting(seconds)
    return follower.conversation


def utterances(speech: list[Segment]) -> list[Segment]:
    return _joined(speech, _USER_PAUSE_S)


def is_brief(segment: Segment) -> bool:
    return segment.end - segment.start < _BRIEF_S or _is_noise(segment)


def _is_noise(segment: Segment) -> bool:
    return segment.wordless and segment.end - segment.start < _LONGEST_WORDLESS_S


def _extended(first: Segment, last: Segment) -> Segment:
    return replace(last, start=first.start, faint_start=first.faint_start, wordless=False)


def _joined(segments: list[Segment], pause_s: float) -> list[Segment]:
    joined: list[Segment] = []
    for segment in segments:
        goes_on = joined and segment.start - joined[-1].end < pause_s
        joined.append(_extended(joined.pop(), segment) if goes_on else segment)
    return joined


class _Follower:
    def __init__(self, seconds: float) -> None:
        self.conversation = Conversation()
        self._seconds = seconds
        self._waiting: Segment | None = None  # what the user has said, and had no reply to
        self._playing: Segment | None = None  # what the agent said last, unless it has yielded

    def agent_speaks(self, speech: Segment) -> None:
        exchanges, said = self.conversation.exchanges, self._waiting
        self._waiting, self._playing = None, speech
        if said is None:
            if not exchanges or exchanges[-1].barge_in or not exchanges[-1].reply:
                exchanges.append(Exchange("unprompted", reply=speech))
        elif said.end < speech.start:
            exchanges.append(Exchange("answered", said, speech))
        else:
            exchanges.append(Exchange("overlapped", said, speech))
            if speech.end < said.end + _TALKS_ON_S:
                self._waiting, self._playing = said, None

    def user_speaks(self, speech: Segment) -> None:
        playing = self._playing
        if playing and speech.start < playing.end and not self._interrupts(speech, playing):
            return
        if _is_noise(speech):
            self.conversation.asides.append(speech)
        elif self._waiting and speech.start - self._waiting.end < _NO_REPLY_AFTER_S:
            self._waiting = _extended(self._waiting, speech)
        else:
            self.stop_waiting(speech.start)
            self._waiting = speech

    def stop_waiting(self, at_s: float) -> None:
        said, self._waiting = self._waiting, None
        if said and is_brief(said):
            self.conversation.asides.append(said)
        elif said and unanswered_status(round((at_s - said.end) * 1e9)) == "no_reply":
            self.conversation.exchanges.append(Exchange("no_reply", said, gave_up_s=at_s))
        elif said:
            self.conversation.exchanges.append(Exchange("cut_short", said))

    def _interrupts(self, speech: Segment, playing: Segment) -> bool:
        """Note what became of speech over the agent's, and return whether it begins a turn."""
        exchange, overrun = self.conversation.exchanges[-1], playing.end - speech.end
        if playing.end > self._seconds - _EDGE_S:
            stopped = False  # it was the recording that stopped
        elif is_brief(speech):
            stopped = playing.cut_off and overrun <= _STOPS_WITHIN_S
        else:
            stopped = overrun <= (_CUT_OFF_WITHIN_S if playing.cut_off else _STOPS_WITHIN_S)
        if stopped:
            exchange.barge_in, self._playing = BargeIn(speech, playing), None
        elif not is_brief(speech):
            exchange.talked_through.append(BargeIn(speech, None))
        elif overrun < 0:
            return True  # a "yes" that began as the question ended
        else:
            self.conversation.asides.append(speech)
        return stopped
