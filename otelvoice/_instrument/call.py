"""Follows one call as a series of events, and traces its turns. Times are Unix nanoseconds."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from opentelemetry import context
from opentelemetry.context import Context

from otelvoice._model.turn import NO_REPLY_AFTER_NS, NS_PER_MS, SHORTEST_RETRIEVAL
from otelvoice._tracing.clock import Clock
from otelvoice._tracing.stage import Stage, expect_stream, work_of
from otelvoice._tracing.turn import Turn

_LAST_CHUNK = 200 * NS_PER_MS  # the chunk in hand plays on after an interruption
_SAME_EVENT = 100 * NS_PER_MS


class EventClock(Clock):
    """Stands at the time of the event in hand, which is told of a little after it happened."""

    time = 0

    def now(self) -> int:
        return self.time


@dataclass
class _Exchange:
    turn: Turn
    words: list[str] = field(default_factory=list)
    reply: list[str] = field(default_factory=list)
    stages: dict[str, Stage] = field(default_factory=dict)  # the open ones, by kind or tool call
    decided: bool = False
    asked_at: int | None = None
    expects_llm: bool = False
    has_audio: bool = False
    has_played: bool = False


@dataclass
class CallTracer:
    conversation: str
    labels: Mapping[str, object]
    parent: Context | None = None
    replaces: str | None = None
    clock: EventClock = field(default_factory=EventClock)

    _listening: _Exchange | None = None  # the user has the floor
    _answering: _Exchange | None = None
    _audible: _Exchange | None = None
    _stopped_at: int | None = None
    _speech_start: int | None = None
    _speech_end: int | None = None
    _last_endpoint: int = 0
    _only_sent: bool = False
    _early_words: list[tuple[int, str, str | None]] = field(default_factory=list)

    def advance(self, time: int) -> None:
        self.clock.time = time
        if self._stopped_at is not None and time - self._stopped_at > _LAST_CHUNK:
            self._finish_playback()

    # The user

    def voice_started(self, time: int) -> None:
        if self._listening is None:
            self._speech_start = time
        self._speech_end = None

    def voice_stopped(self, time: int) -> None:
        self._speech_end = time

    def user_started(self) -> None:
        self._listen()

    def transcribed(self, text: str, model: str | None) -> None:
        is_late = self._listening is None and self._speech_start is None and self._speech_end
        exchange = self._answering if is_late else self._listening
        if self._listening is None:  # the transcript may itself be what starts a turn
            self._early_words = [(self.clock.time, text, model)]
        if exchange and not (is_late and self._audible):
            self._add_words(exchange, text, model)

    def user_stopped(self) -> None:
        exchange = self._listen()
        self._abandon_answer()
        self._listening, self._answering, exchange.decided = None, exchange, True
        speech_end, now = self._speech_end, self.clock.time
        # One speech end serves twice only when a late transcript reopens the same utterance.
        if speech_end is not None and speech_end < self._last_endpoint < now - NO_REPLY_AFTER_NS:
            speech_end = None
        exchange.turn.endpoint(None if speech_end is None else (now - speech_end) / NS_PER_MS)
        self._last_endpoint, self._speech_start = now, None

    def interrupted(self) -> None:
        if self._audible and self._stopped_at is None and self._listening:
            self._mark(self._audible, "barge_in", self._speech_start)
        self._abandon_answer()

    # The agent

    def asked(self) -> None:
        """The context has been sent towards the LLM. What holds it up is taken for retrieval."""
        exchange = self._working()
        exchange.asked_at = exchange.asked_at or self.clock.time

    def llm_started(self, model: str | None) -> None:
        exchange = self._working()
        if "llm" in exchange.stages:
            return
        if exchange.asked_at and self.clock.time - exchange.asked_at >= SHORTEST_RETRIEVAL:
            with self._at(exchange.asked_at):
                search = exchange.turn.start_stage("retrieve")
            search.end()
        exchange.asked_at, exchange.expects_llm = None, False
        self._start(exchange, "llm", model=model)

    def llm_wrote(self, text: str) -> None:
        if (exchange := self._running("llm")) and (exchange.reply or text.strip()):
            exchange.stages["llm"].first()
            exchange.reply.append(text)

    def tool_started(self, call_id: str, name: str) -> None:
        exchange = self._working()
        if f"tool {call_id}" not in exchange.stages:
            exchange.stages[f"tool {call_id}"] = exchange.turn.start_stage("tool", tool=name)

    def tool_ended(self, call_id: str, error: BaseException | None) -> None:
        if exchange := self._running(f"tool {call_id}"):
            exchange.expects_llm = True
            self.ended(f"tool {call_id}", error)

    def tts_started(self, model: str | None) -> None:
        exchange = self._working()
        if "tts" not in exchange.stages:
            is_thinking = bool(exchange.stages) or exchange.expects_llm or bool(exchange.asked_at)
            self._start(exchange, "tts", filler=is_thinking and not exchange.reply, model=model)

    def audio_made(self) -> None:
        exchange = self._running("tts") or self._answering
        if exchange is None or exchange.has_audio:
            return
        if tts := exchange.stages.get("tts"):
            tts.first()
        else:  # by a speech-to-speech model
            exchange.turn.mark("first_audio")
        exchange.has_audio = not (tts and work_of(tts).filler)
        if exchange.has_audio:
            self._start(exchange, "playback")

    def ended(self, stage: str, error: BaseException | None = None) -> None:
        if exchange := self._running(stage):
            exchange.stages.pop(stage).end(error)

    def discarded(self) -> None:
        if self._listening:
            self._listening.reply.clear()
            while self._listening.stages:
                self._listening.stages.popitem()[1].discard()

    # The sound

    def playback_started(self, *, estimated: bool) -> None:
        self._finish_playback()
        exchange = self._audible = self._answering
        if exchange:
            exchange.has_played = exchange.has_audio
            name = "playback_start" if exchange.has_audio else "filler_start"
            exchange.turn.mark(name, estimated=estimated)
            self._only_sent = estimated

    def playback_stopped(self) -> None:
        if self._audible:
            self._stopped_at = self.clock.time

    def chunk_played(self) -> None:
        if self._stopped_at is not None:
            self._stopped_at = self.clock.time

    def hung_up(self) -> None:
        self._finish_playback()
        self._speech_start = None
        self._abandon_answer()
        if self._audible:
            self._close(self._audible)
        if self._listening:  # they hung up in mid-sentence, and were owed no answer
            self.discarded()
            self._listening.turn.mark("speech_end", estimated=True)
            self._listening.turn.mark("gave_up")
            self._close(self._listening)
        self._listening = self._audible = None

    def _new_exchange(self) -> _Exchange:
        token = context.attach(self.parent or context.get_current())
        try:
            return _Exchange(Turn(None, self.conversation, self.labels, self.clock, self.replaces))
        finally:
            context.detach(token)

    def _listen(self) -> _Exchange:
        if self._listening is None:
            self._listening = self._new_exchange()
            for time, text, model in self._early_words:
                if self.clock.time - time < _SAME_EVENT:
                    with self._at(time):
                        self._add_words(self._listening, text, model)
        return self._listening

    def _add_words(self, exchange: _Exchange, text: str, model: str | None) -> None:
        exchange.words.append(text)
        exchange.turn.transcript(" ".join(exchange.words))
        exchange.turn.set(asr_model=model)
        with self._at(min(self._speech_end or self.clock.time, self.clock.time)):
            asr = exchange.turn.start_stage("asr_final", model=model)
        asr.end()

    def _working(self) -> _Exchange:
        """The exchange that new work of the agent's is for."""
        if self._answering is None and self._listening is None:
            self._answering = self._new_exchange()  # unprompted
        return self._answering or self._listen()

    def _running(self, stage: str) -> _Exchange | None:
        exchanges = (self._answering, self._listening)
        return next((each for each in exchanges if each and stage in each.stages), None)

    def _start(
        self, exchange: _Exchange, kind: str, *, filler: bool = False, **labels: str | None
    ) -> None:
        stage = exchange.stages[kind] = exchange.turn.start_stage(
            kind, after=None, filler=filler, **labels
        )
        expect_stream(stage)
        if labels.get("model"):
            exchange.turn.set(**{f"{kind}_model": labels["model"]})

    def _abandon_answer(self) -> None:
        exchange, self._answering = self._answering, None
        if exchange is None:
            return
        for kind in [kind for kind in exchange.stages if kind != "playback"]:
            exchange.stages.pop(kind).end(GeneratorExit())
        if exchange.decided and not exchange.has_played:
            self._mark(exchange, "gave_up", self._speech_start)
        if exchange is not self._audible:
            self._close(exchange)

    def _finish_playback(self) -> None:
        exchange, stopped_at = self._audible, self._stopped_at
        if exchange is None or stopped_at is None:
            return
        self._audible = self._stopped_at = None
        is_busy = exchange.expects_llm or exchange.stages.keys() - {"playback"}
        if exchange is self._answering and (is_busy or not exchange.has_played):
            return  # only a pause: more of the answer is coming
        with self._at(stopped_at):
            if exchange.has_played:
                exchange.turn.mark("playback_stop", estimated=self._only_sent)
            self._close(exchange)
        if exchange is self._answering:
            self._answering = None

    def _close(self, exchange: _Exchange) -> None:
        for stage in exchange.stages.values():
            stage.end()
        if exchange.reply:
            exchange.turn.reply("".join(exchange.reply))
        exchange.turn.end()

    def _mark(self, exchange: _Exchange, name: str, time: int | None) -> None:
        """With no VAD, all that is known is when the framework noticed."""
        with self._at(time or self.clock.time):
            exchange.turn.mark(name, estimated=time is None and name == "barge_in")

    @contextmanager
    def _at(self, time: int) -> Iterator[None]:
        now, self.clock.time = self.clock.time, time
        try:
            yield
        finally:
            self.clock.time = now
