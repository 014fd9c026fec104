"""Reads the spans of LiveKit Agents. docs/start/livekit.md has the rules."""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass, field
from typing import Any

from otelvoice._assembly.framework import Call, Fact, Framework, add_work, mark
from otelvoice._assembly.livekit_spans import extract, owns
from otelvoice._model.turn import NS_PER_MS, SHORTEST_RETRIEVAL, TurnFacts, Work, to_ms

_STEPS = ("llm_node", "tts_node", "function_tool", "agent_speaking", "realtime_inference")
_TTS_REQUESTS = ("tts_request", "tts_stream_adapter", "tts_fallback_adapter")
_SAME_MOMENT = 10 * NS_PER_MS
_LONGEST_FRAME = 100 * NS_PER_MS
_NEXT_SPEECH = 1_000 * NS_PER_MS  # a reply that starts this soon after a phrase was already coming

_NO_VAD = "LiveKit's spans do not say when speech ended: give the session a VAD."
_STT_ENDS_TURNS = "Speech end may be the STT's, and so late: give the session a VAD."
_NO_HOOK_SPAN = "Before 1.8, LiveKit has no span for on_user_turn_completed: use `otelvoice run`."
_NO_TTS_METRICS = "First audio is unknown without lk.tts_metrics, which a custom tts_node lacks."


@dataclass
class _Speech:
    """One thing that the agent set out to say. 1.6 spreads it over several `agent_turn` spans."""

    id: str
    spans: list[Fact] = field(default_factory=list)
    steps: list[Fact] = field(default_factory=list)

    @property
    def start(self) -> int:
        return min(fact.start for fact in self.spans + self.steps)

    @property
    def end(self) -> int:
        return max(fact.end for fact in self.spans + self.steps)

    @property
    def sound(self) -> list[Fact]:
        return self.of("agent_speaking")

    @property
    def is_generated(self) -> bool:
        return bool(self.of("llm_node", "realtime_inference"))

    def of(self, *names: str) -> list[Fact]:
        return [step for step in self.steps if step.name in names]

    def last(self, key: str) -> Any:
        return next((s.values[key] for s in reversed(self.spans) if key in s.values), None)


@dataclass
class _Exchange:
    turn: TurnFacts
    endpoint: int
    speeches: list[_Speech] = field(default_factory=list)


def _exchanges(call: Call) -> list[TurnFacts]:
    voices = call.named("user_speaking")
    exchanges = _user_turns(call, voices)
    unprompted = _assign(_speeches(call), exchanges, voices, call)
    hooks = call.named("on_user_turn_completed")
    for exchange, following in zip(exchanges, [*exchanges[1:], None], strict=False):
        _add_hook(exchange, hooks)
        answer = _answer(exchange.speeches)
        for speech in exchange.speeches:
            if answer and speech.sound and speech.start >= answer.end:
                unprompted.append(speech)  # such as "are you still there?"
            elif answer and speech.start < answer.end:
                _add_speech(exchange.turn, speech, speech is answer, call, voices)
        _conclude(exchange, answer, following, call, voices)
    turns = [exchange.turn for exchange in exchanges]
    for speech in unprompted:
        turns.append(TurnFacts(call.trace_id, speech.id, speech.start, speech.end))
        _add_speech(turns[-1], speech, True, call, voices)
        turns[-1].in_progress = call.root is None and not speech.spans
    return turns


def _speeches(call: Call) -> list[_Speech]:
    speeches: dict[str, _Speech] = {}
    by_span = {}
    for span in call.named("agent_turn"):
        speech = speeches.setdefault(span.values.get("speech", span.id), _Speech(span.id))
        speech.spans.append(span)
        by_span[span.id] = speech
    for step in call.named(*_STEPS):
        parent = step.parent or step.id  # its `agent_turn` may be yet to come, or lost
        (by_span.get(parent) or speeches.setdefault(parent, _Speech(parent))).steps.append(step)
    return sorted(speeches.values(), key=lambda speech: speech.start)


def _user_turns(call: Call, voices: list[Fact]) -> list[_Exchange]:
    exchanges: list[_Exchange] = []
    for span in call.named("user_turn"):
        waits = [w for w in call.children(span.id, "eou_wait") if w.values.get("committed")]
        if not waits and not span.values.get("committed"):
            continue
        turn = TurnFacts(call.trace_id, span.id, span.start, span.end)
        turn.transcript, turn.labels = span.values.get("text"), dict(span.values.get("labels", {}))
        endpoint = waits[-1].end if waits else span.end
        mark(turn, "endpoint", endpoint)
        since = exchanges[-1].endpoint if exchanges else 0
        _add_user_speech(turn, span, _last_before(voices, endpoint), since, endpoint)
        # If the STT ended the utterance, "speech end" is when it said so, which is later.
        by_vad = any(wait.values.get("by_vad") for wait in waits)
        is_late = not by_vad and span.values.get("transcript_delay", 0) < _SAME_MOMENT
        if is_late and (speech_end := turn.marks.get("speech_end")):
            mark(turn, "speech_end", speech_end.time, estimated=True)
            turn.notes.append(_STT_ENDS_TURNS)
        if not waits:
            turn.notes.append(_NO_HOOK_SPAN)
        exchanges.append(_Exchange(turn, endpoint))
    return exchanges


def _add_user_speech(
    turn: TurnFacts, span: Fact, voice: Fact | None, previous_endpoint: int, endpoint: int
) -> None:
    """LiveKit counts its delays from its own idea of speech end, and writes 0 for unknown."""
    delay, transcript_delay = span.values.get("endpoint_delay"), span.values.get("transcript_delay")
    stated = None if delay is None else endpoint - delay
    if voice and max(previous_endpoint, span.start) < voice.end <= endpoint:
        mark(turn, "speech_end", voice.end)
    elif (
        stated
        and stated > previous_endpoint
        and (transcript_delay or (voice and voice.end > endpoint))
    ):
        mark(turn, "speech_end", stated, estimated=True)  # from the STT's word times
    else:
        turn.notes.append(_NO_VAD)  # the "delay" is then only the configured minimum
    if stated:
        transcript = stated + (transcript_delay or 0)  # 0: it had come by speech end
        mark(turn, "transcript", transcript, estimated=not transcript_delay)
        work = add_work(turn, "asr_final", span)
        work.start, work.end, work.span_id = stated, transcript, None


def _assign(
    speeches: list[_Speech], exchanges: list[_Exchange], voices: list[Fact], call: Call
) -> list[_Speech]:
    """Give each speech to the user turn that it answers, and return those that answer none."""
    unprompted = []
    realtime: dict[str, _Exchange] = {}
    starts = [exchange.turn.start for exchange in exchanges]
    for speech in speeches:
        # Generation may start before the endpoint, but sound may not.
        index = bisect_right(starts, speech.start) - 1
        if index >= 0 and speech.sound and speech.sound[0].start < exchanges[index].endpoint:
            index -= 1
        voice = _last_before(voices, speech.start)
        is_new = voice is not None and (index < 0 or voice.start > exchanges[index].endpoint)
        if voice and is_new and not speech.of("llm_node", "tts_node") and voice.end <= speech.end:
            # A speech-to-speech model decides for itself, and leaves no `user_turn`.
            turn = TurnFacts(call.trace_id, voice.id, voice.start, voice.end)
            mark(turn, "speech_end", voice.end, estimated=True)
            realtime.setdefault(voice.id, _Exchange(turn, voice.end)).speeches.append(speech)
        elif index >= 0:
            exchanges[index].speeches.append(speech)
        elif speech.sound or not speech.last("interrupted"):
            unprompted.append(speech)
    exchanges += realtime.values()
    exchanges.sort(key=lambda exchange: exchange.endpoint)
    return unprompted


def _answer(speeches: list[_Speech]) -> _Speech | None:
    generated = [speech for speech in speeches if speech.is_generated]
    kept = (speech for speech in generated if speech.sound or not speech.last("interrupted"))
    reply = next(kept, generated[-1] if generated else None)
    phrase = next((s for s in speeches if s.sound and not s.is_generated), None)
    if phrase and (reply is None or reply.start > phrase.end + _NEXT_SPEECH):
        return phrase
    return reply or (speeches[0] if speeches else None)


def _add_hook(exchange: _Exchange, hooks: list[Fact]) -> None:
    """`on_user_turn_completed` is where LiveKit apps retrieve."""
    index = bisect_left(hooks, exchange.endpoint - _SAME_MOMENT, key=lambda hook: hook.start)
    if index < len(hooks) and hooks[index].start < exchange.endpoint + _NEXT_SPEECH:
        exchange.turn.notes = [note for note in exchange.turn.notes if note != _NO_HOOK_SPAN]
        if hooks[index].end - hooks[index].start >= SHORTEST_RETRIEVAL:
            add_work(exchange.turn, "retrieve", hooks[index])


def _add_speech(
    turn: TurnFacts, speech: _Speech, is_answer: bool, call: Call, voices: list[Fact]
) -> None:
    filler = not is_answer and bool(speech.sound)
    restarted = max((span.values.get("restarted", 0) for span in speech.spans), default=0)
    for step in speech.of("llm_node", "tts_node", "function_tool", "realtime_inference"):
        kind = {"tts_node": "tts", "function_tool": "tool"}.get(step.name, "llm")
        discarded = not (is_answer or filler) or step.start < restarted
        work = add_work(turn, kind, step, filler=filler, discarded=discarded)
        if step.name == "llm_node":
            _time_llm(work, step, call)
        elif kind == "tts":
            _time_tts(work, step, speech, call)
    if filler and "filler_start" not in turn.marks:
        mark(turn, "filler_start", speech.sound[0].start)
    if not is_answer:
        return
    turn.end = max(turn.end or 0, speech.end)
    for span in speech.spans:
        turn.labels |= span.values.get("labels", {})
        turn.reply = span.values.get("text", turn.reply)
        if "latency" in span.values and turn.framework_wait_ms is None:
            turn.framework_wait_ms = to_ms(span.values["latency"])
    if speech.sound:
        _add_sound(turn, speech, voices)


def _time_llm(work: Work, node: Fact, call: Call) -> None:
    if "ttft" in node.values:
        work.first_output = node.start + node.values["ttft"]
        return
    # A node that is cut short records nothing, but the request under it may have.
    work.outcome = "error" if node.failed else "cancelled"
    requests = call.children(node.id, "llm_request")
    work.first_output = min(
        (r.values["request"][1] for r in requests if "request" in r.values), default=None
    )


def _time_tts(work: Work, node: Fact, speech: _Speech, call: Call) -> None:
    """The node's own `ttfb` counts from a moment that it does not record."""
    requests = call.children(node.id, *_TTS_REQUESTS)
    for _ in range(2):  # under a fallback adapter, and under a stream adapter
        requests += [r for parent in requests for r in call.children(parent.id, *_TTS_REQUESTS)]
    # A stream of several segments keeps the figures of its last, which come after the sound.
    played = next((sound.start for sound in speech.sound if sound.start > node.start), node.end)
    timings = [request.values["request"] for request in requests if "request" in request.values]
    plausible = [t for t in timings if node.start <= t[1] <= played + _SAME_MOMENT]
    if plausible:
        sent, work.first_output = min(plausible, key=lambda timing: timing[1])
        if sent > node.start + _SAME_MOMENT:  # else the text was waiting for the node
            work.input_ready = sent


def _add_sound(turn: TurnFacts, speech: _Speech, voices: list[Fact]) -> None:
    first, last = speech.sound[0], speech.sound[-1]
    only_sent = bool(first.values.get("in_room"))
    mark(turn, "playback_start", first.start, estimated=only_sent)
    # The frame in hand plays on after an interruption. From 1.8, the speaker says how far it got.
    reached = first.start + (speech.last("played") or 0)
    stop = reached if last.end < reached < last.end + _LONGEST_FRAME else last.end
    mark(turn, "playback_stop", stop, estimated=only_sent)
    voice = _last_before(voices, last.end)
    if speech.last("interrupted") and voice and voice.start > first.start:
        mark(turn, "barge_in", voice.start)
    spoken = [work for work in turn.work if work.kind == "tts" and not work.discarded]
    if spoken and not any(work.first_output for work in spoken):
        turn.notes.append(_NO_TTS_METRICS)


def _conclude(
    exchange: _Exchange,
    answer: _Speech | None,
    following: _Exchange | None,
    call: Call,
    voices: list[Fact],
) -> None:
    turn = exchange.turn
    is_latest = following is None and call.root is None
    done = answer and answer.sound and answer.spans and not answer.last("interrupted")
    turn.in_progress = (
        call.root is None and not done and (is_latest or not (answer and answer.spans))
    )
    if answer and answer.sound:
        return
    index = bisect_right(voices, exchange.endpoint, key=lambda voice: voice.start)
    endings = [voice.start for voice in voices[index : index + 1]]
    endings += [following.turn.start] if following else [call.root.end] if call.root else []
    mark(turn, "gave_up", min(endings, default=None))
    if not endings and not (answer and answer.spans):
        turn.outcome = "unfinished"


def _last_before(voices: list[Fact], time: int) -> Fact | None:
    index = bisect_left(voices, time, key=lambda voice: voice.start)
    return voices[index - 1] if index else None


LIVEKIT = Framework("livekit", "agent_session", "agent_turn", owns, extract, _exchanges)
