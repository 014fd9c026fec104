"""Pipecat's own spans. docs/start/pipecat.md says where each instant comes from."""

from bisect import bisect_left
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from otelvoice._assembly.framework import Call, Fact, Framework, add_work, labels_of, mark
from otelvoice._assembly.values import as_duration, as_flag, as_string
from otelvoice._model import names
from otelvoice._model.span import Span
from otelvoice._model.turn import NO_REPLY_AFTER_NS, NS_PER_MS, TurnFacts, Untimed, to_ms

# Other apps use these span names too, so each is known by an attribute that Pipecat always sets.
_SIGNATURES = {
    "conversation": "conversation.type",
    "turn": "turn.number",
    "stt": "vad_enabled",
    "llm": "stream",
    "tts": "voice_id",
}
SPAN_NAMES = tuple(_SIGNATURES)
_SAME_MOMENT = 20 * NS_PER_MS  # for a frame to cross the pipeline
_LONGEST_BUFFER = 500 * NS_PER_MS  # from first audio to the transport

_NO_METRICS = "Pipecat's metrics are off, so stages are unknown: set enable_metrics=True."
_NO_VAD = "Pipecat's spans do not say when speech ended: give the pipeline a VAD."
_NOT_LIVE = "Pipecat has no spans for the endpoint, retrieval or tools: use `otelvoice run`."


def _owns(span: Span) -> bool:
    return _SIGNATURES.get(span.name) in span.attributes and names.INDEX not in span.attributes


def _extract(span: Span) -> dict[str, Any]:
    attribute = span.attributes.get
    is_root = span.name == "conversation"
    return {
        "conversation": attribute("conversation.id"),
        "labels": is_root and labels_of(span, ("conversation.",)),
        "number": attribute("turn.number"),
        "latency": as_duration(attribute("turn.user_bot_latency_seconds")),
        "interrupted": as_flag(attribute("turn.was_interrupted", attribute("tts.interrupted"))),
        "ttfb": as_duration(attribute("metrics.ttfb")),
        "text": as_string(attribute("transcript", attribute("output"))),
        "unfinished": as_flag(attribute("stt.incomplete")),
        "model": attribute(names.GEN_AI_LABELS["model"]),
    }


@dataclass
class _Exchange:
    heard: list[Fact] = field(default_factory=list)
    responses: list[Fact] = field(default_factory=list)
    turn_id: str | None = None

    @property
    def start(self) -> int:
        return min(fact.start for fact in self.heard + self.responses)

    def of(self, name: str) -> list[Fact]:
        return [fact for fact in self.responses if fact.name == name]


def _exchanges(call: Call) -> list[TurnFacts]:
    spans = call.named("turn")
    by_id = {span.id: span for span in spans}
    starts = [span.start for span in spans]
    exchanges = _split(call)
    # The bot speaks once in a turn span, so only its last response can have been heard.
    last_response = {e.turn_id: e for e in exchanges if e.responses}
    positions: Counter[str | None] = Counter()
    turns = []
    for exchange, following in zip(exchanges, [*exchanges[1:], None], strict=False):
        span = by_id.get(exchange.turn_id or "")
        last = last_response.get(exchange.turn_id)
        if not exchange.responses and last and last.start < exchange.start and _bot_spoke(span):
            continue  # an "mm-hm" that Pipecat did not take for a turn
        turn = TurnFacts(call.trace_id, exchange.turn_id, exchange.start)
        turn.position = positions[exchange.turn_id]
        positions[exchange.turn_id] += 1
        turn.end = max(fact.end for fact in exchange.heard + exchange.responses)
        turn.id = _label(span, turn.position)
        next_speech = following.start if following and following.heard else None
        if span and exchange is last and span.values.get("interrupted"):
            # Shutdown also calls a turn interrupted; a barge-in starts the next turn at once.
            after = bisect_left(starts, span.end - _SAME_MOMENT)
            at_once = after < len(starts) and starts[after] <= span.end + _SAME_MOMENT
            if at_once or (next_speech and next_speech < span.end):
                _note_barge_in(turn, span, next_speech)
        gave_up = next_speech or (call.root.end if call.root else None)
        _fill(turn, exchange, span, exchange is last, gave_up)
        is_latest = following is None and call.root is None
        turn.in_progress = call.root is None and (span is None or is_latest)
        turns.append(turn)
    return turns + [
        _only_the_total(call, span)
        for span in spans
        if span.id not in positions and _bot_spoke(span)
    ]


def _split(call: Call) -> list[_Exchange]:
    """A turn span may hold several exchanges, and a transcript may lie in the span before."""
    events = call.named("stt", "llm", "tts")
    exchanges: list[_Exchange] = []
    for fact in sorted(events, key=lambda fact: fact.end if fact.name == "stt" else fact.start):
        if not exchanges or not _continues(exchanges[-1], fact, call):
            exchanges.append(_Exchange())
        exchange = exchanges[-1]
        if not exchange.responses:
            exchange.turn_id = fact.parent or fact.id
        (exchange.heard if fact.name == "stt" else exchange.responses).append(fact)
    return exchanges


def _continues(exchange: _Exchange, fact: Fact, call: Call) -> bool:
    if fact.name != "stt":
        if not exchange.responses or fact.parent == exchange.responses[-1].parent:
            return True
        # A slow tool outlasts its turn span, and what follows it is filed under the call.
        llms = exchange.of("llm")
        return fact.parent == call.root_id and bool(llms) and "text" not in llms[-1].values
    if not exchange.heard or fact.start - exchange.heard[-1].end >= NO_REPLY_AFTER_NS:
        return False
    is_straggler = _is_instant(fact) and not _is_instant(exchange.heard[0])
    return not exchange.responses or (is_straggler and fact.parent == exchange.turn_id)


def _is_instant(stt: Fact) -> bool:
    """With no VAD start before it, the span begins at the transcript."""
    return stt.end - stt.start < _SAME_MOMENT


def _bot_spoke(span: Fact | None) -> bool:
    return span is not None and "latency" in span.values


def _label(span: Fact | None, position: int) -> str | None:
    suffix = f".{position + 1}" if position else ""
    return f"turn-{span.values.get('number')}{suffix}" if span else None


def _fill(
    turn: TurnFacts, exchange: _Exchange, span: Fact | None, is_last: bool, gave_up: int | None
) -> None:
    speech_end = _add_speech(turn, exchange)
    first_audio, filler_audio = _add_responses(turn, exchange)
    latency = span.values.get("latency") if span and is_last else None
    if not exchange.heard:
        if latency:  # the user spoke, but no service traced it
            turn.untimed, turn.framework_wait_ms = (
                Untimed("answered", to_ms(latency)),
                to_ms(latency),
            )
        return
    turn.framework_wait_ms = latency and to_ms(latency)
    if speech_end is None:
        _fill_without_speech_end(turn, exchange, span, latency, gave_up)
        return
    turn.notes.append(_NOT_LIVE)
    requests = [work.start for work in turn.work if work.kind == "llm" and not work.discarded]
    if requests and requests[0] >= speech_end:
        mark(turn, "endpoint", requests[0], estimated=True)
    if latency:
        sound, audio = speech_end + latency, filler_audio or first_audio
        # Pipecat overwrites its figure if the bot starts again after the VAD hears a noise.
        if audio is None or -_SAME_MOMENT <= sound - audio <= _LONGEST_BUFFER:
            mark(turn, "filler_start" if filler_audio else "playback_start", sound)
    elif span or not is_last or first_audio is None:
        mark(turn, "gave_up", gave_up or (span.end if span else None))
        turn.outcome = "ok" if "gave_up" in turn.marks else "unfinished"


def _add_speech(turn: TurnFacts, exchange: _Exchange) -> int | None:
    heard = exchange.heard
    if not heard:
        return None
    turn.transcript = " ".join(stt.values["text"] for stt in heard if "text" in stt.values) or None
    spoken = next((stt for stt in reversed(heard) if not _is_instant(stt)), heard[-1])
    speech_end: int | None = spoken.end - spoken.values["ttfb"] if "ttfb" in spoken.values else None
    if speech_end is not None and speech_end < spoken.start and not _is_instant(spoken):
        speech_end = None  # an earlier utterance's: the VAD missed this one's end
    mark(turn, "speech_end", speech_end)
    mark(turn, "transcript", heard[-1].end, estimated="unfinished" in heard[-1].values)
    add_work(turn, "asr_final", heard[-1]).start = speech_end or heard[-1].end
    return speech_end


def _add_responses(turn: TurnFacts, exchange: _Exchange) -> tuple[int | None, int | None]:
    """Return when the first audio of the answer existed, and that of a filler before it."""
    llms = exchange.of("llm")
    stop = turn.marks.get("playback_stop")
    for llm in llms:
        # It was asked before the last words had come, and was asked again.
        stale = llm is not llms[-1] and bool(exchange.heard) and llm.start < exchange.heard[-1].end
        work = add_work(turn, "llm", llm, _first_output(llm), discarded=stale)
        if stop and llm.end >= stop.time - _SAME_MOMENT:
            work.outcome = "cancelled"
    writing = [_first_output(llm) or llm.start for llm in llms if "text" in llm.values]
    words_from = min(writing, default=None)
    audio: dict[bool, int] = {}
    for tts in exchange.of("tts"):
        filler = words_from is not None and tts.start < words_from - _SAME_MOMENT
        work = add_work(turn, "tts", tts, _first_output(tts), filler=filler)
        if tts.values.get("interrupted"):
            work.outcome = "cancelled"
        if work.first_output:
            audio.setdefault(filler, work.first_output)
    return audio.get(False), audio.get(True)


def _first_output(fact: Fact) -> int | None:
    """A request that is cut short reports the time that it had waited as its `ttfb`."""
    ttfb: int | None = fact.values.get("ttfb")
    if ttfb is None or fact.start + ttfb > fact.end + _SAME_MOMENT:
        return None
    gave_nothing = (
        fact.values.get("interrupted") if fact.name == "tts" else "text" not in fact.values
    )
    return (
        None if gave_nothing and fact.start + ttfb >= fact.end - _SAME_MOMENT else fact.start + ttfb
    )


def _fill_without_speech_end(
    turn: TurnFacts,
    exchange: _Exchange,
    span: Fact | None,
    latency: int | None,
    gave_up: int | None,
) -> None:
    has_vad = not all(map(_is_instant, exchange.heard))
    has_metrics = any("ttfb" in fact.values for fact in exchange.heard + exchange.responses)
    if not has_vad or not has_metrics:
        turn.notes.append(_NO_METRICS if has_vad else _NO_VAD)
    if latency and has_vad:
        # The figure cannot be older than the utterance, unless the VAD missed that.
        if span and latency <= span.end - exchange.start:
            turn.untimed = Untimed("answered", to_ms(latency))
    elif has_vad and span:
        went_on = gave_up is not None and gave_up - exchange.heard[-1].end < NO_REPLY_AFTER_NS
        turn.untimed = Untimed("superseded" if went_on else "no_reply")


def _note_barge_in(turn: TurnFacts, span: Fact, next_speech: int | None) -> None:
    mark(turn, "playback_stop", span.end, estimated=True)  # the chunk in hand still plays
    if next_speech is not None and next_speech < span.end - _SAME_MOMENT:
        mark(turn, "barge_in", next_speech)


def _only_the_total(call: Call, span: Fact) -> TurnFacts:
    """A speech-to-speech service has no span of ASR, LLM or TTS."""
    heard_ms = to_ms(span.values["latency"])
    turn = TurnFacts(call.trace_id, span.id, span.start, span.end, _label(span, 0))
    turn.untimed, turn.framework_wait_ms = Untimed("answered", heard_ms), heard_ms
    turn.notes.append(_NOT_LIVE)
    return turn


PIPECAT = Framework("pipecat", "conversation", "turn", _owns, _extract, _exchanges)
