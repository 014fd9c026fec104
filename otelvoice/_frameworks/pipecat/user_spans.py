"""The caller's utterances, from Pipecat's `stt` spans."""

from bisect import bisect_left, bisect_right

from otelvoice._assembly.calls import Call, Fact
from otelvoice._assembly.conversation.events import END, SAME_MOMENT, START, Utterance
from otelvoice._model.turn import NO_REPLY_AFTER_NS, NS_PER_MS, Instant, TurnFacts

_SLOWEST_TURN_START = 1_200 * NS_PER_MS  # a turn may open only once some words are recognised
_LATEST_WORDS = 2_500 * NS_PER_MS  # after the first transcript of an utterance


def read_utterances(call: Call, *, trusts_ttfb: bool) -> list[Utterance]:
    """In order of time."""
    responses = call.named("llm", "tts")
    turns = {span.id: span for span in call.named("turn")}
    groups: list[list[Fact]] = []
    for stt in sorted(call.named("stt"), key=END):
        if groups and _continues(groups[-1], stt, responses, turns):
            groups[-1].append(stt)
        else:
            groups.append([stt])
    utterances = []
    for group, following in zip(groups, [*groups[1:], None], strict=False):
        own = _starting(
            responses, group[0].end - SAME_MOMENT, following[0].end if following else None
        )
        if own or not any(
            tts.start < group[0].end and "interrupted" not in tts.values
            for tts in call.children(group[-1].parent, "tts")
        ):
            utterances.append(_utterance(call, group, own, turns, trusts_ttfb))
        # Otherwise it is an "mm-hm" during the bot's speech, which Pipecat took for no turn.
    return utterances


def _starting(facts: list[Fact], earliest: int, latest: int | None) -> list[Fact]:
    first = bisect_left(facts, earliest, key=START)
    return facts[first : latest and bisect_right(facts, latest - SAME_MOMENT, key=START)]


def _began_with_the_vad(stt: Fact, turns: dict[str, Fact]) -> bool:
    """Otherwise the span begins at its transcript, and so does any turn that this opens."""
    if stt.end - stt.start < SAME_MOMENT:
        return False
    turn = turns.get(stt.parent or "")
    is_timed = "ttfb" in stt.values or "closed_late" not in stt.values
    return is_timed or (turn is not None and stt.start < turn.start - SAME_MOMENT)


def _onset(stt: Fact, turns: dict[str, Fact]) -> Instant:
    """The span starts at the first sound since the last transcript, which may be a noise."""
    turn = turns.get(stt.parent or "")
    if turn and stt.start + _SLOWEST_TURN_START < turn.start < stt.end:
        return Instant(turn.start - _SLOWEST_TURN_START // 2, estimated=True)
    return Instant(stt.start)


def _continues(group: list[Fact], stt: Fact, responses: list[Fact], turns: dict[str, Fact]) -> bool:
    last = group[-1]
    if not _starting(responses, group[0].end - SAME_MOMENT, stt.end):
        was_unfinished = "ttfb" not in last.values and "closed_late" not in last.values
        is_same_turn = last.parent == stt.parent or (len(group) == 1 and last.parent not in turns)
        return is_same_turn and (stt.start - last.end < NO_REPLY_AFTER_NS or was_unfinished)
    # The bot has been asked, so these are late words, unless the caller was heard to speak again.
    if "ttfb" in stt.values or _began_with_the_vad(stt, turns):
        return False
    vad_would_hear = _began_with_the_vad(group[0], turns)
    return vad_would_hear and stt.start - group[0].end < _LATEST_WORDS


def _utterance(
    call: Call, group: list[Fact], responses: list[Fact], turns: dict[str, Fact], trusts_ttfb: bool
) -> Utterance:
    first, last = group[0], group[-1]
    owner = responses[0] if responses and responses[0].parent in turns else last
    turn = TurnFacts(call.trace_id, owner.parent or owner.id, first.start)
    turn.transcript = " ".join([s.values["text"] for s in group if "text" in s.values]) or None
    turn.labels = last.model_label("asr")
    utterance = Utterance(
        turn, has_words=True, is_whole=True, stt_follows_vad="final" in last.values
    )
    if _began_with_the_vad(first, turns):
        utterance.onsets, utterance.needs_transcript = [_onset(first, turns)], True
    utterance.transcript = Instant(last.end)
    if "closed_late" in last.values:  # by the endpoint decision
        utterance.endpoint = Instant(last.end)
        utterance.transcript = None if _began_with_the_vad(last, turns) else Instant(last.start)
        utterance.transcript_within = last.values.get("ttfb")
    timed = None
    for stt in group:
        timed = stt if "ttfb" in stt.values else timed
    if timed and trusts_ttfb and "closed_late" not in timed.values:
        speech_end = timed.end - timed.values["ttfb"]
        # One from before the span began is an earlier utterance's: the VAD missed this one's end.
        if speech_end >= first.start or not utterance.onsets:
            utterance.speech_end = Instant(speech_end)
            utterance.needs_transcript = True
    requests = [each.start for each in responses if each.name == "llm"]
    decisions = [time for time in requests if time >= last.end - SAME_MOMENT] or requests[:1]
    if decisions and not utterance.endpoint:
        utterance.endpoint = Instant(decisions[0], estimated=True)
    if requests and requests[0] < last.start:
        utterance.first_endpoint = requests[0]
    return utterance
