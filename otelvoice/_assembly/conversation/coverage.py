"""The check on the matching: replies and speech that ended up in no turn."""

from bisect import bisect_left, bisect_right

from otelvoice._assembly.conversation.events import START, Conversation, Voice, ending_within
from otelvoice._assembly.conversation.exchanges import Exchange
from otelvoice._assembly.conversation.speech_end import is_wordless
from otelvoice._model.leftovers import UNCOVERED_SPEECH, UNMATCHED_REPLY
from otelvoice._model.turn import NO_REPLY_AFTER_NS, NS_PER_MS, TurnFacts

_SHORTEST_SPEECH = 700 * NS_PER_MS  # a shorter sound may well be a cough


def note_leftovers(call: Conversation, exchanges: list[Exchange]) -> None:
    """Each gets a note on a turn near it. Reports count these notes."""
    uncovered = _uncovered(call, exchanges)
    if uncovered and not exchanges:
        turn = TurnFacts(call.trace_id, uncovered[0].id, uncovered[0].start, uncovered[-1].end)
        turn.problems.append("the caller spoke, but the spans show no turn")
        exchanges.append(Exchange(turn, None, turn.start, None))
    for voice in uncovered:
        index = bisect_left(exchanges, voice.start, key=lambda exchange: exchange.turn.start)
        exchanges[min(index, len(exchanges) - 1)].turn.notes.append(UNCOVERED_SPEECH)
    for exchange in exchanges:
        if exchange.utterance is None and not exchange.turn.untimed:
            # The framework gave these a latency, so it took them for answers to the caller.
            replies = sum(speech.framework_wait is not None for speech in exchange.heard)
            exchange.turn.notes += [UNMATCHED_REPLY] * replies


def _uncovered(call: Conversation, exchanges: list[Exchange]) -> list[Voice]:
    utterances = [exchange.utterance for exchange in exchanges if exchange.utterance]
    judged_until = call.ended or (utterances[-1].start if utterances else 0)
    found = []
    for voice in call.voices:
        index = bisect_right(utterances, voice.end, key=START) - 1
        if index >= 0 and (
            voice.start <= utterances[index].end or not utterances[index].speech_end
        ):
            continue
        sounds = ending_within(call.sounds, voice.start, voice.end + NO_REPLY_AFTER_NS)
        is_speech = voice.end - voice.start >= _SHORTEST_SPEECH and not is_wordless(voice, sounds)
        # A caller who hangs up in mid-sentence, or says "mm-hm" to the agent, is owed no turn.
        is_owed = voice.end < judged_until - _SHORTEST_SPEECH and not call.is_under_agent(voice)
        if is_speech and is_owed:
            found.append(voice)
    return found
