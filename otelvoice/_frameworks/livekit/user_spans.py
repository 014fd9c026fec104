"""The caller's side of a call, from `user_turn`, `user_speaking` and the spans under them."""

from bisect import bisect_left

from otelvoice._assembly.calls import Call, Fact
from otelvoice._assembly.conversation.events import (
    END,
    SAME_MOMENT,
    Conversation,
    Utterance,
    Voice,
    ending_within,
)
from otelvoice._model import names
from otelvoice._model.turn import NS_PER_MS, Instant, TurnFacts

_SHORTEST_RETRIEVAL = 10 * NS_PER_MS  # a hook that takes less has done no work of note
_SHORTEST_VAD_SILENCE = 150 * NS_PER_MS
_LONGEST_VAD_SILENCE = 5_000 * NS_PER_MS
_LONGEST_COUGH = 1_000 * NS_PER_MS


def add_user(conversation: Conversation, call: Call) -> None:
    voices = conversation.voices = _voices(call)
    replies = [span.start for span in call.named("agent_turn")]
    has_stt = bool(call.named("llm_node", "tts_node")) or not call.named("realtime_inference")
    segmented = bool(call.first_value("segmented_stt"))
    for span in call.named("user_turn"):
        waits = [w for w in call.children(span.id, "eou_wait") if "committed" in w.values]
        if waits or "committed" in span.values:
            utterance = _utterance(call, span, waits[-1] if waits else None, has_stt)
            if utterance.has_words and not utterance.transcript:
                _guess_transcript(utterance, span, voices, replies)
            _doubt_voice(utterance, voices, waits[-1] if waits else None)
            utterance.stt_follows_vad = segmented
            conversation.utterances.append(utterance)
    for hook in call.named("on_user_turn_completed"):
        if hook.end - hook.start >= _SHORTEST_RETRIEVAL:
            conversation.work.append(hook.as_work("retrieve"))


def _voices(call: Call) -> list[Voice]:
    """A VAD's are dated back by its silence. A speech model's end when its message comes."""
    generations = [span.start for span in call.named("realtime_inference")]
    if not call.named("llm_node", "tts_node"):  # before 1.8, such a model has no span of its own
        generations = generations or [span.start for span in call.named("agent_turn")]
    reports = [span.start for span in call.named(names.VAD_STOP_SPAN)]
    voices = []
    for span in call.named("user_speaking"):
        voice = Voice(span.start, span.end, span.id)
        if generations:
            reply = _first_from(generations, span.end - SAME_MOMENT)
            is_answered_at_once = reply is not None and reply < span.end + _SHORTEST_VAD_SILENCE
            voice.exact = span.parent != call.root_id and not is_answered_at_once
        report = _first_from(reports, span.end - SAME_MOMENT)
        if report is not None and report < span.end + _LONGEST_VAD_SILENCE:
            voice.noticed = report
            voice.exact = report > span.end + SAME_MOMENT
        voices.append(voice)
    return sorted(voices, key=END)


def _first_from(times: list[int], earliest: int) -> int | None:
    index = bisect_left(times, earliest)
    return times[index] if index < len(times) else None


def _utterance(call: Call, span: Fact, wait: Fact | None, has_stt: bool) -> Utterance:
    values, endpoint = span.values, wait.end if wait else span.end
    turn = TurnFacts(call.trace_id, span.id, span.start, span.end, transcript=values.get("text"))
    turn.labels = values.get("labels", {}) | span.model_label("asr")
    utterance = Utterance(turn, Instant(endpoint))
    # LiveKit counts its delays from its own idea of speech end, and writes 0 for unknown.
    anchor = endpoint - values["endpoint_delay"] if "endpoint_delay" in values else None
    transcript = values.get("last_final")
    if not transcript and anchor and "transcript_delay" in values:
        transcript = anchor + values["transcript_delay"]
    utterance.transcript = Instant(transcript) if transcript else None
    anchor = wait.start if wait else anchor
    if anchor and transcript and anchor < transcript - SAME_MOMENT:  # the STT's word times
        utterance.speech_end = Instant(anchor, estimated=True)
    if has_stt:
        # Only push-to-talk commits a turn with no words. They may also be left out for privacy.
        is_manual = wait is not None and wait.values.get("trigger") == "manual"
        utterance.has_words = not is_manual or bool(transcript or turn.transcript)
        utterance.needs_transcript = True
    decisions = [wait] if wait else call.children(span.id, "eou_detection")
    if anchor and decisions and "timer" in decisions[-1].values:
        utterance.timers_end = anchor + decisions[-1].values["timer"]
    return utterance


def _guess_transcript(
    utterance: Utterance, span: Fact, voices: list[Voice], replies: list[int]
) -> None:
    """A delay of 0 means that the transcript had come by the end of the last sound."""
    if "endpoint_delay" not in span.values or utterance.endpoint is None:
        # The VAD missed it, so the transcript is what opened the turn.
        if not ending_within(voices, span.start, span.end):
            utterance.transcript = Instant(span.start, estimated=True)
        return
    latest = utterance.endpoint.time - span.values["endpoint_delay"]
    own = ending_within(voices, span.start, latest + SAME_MOMENT)
    if len(own) > 1 and own[-1].end - own[-1].start < _LONGEST_COUGH:
        # A preemptive reply starts on each final transcript.
        earlier = replies[bisect_left(replies, own[-2].end) : bisect_left(replies, latest)]
        latest = earlier[-1] if earlier else latest
    utterance.transcript = Instant(latest, estimated=True)


def _doubt_voice(utterance: Utterance, voices: list[Voice], wait: Fact | None) -> None:
    """`user_speaking` may have been ended by the STT's message, or by the push-to-talk button."""
    assert utterance.endpoint
    if (trigger := wait.values.get("trigger") if wait else None) == "vad":
        return
    own = ending_within(voices, utterance.turn.start, utterance.endpoint.time + SAME_MOMENT)
    if not own or own[-1].noticed:
        return
    voice = own[-1]
    if wait and trigger == "manual":
        voice.exact = abs(voice.end - wait.start) < 2 * SAME_MOMENT
    elif utterance.transcript and voice.end > utterance.transcript.time - SAME_MOMENT // 2:
        is_cough = len(own) > 1 and voice.start > utterance.transcript.time - _SHORTEST_VAD_SILENCE
        voice.exact = is_cough
