"""Pipecat's own spans of one call as a `Conversation`, and so as turns."""

from bisect import bisect_left, bisect_right
from operator import attrgetter

from otelvoice._assembly.calls import Call, Fact
from otelvoice._assembly.conversation import find_turns
from otelvoice._assembly.conversation.events import (
    END,
    SAME_MOMENT,
    Conversation,
    Speech,
    Utterance,
)
from otelvoice._frameworks.pipecat.bot_spans import read_speeches
from otelvoice._frameworks.pipecat.total_only import turns_with_only_a_total
from otelvoice._frameworks.pipecat.user_spans import read_utterances
from otelvoice._model.turn import NS_PER_MS, Instant, TurnFacts, Untimed, to_ms

USUAL_STOP_SECS = 200 * NS_PER_MS  # the default of `VADParams.stop_secs`
_EARLIEST_WORDS = 1_000 * NS_PER_MS  # before their turn span, which a transcript may open
_LONGEST_BUFFER = 500 * NS_PER_MS  # from first audio to the transport
_HEARD_AT = attrgetter("heard_at")

_NO_METRICS = "Pipecat's metrics are off, so the stages are unknown. Set enable_metrics=True."
_NO_VAD = (
    "Pipecat's spans say when speech ended only from 0.0.102, and only with a VAD, so the wait is "
    "unknown. `otelvoice run` finds it in the audio."
)
_VAD_MISSED = (
    "Pipecat's spans do not say when this utterance ended, so its wait is unknown. "
    "`otelvoice run` finds that in the audio."
)
_NOT_LIVE = (
    "Pipecat's spans do not time the endpoint, retrieval or tools. `otelvoice run` measures them."
)


def turns_of(call: Call) -> list[TurnFacts]:
    spans = {span.id: span for span in call.named("turn")}
    has_services = bool(call.named("stt", "llm")) and not call.named("llm_setup", "llm_response")
    turns = _by_services(call, spans) if has_services else turns_with_only_a_total(call)
    if_timed, if_untimed = _notes(call)
    for turn in turns:
        span = spans.get(turn.span_id or "")
        suffix = f".{turn.position + 1}" if turn.position else ""
        turn.id = f"turn-{span.values.get('number')}{suffix}" if span else None
        turn.in_progress |= call.root is None and span is None
        if "speech_end" in turn.marks or turn.untimed:
            turn.notes.append(if_timed)
        elif turn.problems:
            turn.notes.append(if_untimed)
    return turns


def _by_services(call: Call, spans: dict[str, Fact]) -> list[TurnFacts]:
    conversation = Conversation(call.trace_id, call.ended, USUAL_STOP_SECS)
    speeches = conversation.speeches = read_speeches(call)
    utterances = conversation.utterances = read_utterances(call, trusts_ttfb=not _is_too_old(call))
    heard: dict[str, list[Speech]] = {}
    for speech in sorted(filter(_HEARD_AT, speeches), key=_HEARD_AT):
        heard.setdefault(speech.id, []).append(speech)
    starts = [span.start for span in spans.values()]
    for span in spans.values():
        own = heard.get(span.id, [])
        index = bisect_right(utterances, own[-1].begun + SAME_MOMENT if own else span.end, key=END)
        is_callers = "latency" in span.values or (own and span.values.get("number") != 1)
        if is_callers and (index == 0 or utterances[index - 1].end < span.start - _EARLIEST_WORDS):
            utterances.insert(index, _untranscribed(call, span, own))
            index += 1
        if "latency" in span.values:
            if not own:
                own = [_unsynthesised(span, utterances[index - 1])]
                speeches += own
            _add_latency(span.values["latency"], own, utterances[index - 1])
        if own and "interrupted" in span.values:
            later = [each.start for each in utterances[index : index + 1] if each.start < span.end]
            _add_interruption(call, span, own[-1], starts, is_talked_over=bool(later))
    for speech in speeches:
        _guess_playback_after_a_phrase(speech, heard.get(speech.id, []))
    _guess_speech_ends(utterances)
    return find_turns(conversation)


def _guess_speech_ends(utterances: list[Utterance]) -> None:
    """Where a plain timer ends the turns, speech ended that long before a turn's decision."""
    unknown = [each for each in utterances if not (each.speech_end or each.turn.untimed)]
    timers = [
        each.endpoint.time - each.end
        for each in utterances
        if unknown and each.speech_end and each.endpoint and not _waited_for_transcript(each)
    ]
    if not timers or max(timers) - min(timers) > 2 * SAME_MOMENT:
        return
    for each in unknown:
        if each.onsets and each.endpoint and not _waited_for_transcript(each):
            guess = each.endpoint.time - min(timers)
            if _is_within(each, guess, is_timed=True):
                each.speech_end = Instant(guess, estimated=True)


def _waited_for_transcript(utterance: Utterance) -> bool:
    endpoint, transcript = utterance.endpoint, utterance.transcript
    return bool(endpoint and transcript and endpoint.time - transcript.time < 2 * SAME_MOMENT)


def _untranscribed(call: Call, span: Fact, heard: list[Speech]) -> Utterance:
    """The caller opened this turn, but its `stt` span is lost, or the STT is not traced."""
    utterance = Utterance(TurnFacts(call.trace_id, span.id, span.start), is_whole=True)
    if heard:
        utterance.endpoint = Instant(heard[0].begun, estimated=True)
    return utterance


def _unsynthesised(span: Fact, utterance: Utterance) -> Speech:
    """The bot spoke in this turn, but its `tts` span is lost, or the TTS is not traced."""
    heard_at = utterance.end + span.values["latency"]
    return Speech(span.id, heard_at, "llm", heard_at=heard_at, follows_tool=True)


def _add_latency(latency: int, heard: list[Speech], utterance: Utterance) -> None:
    """Pipecat's one figure for a turn runs from the VAD's last speech end to the bot's sound."""
    speech = heard[min(bisect_left(heard, utterance.end, key=_HEARD_AT), len(heard) - 1)]
    speech.framework_wait = latency
    audio, speech_end = _first_audio(speech), utterance.speech_end
    if speech_end and (
        audio is None or -SAME_MOMENT <= speech_end.time + latency - audio <= _LONGEST_BUFFER
    ):
        speech.playback_start = Instant(speech_end.time + latency)
    elif speech.work and not _is_within(
        utterance, (audio or speech.heard_at or 0) - latency, is_timed=bool(audio)
    ):
        return  # it runs from a noise in the wait, or from an earlier utterance
    elif audio:  # the transport takes a few ms more, so speech end comes out that much early
        utterance.speech_end = Instant(audio - latency, estimated=True)
        speech.playback_start = Instant(audio, estimated=True)
    else:
        is_first = speech.source != "script" or speech is heard[-1]
        utterance.turn.untimed = Untimed("answered", to_ms(latency) if is_first else None)


def _is_within(utterance: Utterance, speech_end: int, *, is_timed: bool) -> bool:
    latest = (utterance.transcript or utterance.endpoint or Instant(utterance.end)).time
    earliest = utterance.start - (0 if utterance.onsets and is_timed else 5_000 * NS_PER_MS)
    return earliest < speech_end <= latest + SAME_MOMENT


def _add_interruption(
    call: Call, span: Fact, speech: Speech, starts: list[int], *, is_talked_over: bool
) -> None:
    """Shutdown also calls a turn interrupted; a barge-in starts the next turn at once."""
    after = bisect_left(starts, span.end - SAME_MOMENT)
    if not (is_talked_over or any(t <= span.end + SAME_MOMENT for t in starts[after : after + 1])):
        speech.is_open = call.root is None and after == len(starts)
    else:
        speech.interrupted = True
        speech.playback_stop = Instant(span.end, estimated=True)  # the chunk in hand still plays
        for work in speech.work:
            if work.kind == "llm" and (work.end or 0) >= span.end - SAME_MOMENT:
                work.outcome = "cancelled"


def _guess_playback_after_a_phrase(speech: Speech, heard: list[Speech]) -> None:
    """An answer waits for a filler to finish playing, and no span says how long that took."""
    if heard and heard[0] is not speech and heard[0].source == "script":
        audio = _first_audio(speech)
        speech.playback_start = speech.playback_start or (Instant(audio, True) if audio else None)


def _first_audio(speech: Speech) -> int | None:
    for work in speech.work:
        if work.kind == "tts" and work.first_output:
            return work.first_output
    return None


def _is_too_old(call: Call) -> bool:
    """Before 0.0.102 no turn has a latency, and an `stt` span only wraps a callback."""
    if call.first_value("latency"):
        return False
    spoke = any(call.children(span.id, "tts") for span in call.named("turn")[1:])
    stts = call.named("stt")
    is_callback = all(stt.end - stt.start < SAME_MOMENT for stt in stts)
    return spoke and is_callback and any("ttfb" in stt.values for stt in stts)


def _notes(call: Call) -> tuple[str, str]:
    """For a turn whose wait is known, and for one whose wait is not."""
    has_metrics = call.first_value("ttfb") or not call.named("llm", "tts")
    return (
        _NOT_LIVE if has_metrics else _NO_METRICS,
        _VAD_MISSED if call.first_value("latency") else _NO_VAD,
    )
