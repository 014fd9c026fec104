"""When an utterance began and ended, from the framework's VAD and from the audio."""

from collections.abc import Sequence

from msgspec.structs import replace

from otelvoice._assembly.conversation.events import (
    SAME_MOMENT,
    Conversation,
    S,
    Sound,
    Utterance,
    Voice,
    ending_within,
)
from otelvoice._model.turn import NO_REPLY_AFTER_NS, NS_PER_MS, Instant

_SHORTEST_WORD = (
    100 * NS_PER_MS
)  # a sound that began later than this before a transcript is not in it
_LONGEST_COUGH = 350 * NS_PER_MS
_SLOWEST_USUAL_STT = 4_000 * NS_PER_MS
_AGENT_WENT_ON = 1_000 * NS_PER_MS
_ECHO_DELAY = 500 * NS_PER_MS
_ECHO_DB = 10  # while the agent speaks, a sound this far under the caller's own level is echo
_LEVEL_MEMORY = 60_000 * NS_PER_MS
_BACKGROUND_DB = 20  # a sound this far under the caller's loudest is not the caller
# How far from a VAD's instant the audio may put speech end. Silero's is up to 244 ms late.
_VAD_LATE, _VAD_EARLY = 600 * NS_PER_MS, 150 * NS_PER_MS
_HARMLESS_STALL = 30 * NS_PER_MS


def place(call: Conversation, utterance: Utterance, after: int, until: int) -> bool:
    """Time `utterance` by the speech that ended in this window, and say whether there was any."""
    voices, sounds = speech_within(call, after, until, utterance.transcript)
    if not voices and not sounds:
        return False
    if voices and voices[-1].exact:
        utterance.speech_end = _by_vad(call, utterance, voices, sounds)
    elif sounds:
        utterance.speech_end = Instant(sounds[-1].end, not sounds[-1].clear_end)
    else:
        utterance.speech_end = utterance.speech_end or Instant(voices[-1].end, estimated=True)
    utterance.vad_stop = voices[-1].noticed if voices else None
    utterance.onsets = _onsets(voices, sounds)
    return True


def speech_within(
    call: Conversation, after: int, until: int, transcript: Instant | None = None
) -> tuple[list[Voice], list[Sound]]:
    """What the caller said in this window, without coughs, echo and sounds in the background."""
    last_start = transcript.time - _SHORTEST_WORD if transcript else until
    voices = [
        voice
        for voice in ending_within(call.voices, after, until)
        if (voice.start < last_start if voice.exact else voice.start > after - SAME_MOMENT)
    ]
    sounds: list[Sound] = []
    if heard := ending_within(call.sounds, after, until):
        sounds = [s for s in heard if s.start < last_start and not _is_echo(call, s, voices)]
        if any(sound.voiced for sound in sounds):
            voices = [voice for voice in voices if not is_wordless(voice, sounds)]
            sounds = [sound for sound in sounds if sound.voiced]
        else:  # words with no voice in them were whispered
            whispers = (s for s in sounds if transcript and s.end - s.start > _LONGEST_COUGH)
            sounds = [replace(sound, clear_end=False) for sound in whispers]
    if transcript and voices and _was_talked_over(call, voices[-1], transcript.time):
        after, voices = voices[-1].end + _VAD_EARLY, []
        sounds = [sound for sound in sounds if sound.end > after]
    if sounds:
        sounds = last_run(sounds)
        loudest = max(sound.level_db for sound in sounds)
        sounds = [sound for sound in sounds if sound.level_db > loudest - _BACKGROUND_DB]
    if voices and sounds and sounds[0].start > voices[-1].end + NO_REPLY_AFTER_NS:
        voices = []  # the VAD heard something long before, and missed these words
    return last_run(voices), sounds


def is_wordless(voice: Voice, sounds: Sequence[Sound]) -> bool:
    own = [sound for sound in sounds if sound.overlaps(voice)]
    return bool(own) and not any(sound.voiced for sound in own)


def last_run(stretches: Sequence[S]) -> list[S]:
    """The last stretch, and those that lead up to it with no long pause."""
    first = len(stretches) - 1
    while first > 0 and stretches[first].start - stretches[first - 1].end < NO_REPLY_AFTER_NS:
        first -= 1
    return list(stretches[first:])


def _is_echo(call: Conversation, sound: Sound, voices: Sequence[Voice]) -> bool:
    speech = call.speech_before(sound.start + SAME_MOMENT)
    if speech is None or sound.end > speech.end + _ECHO_DELAY or any(map(sound.overlaps, voices)):
        return False
    earlier = ending_within(call.sounds, sound.start - _LEVEL_MEMORY, sound.start)
    own = [
        each.level_db
        for each in earlier
        if each.voiced and not call.is_under_agent(each, _ECHO_DELAY)
    ]
    return not own or sound.level_db < max(own) - _ECHO_DB


def _was_talked_over(call: Conversation, voice: Voice, transcript: int) -> bool:
    """Whether the agent spoke on after `voice` and finished, so that the words came later."""
    speech = call.speech_before(transcript)
    return speech is not None and voice.end + _AGENT_WENT_ON < speech.end < transcript


def _by_vad(
    call: Conversation, utterance: Utterance, voices: list[Voice], sounds: list[Sound]
) -> Instant:
    voice = voices[-1]
    # A VAD dates speech end from when it gets its frames, which a blocked event loop delays.
    was_stalled = (
        call.longest_stall(voice.end, voice.noticed or voice.end + _VAD_EARLY) > _HARMLESS_STALL
    )
    sound = next(filter(voice.overlaps, reversed(sounds)), None)
    if sound and was_stalled:
        return Instant(sound.end, not sound.clear_end)
    if sound and sound.clear_end and sound.end > voice.end - _VAD_LATE:
        # What goes on well after the VAD's end is quiet words, or else someone in the background.
        return Instant(sound.end, estimated=sound.end > voice.end + _VAD_EARLY)
    transcript = utterance.transcript
    is_stale = transcript is not None and transcript.time - voice.end > _SLOWEST_USUAL_STT
    return Instant(voice.end, was_stalled or (not sound and (is_stale or _may_be_cough(voices))))


def _may_be_cough(voices: list[Voice]) -> bool:
    """Without the audio, a brief sound before a slow transcript looks like a last word."""
    return len(voices) > 1 and voices[-1].end - voices[-1].start < _LONGEST_COUGH


def _onsets(voices: list[Voice], sounds: list[Sound]) -> list[Instant]:
    if not voices:
        return [Instant(sound.start, not sound.clear_start) for sound in sounds]
    onsets = []
    for voice in voices:
        sound = next(filter(voice.overlaps, sounds), None)
        if sound and not voice.exact:
            onsets.append(Instant(sound.start, not sound.clear_start))
        elif sound and sound.clear_start and abs(sound.start - voice.start) < _VAD_LATE:
            onsets.append(Instant(sound.start))
        else:
            onsets.append(Instant(voice.start, not voice.exact))
    return onsets
