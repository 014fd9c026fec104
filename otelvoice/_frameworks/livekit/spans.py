"""LiveKit's spans of one call as a `Conversation`, and so as turns."""

from otelvoice._assembly import listener_spans
from otelvoice._assembly.calls import Call
from otelvoice._assembly.conversation import find_turns
from otelvoice._assembly.conversation.events import Conversation, Stretch
from otelvoice._frameworks.livekit.agent_spans import add_agent
from otelvoice._frameworks.livekit.user_spans import add_user
from otelvoice._model.turn import NS_PER_MS, TurnFacts

_USUAL_MIN_DELAY = 500 * NS_PER_MS  # the default of `endpointing["min_delay"]`

_NO_VAD = (
    "No VAD told when speech ended, so the wait is unknown or an estimate. "
    "`otelvoice run` finds it in the audio. Otherwise, if it has none, give the session a VAD."
)
_NO_VAD_LIVE = (
    "Neither a VAD nor the audio told exactly when speech ended, "
    "so the wait is unknown or an estimate."
)
_VAD_MISSED = (
    "The VAD did not mark the end of this utterance, so its wait is unknown or an estimate."
)
_NO_HOOK_SPAN = (
    "This LiveKit has no span for on_user_turn_completed, so time spent there is untraced. "
    "Python's has one from 1.8, or under `otelvoice run`."
)
_NOTABLE_GAP = 100 * NS_PER_MS


def turns_of(call: Call) -> list[TurnFacts]:
    conversation = Conversation(call.trace_id, call.ended, _USUAL_MIN_DELAY)
    listener_spans.add_to(conversation, call)
    conversation.stalls += [Stretch(f.start, f.end) for f in call.named("event_loop_blocked")]
    add_user(conversation, call)
    add_agent(conversation, call)
    # Who ended a stretch of speech is known only once the span of its turn has come.
    judged_until = max((u.turn.end or 0 for u in conversation.utterances), default=2**63)
    has_vad = any(voice.exact and voice.end <= judged_until for voice in conversation.voices)
    no_vad = _NO_VAD_LIVE if conversation.is_live else _NO_VAD
    has_hook_spans = bool(call.named("on_user_turn_completed", "eou_wait"))
    vad_ends = {voice.end for voice in conversation.voices if voice.exact}
    turns = find_turns(conversation)
    listener_spans.add_settings(turns, call)
    for turn in turns:
        speech_end = turn.marks.get("speech_end")
        is_guess = speech_end.estimated and speech_end.time not in vad_ends if speech_end else False
        is_unknown = not speech_end and (turn.problems or "endpoint" in turn.marks)
        if (is_guess and not conversation.sounds) or is_unknown:
            turn.notes.append(_VAD_MISSED if has_vad else no_vad)
        if not has_hook_spans and _pauses_after_the_endpoint(turn):
            turn.notes.append(_NO_HOOK_SPAN)
    return turns


def _pauses_after_the_endpoint(turn: TurnFacts) -> bool:
    if "endpoint" not in turn.marks:
        return False
    endpoint = turn.marks["endpoint"].time
    starts = [w.start for w in turn.work if w.kind == "llm" and not w.discarded]
    return min(starts, default=0) > endpoint + _NOTABLE_GAP
