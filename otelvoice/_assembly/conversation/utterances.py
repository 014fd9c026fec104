"""The caller's utterances: one for each thing said, however the framework cut them up."""

from bisect import bisect_right
from collections.abc import Sequence

from otelvoice._assembly.conversation.events import (
    END,
    SAME_MOMENT,
    Conversation,
    Sound,
    Speech,
    Stretch,
    Utterance,
    Voice,
    ending_within,
)
from otelvoice._assembly.conversation.speech_end import place, speech_within
from otelvoice._model.turn import NO_REPLY_AFTER_NS, NS_PER_MS, Instant, TurnFacts

_LATEST_WORDS = 2_500 * NS_PER_MS  # after a decision; a later transcript is of new speech
_QUICKEST_REPLY = 100 * NS_PER_MS  # no model answers speech that ended later than this before
_SHORTEST_SENTENCE = 500 * NS_PER_MS

NO_TRANSCRIPT = "The caller spoke, but the STT gave no transcript, so the agent never answered."


def find_utterances(call: Conversation) -> list[Utterance]:
    """In order of time."""
    utterances = _frameworks_own(call)
    for speech in call.speeches if call.voices or call.sounds else ():
        if speech.source == "speech_model" or speech.framework_wait:
            _add_the_one_before(call, speech, utterances)
    if call.sounds:
        utterances += _untranscribed(call, utterances)
    for utterance in utterances:
        utterance.turn.start = utterance.start
    return sorted(utterances, key=END)


def _frameworks_own(call: Conversation) -> list[Utterance]:
    found: list[Utterance] = []
    after = 0
    for utterance in call.utterances:
        if utterance.is_whole or utterance.endpoint is None:
            found.append(utterance)
            continue
        if utterance.has_words is False:
            continue
        until = utterance.endpoint.time + SAME_MOMENT
        if place(call, utterance, after, until):
            if not _is_only_noise(call, utterance, after, until):
                found.append(utterance)
        elif found and _is_late_words(call, found[-1], utterance):
            _join(found[-1], utterance)
        elif utterance.has_words or not call.voices:
            found.append(utterance)
        after = until
    return found


def _is_only_noise(call: Conversation, utterance: Utterance, after: int, until: int) -> bool:
    if utterance.has_words or not (sounds := ending_within(call.sounds, after, until)):
        return False
    is_brief = utterance.end - utterance.start < 2 * _SHORTEST_SENTENCE
    return is_brief and not any(sound.voiced for sound in sounds)


def _is_late_words(call: Conversation, earlier: Utterance, later: Utterance) -> bool:
    """Whether a turn with no speech of its own only holds the last words of the one before."""
    if earlier.endpoint is None or later.transcript is None:
        return False
    if later.speech_end:  # by the STT's word times
        return later.speech_end.time <= earlier.endpoint.time
    would_be_heard = bool(earlier.onsets)
    return would_be_heard and later.transcript.time - earlier.endpoint.time < _LATEST_WORDS


def _join(earlier: Utterance, later: Utterance) -> None:
    texts = filter(None, (earlier.turn.transcript, later.turn.transcript))
    earlier.turn.transcript = " ".join(texts) or None
    if earlier.endpoint and not earlier.first_endpoint:
        earlier.first_endpoint = earlier.endpoint.time
    earlier.endpoint, earlier.transcript = later.endpoint, later.transcript


def _add_the_one_before(call: Conversation, speech: Speech, utterances: list[Utterance]) -> None:
    """A speech-to-speech model may take its turn without the framework deciding anything."""
    until = _asked_at(call, speech)
    index = bisect_right(utterances, until + SAME_MOMENT, key=END)
    after = utterances[index - 1].end if index else 0
    if index and (endpoint := utterances[index - 1].endpoint):
        after = max(after, endpoint.time)
    if (earlier := call.speech_before(min(speech.begun, until) - 1)) and earlier.heard_at:
        after = max(after, earlier.heard_at)
    voices, sounds = speech_within(call, after + SAME_MOMENT, until)
    spanning = ending_within(call.voices, until, until + 60_000 * NS_PER_MS)[:1]
    unfinished = [voice for voice in spanning if not voice.exact and after < voice.start < until]
    found: Sequence[Voice | Sound] = voices or sounds or unfinished
    if not found or (speech.follows_tool and call.is_under_agent(found[-1])):
        return
    last = found[-1]
    utterance = Utterance(TurnFacts(call.trace_id, last.id, last.start))
    if place(call, utterance, after + SAME_MOMENT, until):
        if _is_only_noise(call, utterance, after, until):
            return
        if voices and not voices[-1].exact:  # the server's own event
            utterance.endpoint = Instant(voices[-1].end)
        elif utterance.end < speech.begun:
            utterance.endpoint = Instant(speech.begun, estimated=True)
    utterances.insert(index, utterance)


def _asked_at(call: Conversation, speech: Speech) -> int:
    """The latest time at which what `speech` answers can have ended."""
    if speech.heard_at is None:
        return speech.begun
    audio = speech.first_audio.time if speech.first_audio else speech.heard_at
    # Gemini opens its reply while the caller is still speaking, or in one of their pauses.
    window = speech.begun + SAME_MOMENT, audio - _QUICKEST_REPLY
    since: list[Stretch] = [*ending_within(call.voices, *window)]
    since += [sound for sound in ending_within(call.sounds, *window) if sound.voiced]
    for each in since:
        if each.start < speech.begun or each.end - each.start > _SHORTEST_SENTENCE:
            return audio - _QUICKEST_REPLY
    return speech.begun + SAME_MOMENT


def _untranscribed(call: Conversation, utterances: list[Utterance]) -> list[Utterance]:
    """Speech that the VAD and the audio agree on, and that the framework made nothing of."""
    found = []
    ends = [0, *(utterance.end + _QUICKEST_REPLY for utterance in utterances)]
    starts = [*(utterance.start for utterance in utterances), call.ended or 0]
    for after, until in zip(ends, starts, strict=True):
        until -= NO_REPLY_AFTER_NS
        while (speech := speech_within(call, after, until))[0] and speech[1]:
            voice, first = speech[0][-1], speech[0][0]
            is_long = voice.end - voice.start >= _SHORTEST_SENTENCE and voice.overlaps(
                speech[1][-1]
            )
            if (
                is_long
                and voice.exact
                and not call.is_under_agent(voice)
                and _met_silence(call, voice.end)
            ):
                found.append(Utterance(TurnFacts(call.trace_id, voice.id, voice.start)))
                found[-1].turn.notes.append(NO_TRANSCRIPT)
                place(call, found[-1], after, until)
            until = first.start
    return found


def _met_silence(call: Conversation, time: int) -> bool:
    speech = call.speech_before(time + NO_REPLY_AFTER_NS)
    return speech is None or speech.end < time
