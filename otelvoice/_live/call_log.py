"""A call in progress, for a framework that tells of it in events. Writes each finished turn."""

import pickle
from collections.abc import Mapping
from itertools import count

from opentelemetry import context

from otelvoice._assembly.conversation import find_turns
from otelvoice._assembly.conversation.events import Conversation, Sound, Stretch
from otelvoice._live.turn_writer import WorkDetails, write_turn
from otelvoice._model.turn import NS_PER_MS, TurnFacts, Work

_CHECK_EVERY = 2_000 * NS_PER_MS
# How long a turn must have been over before it is written.
_SETTLE = 1_500 * NS_PER_MS  # for the listener, and for a late transcript
_NOTHING_MORE = 10_000 * NS_PER_MS  # if more might have followed
_STUCK = 120_000 * NS_PER_MS  # if some work never ended
_SAME_TURN = 100 * NS_PER_MS


class CallLog:
    """A framework adds to `events`. Only the last few turns' are kept."""

    def __init__(self, conversation: str, labels: Mapping[str, object], usual_timer: int) -> None:
        self.conversation, self.labels = conversation, dict(labels)
        self.parent = context.get_current()
        self.replaces: str | None = None  # the framework, if its own spans tell of the same turns
        self.events = Conversation(None, None, usual_timer, is_live=True)
        self.details: dict[str | None, WorkDetails] = {}
        self.last_event = 0
        self._ids = count()
        self._checked = self._written_until = self._complete_until = 0

    def new_id(self) -> str:
        return str(next(self._ids))

    def new_work(self, kind: str, start: int, **labels: str | None) -> Work:
        work = Work(0, kind, start, streamed=True, span_id=self.new_id())
        self.details[work.span_id] = WorkDetails(labels)
        return work

    def heard(self, sounds: list[Sound], stalls: list[Stretch]) -> None:
        self.events.sounds += sounds
        self.events.stalls += stalls

    def write_finished_turns(self, now: int) -> None:
        if now - self._checked < _CHECK_EVERY:
            return
        latest = self.events.utterances[-1].endpoint if self.events.utterances else None
        if latest and now - latest.time <= _SETTLE:
            return  # no turn counts as over yet
        self._checked = now
        if self.last_event > self._complete_until:
            self._write(now)
        elif now - self.last_event > _STUCK:  # the noise of an idle line must not pile up
            self._forget_before(now - _STUCK)

    def end(self, now: int) -> None:
        self.events.ended = now
        self._write(now)

    def _write(self, now: int) -> None:
        events = pickle.loads(pickle.dumps(self.events))  # `find_turns` uses up what it is given
        for speech in events.speeches:
            speech.is_open |= any(work.end is None for work in speech.work)
        is_busy = any(speech.is_open for speech in events.speeches)
        decided = max((u.endpoint.time for u in events.utterances if u.endpoint), default=0)
        for turn in find_turns(events):
            if turn.start <= self._written_until:
                continue
            if events.ended is None and not self._is_over(turn, now, decided, is_busy):
                return
            turn.conversation, turn.labels = self.conversation, self.labels | turn.labels
            write_turn(turn, self.details, self.parent, self.replaces)
            # The turn just written stays, as the next may interrupt it or add to it.
            self._forget_before(min(turn.start, self._written_until))
            self._written_until = turn.start + _SAME_TURN
        if now - self.last_event > _NOTHING_MORE:
            self._complete_until = self.last_event

    def _is_over(self, turn: TurnFacts, now: int, decided: int, is_busy: bool) -> bool:
        is_working = any(work.end is None for work in turn.work)
        if turn.in_progress or is_working:
            return now - self.last_event > (_STUCK if is_busy or is_working else _NOTHING_MORE)
        return now - max(turn.end or 0, decided) > _SETTLE

    def _forget_before(self, time: int) -> None:
        events = self.events
        events.utterances[:] = [
            u for u in events.utterances if not u.endpoint or u.endpoint.time >= time
        ]
        events.speeches[:] = [speech for speech in events.speeches if speech.end >= time]
        events.work[:] = [work for work in events.work if (work.end or work.start + _STUCK) >= time]
        events.loose_words[:] = [words for words in events.loose_words if words.time >= time]
        events.voices[:] = [voice for voice in events.voices if voice.end >= time]
        events.sounds[:] = [sound for sound in events.sounds if sound.end >= time]
        events.stalls[:] = [stall for stall in events.stalls if stall.end >= time]
        kept = (*events.work, *(work for speech in events.speeches for work in speech.work))
        self.details = {w.span_id: self.details.get(w.span_id, WorkDetails()) for w in kept}
