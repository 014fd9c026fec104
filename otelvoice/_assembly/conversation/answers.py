"""The agent's side of each turn: which speech was the answer, and what became of the rest."""

from otelvoice._assembly.conversation.events import SAME_MOMENT, Conversation, Speech, Utterance
from otelvoice._assembly.conversation.exchanges import Exchange
from otelvoice._model.turn import (
    NS_PER_MS,
    Instant,
    TurnFacts,
    Untimed,
    Work,
    to_ms,
    unanswered_status,
)

_BACK_TO_BACK = 100 * NS_PER_MS  # two phrases that are queued so close together are one speech
_WORKS_ON = 500 * NS_PER_MS  # a tool that runs this long past its phrase was not just playing it


def fill_turn(call: Conversation, exchange: Exchange) -> None:
    turn, heard = exchange.turn, exchange.heard
    gave_up = exchange.following.start if exchange.following else call.ended
    place = 0
    while place < len(heard) and _is_filler(exchange, heard[place], gave_up):
        place += 1
    fillers, answer = heard[:place], heard[place] if place < len(heard) else None
    for speech in exchange.speeches:
        is_filler = bool(fillers) and any(speech is filler for filler in fillers)
        _add_work(exchange, speech, answer, is_filler=is_filler)
    turn.work += exchange.work
    for index, work in enumerate(turn.work):
        work.index = index
    if fillers:
        _mark(turn, "filler_start", fillers[0].playback_start)
    if answer:
        _add_answer(exchange, answer, heard[place:])
    elif exchange.utterance:
        _add_no_answer(exchange, exchange.utterance, gave_up)
    turn.end = _last_time(turn)
    turn.in_progress = call.ended is None and not _is_settled(exchange, answer)
    if call.stalls or call.is_live:
        _add_loop_lag(call, turn, answer, gave_up)


def _last_time(turn: TurnFacts) -> int:
    last = turn.start
    for work in turn.work:
        if work.end and work.end > last:
            last = work.end
    for name, instant in turn.marks.items():
        if instant.time > last and name != "gave_up":
            last = instant.time
    return last


def _is_filler(exchange: Exchange, phrase: Speech, gave_up: int | None) -> bool:
    """Speech from a tool or a hook is a filler if the app meant more to follow it."""
    if exchange.utterance is None or not (phrase.source == "script" or phrase.from_tool):
        return False
    if any(_follows(phrase, other) for other in exchange.speeches if other is not phrase):
        return True
    return any(_was_to_report(work, phrase, gave_up) for work in exchange.work)


def _follows(phrase: Speech, other: Speech) -> bool:
    if other.heard_at is None:
        was_cut_short = other.interrupted or other.failed or other.is_open
        is_current = other.end > phrase.begun and not (other.discarded or other.calls_tool)
        return was_cut_short and is_current and other.source != "script"
    if other.heard_at < (phrase.heard_at or 0):
        return False
    waits = (other.begun - phrase.begun, other.begun - phrase.end)
    return other.source != "script" or all(abs(wait) > _BACK_TO_BACK for wait in waits)


def _was_to_report(tool: Work, phrase: Speech, gave_up: int | None) -> bool:
    """Whether the caller stopped waiting before a tool was done."""
    if tool.kind != "tool":
        return False
    if tool.end is None or tool.outcome == "cancelled":
        return True
    return gave_up is not None and tool.end > max(gave_up, phrase.end + _WORKS_ON)


def _add_work(
    exchange: Exchange, speech: Speech, answer: Speech | None, *, is_filler: bool
) -> None:
    is_last_attempt = answer is None and speech is exchange.speeches[-1] and not speech.discarded
    is_wasted = not (speech.heard_at or speech.calls_tool or speech.failed or is_last_attempt)
    for work in speech.work:
        work.filler = is_filler
        if is_wasted and (speech.discarded or speech.interrupted or not answer):
            work.discarded = True
        elif answer and speech is not answer and not (is_filler or work.is_part):
            _keep_apart_from(answer, speech, work)
        elif speech.calls_tool and not speech.heard_at:
            work.first_output = None  # the start of a tool call is no word of an answer
        exchange.turn.work.append(work)
    if speech is answer or is_last_attempt:
        exchange.turn.labels |= speech.labels
        exchange.turn.notes += speech.notes


def _keep_apart_from(answer: Speech, speech: Speech, work: Work) -> None:
    """Other work must not be taken for the LLM or the TTS that made the answer."""
    own_audio = any(each.kind == "tts" and each.first_output for each in answer.work)
    if speech.heard_at is None:
        work.first_output = None
    if work.kind == "tts":
        is_confusable = speech.heard_at is not None and not own_audio
    else:
        is_confusable = answer.begun - SAME_MOMENT <= work.start < (answer.heard_at or 0)
    if is_confusable:
        work.kind += ".other"


def _add_answer(exchange: Exchange, answer: Speech, spoken: list[Speech]) -> None:
    turn, start, last = exchange.turn, answer.playback_start, spoken[-1]
    _mark(turn, "first_audio", answer.first_audio)
    _mark(turn, "playback_start", start)
    _mark(turn, "playback_stop", last.playback_stop)
    if start and answer.silence_start:
        _mark(turn, "leading_silence_start", Instant(answer.silence_start, start.estimated))
    if answer.source == "script":
        _mark(turn, "first_text", Instant(answer.begun))
    turn.reply = " ".join([speech.text for speech in spoken if speech.text]) or None
    for speech in reversed(exchange.heard):  # the first that has one counts
        if speech.framework_wait:
            turn.framework_wait_ms = to_ms(speech.framework_wait)
    if exchange.utterance:
        turn.cut_off = False
    if exchange.following:
        _add_interruption(turn, exchange.following, answer, last)
    if exchange.utterance and "speech_end" not in turn.marks and not turn.untimed:
        turn.problems.append("speech end is unknown")


def _add_interruption(turn: TurnFacts, following: Utterance, answer: Speech, last: Speech) -> None:
    onsets = following.onsets or [Instant(following.start, estimated=True)]
    if onsets[0].time < (end := last.end):
        _mark(turn, "caller_resumed", onsets[0])
    if last.interrupted:
        over_it = [onset for onset in onsets if (answer.heard_at or 0) < onset.time < end]
        _mark(turn, "barge_in", over_it[-1] if over_it else None)


def _add_no_answer(exchange: Exchange, utterance: Utterance, gave_up: int | None) -> None:
    turn = exchange.turn
    turn.untimed = None
    if gave_up is None:
        is_over = bool(exchange.speeches) and not any(each.is_open for each in exchange.speeches)
        turn.outcome = "ok" if is_over else "unfinished"
    elif utterance.speech_end:
        _mark(turn, "gave_up", Instant(max(gave_up, utterance.end)))
    else:
        failed = any(speech.failed for speech in exchange.speeches)
        turn.untimed = Untimed(unanswered_status(gave_up - utterance.end, failed=failed))


def _is_settled(exchange: Exchange, answer: Speech | None) -> bool:
    if any(speech.is_open for speech in exchange.speeches):
        return False
    if exchange.following:
        return True
    # More may follow a set phrase, and whoever interrupts has yet to be heard out.
    is_whole = answer is not None and not exchange.heard[-1].interrupted
    return is_whole and (
        exchange.utterance is None or (answer is not None and answer.source != "script")
    )


def _add_loop_lag(
    call: Conversation, turn: TurnFacts, answer: Speech | None, gave_up: int | None
) -> None:
    start, end = turn.marks.get("speech_end"), answer.heard_at if answer else gave_up
    if start and end and ((stall := call.longest_stall(start.time, end)) or call.is_live):
        turn.loop_lag_ms = to_ms(stall)


def _mark(turn: TurnFacts, name: str, instant: Instant | None) -> None:
    if instant:
        turn.marks[name] = instant
