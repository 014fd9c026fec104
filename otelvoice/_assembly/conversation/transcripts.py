"""The caller's side of each turn: its instants, and the time spent waiting for the transcript."""

from bisect import bisect_right

from otelvoice._assembly.conversation.events import SAME_MOMENT, Conversation, Utterance
from otelvoice._assembly.conversation.exchanges import Exchange
from otelvoice._model.turn import NS_PER_MS, Instant, Work

_LAST_PIECE = 1_500 * NS_PER_MS
_AT_ONCE = 30 * NS_PER_MS  # a decision that comes this soon after the transcript had waited for it


def add_transcripts(call: Conversation, exchanges: list[Exchange]) -> None:
    utterances = [exchange.utterance for exchange in exchanges if exchange.utterance]
    _attach_loose_words(call, utterances)
    for exchange in exchanges:
        if exchange.utterance:
            _settle_endpoint(exchange, exchange.utterance)
    for each in utterances:
        if each.transcript_within and each.speech_end and not each.transcript:
            each.transcript = Instant(each.end + each.transcript_within, estimated=True)
    timers = [_timer_of(utterance) for utterance in utterances]
    known_timer = next(filter(None, timers), None)
    for utterance, timer in zip(utterances, timers, strict=True):
        known_timer = timer or known_timer
        _mark(utterance, _ready(utterance, known_timer, call.usual_timer))


def _attach_loose_words(call: Conversation, utterances: list[Utterance]) -> None:
    for words in call.loose_words:
        index = bisect_right(utterances, words.time, key=lambda each: each.start) - 1
        if (
            index > 0
            and words.time < utterances[index].end
            and not utterances[index - 1].transcript
        ):
            index -= 1  # it came so late that the caller had begun again
        if index >= 0 and not _is_complete(utterances[index], words.time):
            utterance = utterances[index]
            texts = filter(None, (utterance.turn.transcript, words.text))
            utterance.turn.transcript, utterance.transcript = (
                " ".join(texts) or None,
                Instant(words.time),
            )


def _is_complete(utterance: Utterance, time: int) -> bool:
    """Whether words that come now are of later speech, which has no turn yet."""
    transcript = utterance.transcript
    return transcript is not None and time > max(transcript.time, utterance.end) + _LAST_PIECE


def _settle_endpoint(exchange: Exchange, utterance: Utterance) -> None:
    """A decision that came after the agent had begun to speak is not the one that it waited for."""
    heard_at = None
    for speech in exchange.heard:
        if not heard_at and speech.source != "script":
            heard_at = speech.heard_at
    if heard_at and utterance.endpoint and heard_at < utterance.endpoint.time:
        first, utterance.first_endpoint = utterance.first_endpoint, None
        utterance.endpoint = Instant(first) if first else None
    if utterance.endpoint and utterance.speech_end and utterance.endpoint.time < utterance.end:
        utterance.endpoint = Instant(utterance.end, estimated=True)


def _timer_of(utterance: Utterance) -> int | None:
    """From speech end to the decision, in a turn whose transcript was there in good time."""
    endpoint, transcript = utterance.endpoint, utterance.transcript
    if not (endpoint and transcript and utterance.speech_end):
        return None
    return endpoint.time - utterance.end if endpoint.time - transcript.time > _AT_ONCE else None


def _ready(utterance: Utterance, known_timer: int | None, usual_timer: int) -> Instant | None:
    """When the decision would have come, had the transcript been there already."""
    endpoint, transcript = utterance.endpoint, utterance.transcript
    if not (utterance.needs_transcript and endpoint and transcript and utterance.speech_end):
        return None
    if timers_end := utterance.first_endpoint or utterance.timers_end:
        ready = Instant(max(timers_end, utterance.vad_stop or 0, utterance.end))
    elif known_timer and utterance.end + known_timer < transcript.time:
        ready = Instant(utterance.end + known_timer, estimated=True)
    elif endpoint.time - transcript.time <= _AT_ONCE:
        ready = Instant(utterance.vad_stop or utterance.end + usual_timer, estimated=True)
    else:
        return endpoint
    return ready if ready.time < min(transcript.time, endpoint.time) else endpoint


def _mark(utterance: Utterance, ready: Instant | None) -> None:
    turn, transcript = utterance.turn, utterance.transcript
    for name, instant in (
        ("speech_end", utterance.speech_end),
        ("endpoint_ready", ready),
        ("endpoint", utterance.endpoint),
        ("transcript", transcript),
    ):
        if instant:
            turn.marks[name] = instant
    if transcript and utterance.has_words:
        start = utterance.end
        if utterance.stt_follows_vad:
            vad_stop = utterance.vad_stop or (
                ready.time if ready and ready is not utterance.endpoint else 0
            )
            start = vad_stop if start < vad_stop < transcript.time + SAME_MOMENT else start
        turn.work.append(Work(0, "asr_final", min(start, transcript.time), transcript.time))
