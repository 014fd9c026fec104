"""From a turn's facts to its record: the one place where figures are worked out."""

from collections.abc import Sequence
from operator import itemgetter

from otelvoice._model import names
from otelvoice._model.answer import Answer, find_answer
from otelvoice._model.cut_off import was_cut_off
from otelvoice._model.path import critical_path
from otelvoice._model.record import (
    LONGEST_SILENCE_MS,
    LONGEST_WAIT_MS,
    SINCE_ENDPOINT,
    Record,
    Status,
)
from otelvoice._model.stages import split_wait, transcript_wait
from otelvoice._model.turn import (
    NO_REPLY_AFTER_NS,
    NS_PER_MS,
    TurnFacts,
    Work,
    to_ms,
    unanswered_status,
)

_LONGEST_SILENCE = LONGEST_SILENCE_MS * NS_PER_MS
_CALLBACK_SKEW = 100 * NS_PER_MS  # two callbacks may report one moment in either order
# A Unix time in seconds, ms or µs, if read as ns, makes a turn this early and this brief.
_YEAR_1973, _TOO_BRIEF = 10**17, 100 * NS_PER_MS
_MODEL_OUTPUTS = ("transcript", "first_token", "first_audio")
_MARK_IT = 'If the caller spoke again or hung up, say when with turn.mark("gave_up")'
_TIME_ORDER = itemgetter(1, 0)
_FAILURES_KEPT, _NO_MESSAGE = 3, "failed with no message"

# Each field, from one instant to another. Those with a dot are not in the record's `at`.
_INTERVALS = (
    *((field, "endpoint", instant) for field, instant in SINCE_ENDPOINT.items()),
    ("endpoint_ms", "speech_end", "endpoint"),
    ("transcript_ms", "speech_end", "transcript"),
    ("waited_ms", "speech_end", ".gave_up"),
    ("llm_done_ms", "endpoint", ".llm_done"),
    ("tts_done_ms", "endpoint", ".tts_done"),
    ("llm_ttft_ms", ".llm_start", "first_token"),
    ("tts_ttfa_ms", ".synthesis_start", "first_audio"),
    ("barge_in_ms", "barge_in", ".stopped"),
    ("e2e_ms", "speech_end", ".made"),
    ("heard_ms", "speech_end", ".heard"),
    ("perceived_ms", "speech_end", ".first_sound"),
)


def build_record(turn: TurnFacts, *, with_path: bool = True) -> Record:
    answer = find_answer(turn)
    times = answer.times
    speech_end, wait_end = times.get("speech_end"), _wait_end(answer)
    problems = turn.problems + [p for p in _problems(turn, answer) if p not in turn.problems]
    record = Record(
        id=turn.id or turn.span_id,
        conversation_id=turn.conversation,
        trace_id=turn.trace_id,
        span_id=turn.span_id,
        status="incomplete" if problems else _status(turn, answer),
        problems=problems,
        position=turn.position,
        notes=list(turn.notes),
        loop_lag_ms=turn.loop_lag_ms,
        framework_wait_ms=turn.framework_wait_ms,
        start_unix_ms=to_ms(turn.start),
        end_unix_ms=None if turn.end is None else to_ms(turn.end),
        what_failed=_what_failed(turn),
        text=turn.transcript,
        reply=turn.reply,
        attributes=dict(turn.labels),
    )
    if record.status != "answered" and (note := _note_on_giving_up(turn, answer, record.status)):
        record.notes.append(note)
    if "endpoint_ready" in times and not transcript_wait(times):
        del times["endpoint_ready"]  # it says nothing more than the endpoint does
    in_order = sorted(times.items(), key=_TIME_ORDER)
    if answer.estimates:
        record.inferred = [name for name, _ in in_order if name in answer.estimates]
    if speech_end is not None:
        record.speech_end_unix_ms = to_ms(speech_end)
        record.at = {name: to_ms(time - speech_end) for name, time in in_order}
        del record.at["speech_end"]
    _fill_durations(record, answer)
    if discarded := [work for work in turn.work if work.discarded and not work.is_part]:
        record.discarded_ms = _time_covered(sorted(discarded, key=lambda work: work.start))
    if len(turn.work) > len(answer.work) or any(work.outcome == "error" for work in answer.work):
        _fill_delays(record, turn, answer)
    stated = turn.labels.get("cut_off")  # an app that knows may say so itself
    record.cut_off, is_guess = (
        (stated, False) if isinstance(stated, bool) else was_cut_off(answer, turn.cut_off)
    )
    record.inferred += ["cut_off"] * is_guess
    if speech_end is not None and wait_end is not None and (wait_ms := record.wait_ms) is not None:
        _fill_stages(record, answer, wait_ms)
        record.path = critical_path(answer, speech_end, wait_end) if with_path else None
    elif record.status == "answered" and turn.untimed and (heard := turn.untimed.heard_ms):
        record.heard_ms = record.perceived_ms = record.at["playback_start"] = heard
        record.stages["unattributed"], record.path = heard, {"untraced": heard}
    if "speech_end" in answer.estimates:  # `at` counts from it
        doubtful = (name for name in _MODEL_OUTPUTS if name in record.at)
        record.inferred = list(dict.fromkeys([*record.inferred, *doubtful]))
    return record


def _what_failed(turn: TurnFacts) -> str | None:
    failed = [work for work in turn.work if work.outcome == "error"]
    if not failed and turn.outcome != "error":
        return None
    failed.sort(key=lambda work: (work.start, work.index))
    found = [f"{w.kind.partition('.')[0]}: {w.failure or _NO_MESSAGE}" for w in failed]
    # A stage's error that ended the turn too is told once.
    if turn.outcome == "error" and not any(work.failure == turn.failure for work in failed):
        found.append(f"turn: {turn.failure or _NO_MESSAGE}")
    return "; ".join(list(dict.fromkeys(found))[:_FAILURES_KEPT])


def _wait_end(answer: Answer) -> int | None:
    return answer.times.get("playback_start") or answer.times.get("first_audio")


def _gave_up(answer: Answer) -> int | None:
    gave_up = answer.times.get("gave_up")
    if gave_up is None or answer.times.get("playback_start", gave_up + 1) <= gave_up:
        return None
    return gave_up


def _status(turn: TurnFacts, answer: Answer) -> Status:
    speech_end = answer.times.get("speech_end")
    if speech_end is None:
        return turn.untimed.status if turn.untimed else "unprompted"
    if (gave_up := _gave_up(answer)) is not None:
        failed = _wait_end(answer) is None and any(
            work.outcome == "error" and (work.end or 0) <= gave_up for work in answer.work
        )
        return unanswered_status(gave_up - speech_end, failed=failed)
    return (
        "no_reply" if _wait_end(answer) is None and "text_shown" not in answer.times else "answered"
    )


def _note_on_giving_up(turn: TurnFacts, answer: Answer, status: Status) -> str | None:
    """For a turn that stopped early, with no word from the app of why."""
    if "gave_up" in turn.marks or status not in ("superseded", "no_reply"):
        return None
    if "gave_up" in answer.times:
        return f"the turn was cancelled, so the caller is taken to have stopped waiting. {_MARK_IT}"
    waited = (turn.end or 0) - answer.times.get("speech_end", 0)
    outcomes = {"cancelled" if work.discarded else work.outcome for work in turn.work}
    was_dropped = "cancelled" in outcomes and "error" not in (*outcomes, turn.outcome)
    if was_dropped and 0 < waited < NO_REPLY_AFTER_NS and turn.endpoints:
        return f"the turn's work was cancelled before any answer. {_MARK_IT}"
    return None


def _problems(turn: TurnFacts, answer: Answer) -> list[str]:
    problems = [
        f"the {work.kind} span ends before it starts"
        for work in turn.work
        if work.end is not None and work.end < work.start
    ]
    if turn.end and 0 < turn.start < _YEAR_1973 and turn.end - turn.start < _TOO_BRIEF:
        problems.append("the spans are dated 1970, so their times are not in nanoseconds")
    time = answer.times.get
    speech_end, endpoint, wait_end = time("speech_end"), time("endpoint"), _wait_end(answer)
    gave_up = _gave_up(answer) is not None
    if turn.outcome == "unfinished" and wait_end is None and not gave_up:
        problems.append("the turn was never ended")
    if speech_end is None:
        user_spoke = any(
            (turn.transcript, answer.of_kind("asr_final"), endpoint, time("transcript"))
        )
        if not turn.untimed and (user_spoke or not (answer.work or wait_end)):
            problems.append("speech end is unknown")
        return problems
    if endpoint is not None and endpoint < speech_end:
        problems.append("the endpoint comes before speech end")
    if (endpoint or _first_reaction(answer) or speech_end) - speech_end > _LONGEST_SILENCE:
        problems.append("speech end is over a minute before the endpoint")
    if wait_end is None or gave_up:
        return problems
    if wait_end <= speech_end:
        problems.append("the answer comes before speech end")
    if wait_end - speech_end > LONGEST_WAIT_MS * NS_PER_MS:
        problems.append("the answer comes over an hour after speech end")
    is_early = time("first_audio", wait_end) - wait_end > _CALLBACK_SKEW
    if is_early and "playback_start" not in answer.estimates:
        problems.append("playback starts before the first audio exists")
    return problems


def _first_reaction(answer: Answer) -> int | None:
    return next((work.start for work in answer.work if work.kind in ("llm", "tts")), None)


def _fill_durations(record: Record, answer: Answer) -> None:
    times, estimates = _ends_of_intervals(answer, record.status)
    for field, start, end in _INTERVALS:
        if (since := times.get(start)) is not None and (until := times.get(end)) is not None:
            setattr(record, field, to_ms(until - since))
            if estimates and (start in estimates or end in estimates):
                record.inferred.append(field)
    if tools := answer.of_kind("tool"):
        record.tool_ms = _time_covered(tools)


def _fill_delays(record: Record, turn: TurnFacts, answer: Answer) -> None:
    """What held up the answer's LLM or TTS, though it was not their own speed."""
    sound = _wait_end(answer) or 0
    parts = [
        w for w in turn.work if w.is_part and w.start < sound and not (w.discarded or w.filler)
    ]
    failed = [work for work in parts if work.kind in names.FAILED_ATTEMPTS]
    for served in filter(None, (answer.llm, answer.tts)):
        failed += [
            Work(0, work.kind, work.start, served.start)
            for work in answer.of_kind(served.kind)
            if work.outcome == "error" and work.start < served.start
        ]
    if failed:
        record.retry_ms = _time_covered(sorted(failed, key=lambda work: work.start))
    if fill := next((work for work in parts if work.kind == names.CHUNK_FILL), None):
        record.chunk_fill_ms = _time_covered([fill])
        record.inferred.append("chunk_fill_ms")


def _ends_of_intervals(answer: Answer, status: Status) -> tuple[dict[str, int | None], set[str]]:
    """The instants, with those that only some turns have and those that come from the work."""
    known, llm, synthesis = answer.times, answer.llm, answer.synthesis_start
    same_as = {}
    if _gave_up(answer) is not None:
        same_as[".gave_up"] = "gave_up"
    if "barge_in" in known and known["barge_in"] <= known.get("playback_stop", 0):
        same_as[".stopped"] = "playback_stop"
    if status == "answered":
        same_as |= {
            ".made": "first_audio",
            ".heard": "playback_start",
            ".first_sound": "playback_start",
        }
    filler = known.get("filler_start")
    if (
        filler
        and status != "incomplete"
        and (status != "answered" or filler <= known.get("playback_start", filler))
    ):
        same_as[".first_sound"] = "filler_start"
    times: dict[str, int | None] = {
        **known,
        ".llm_start": llm.start if llm else None,
        ".llm_done": llm.finished if llm else None,
        ".synthesis_start": synthesis.time if synthesis else None,
        ".tts_done": _last_to_end(answer.by_kind["tts"]).finished if answer.tts else None,
    }
    estimates = set(answer.estimates)
    for name, instant in same_as.items():
        times[name] = known.get(instant)
        if instant in estimates:
            estimates.add(name)
    if synthesis and synthesis.estimated:
        estimates.add(".synthesis_start")
    return times, estimates


def _fill_stages(record: Record, answer: Answer, wait_ms: float) -> None:
    at, estimates = record.at, set(record.inferred)
    if "transcript" not in answer.gates():  # a speech-to-speech model does not wait for it
        at = {name: ms for name, ms in at.items() if name != "transcript"}
    text, llm = answer.times.get("first_text"), answer.llm
    # A cache hit, or a set phrase after a tool call: the text's arrival stands for a first token.
    if text and "first_token" not in at and (llm is None or (llm.end or text + 1) <= text):
        at = {"first_token": at["first_text"], **at}
        if "first_text" in estimates:
            estimates.add("first_token")
    record.stages, estimated_stages = split_wait(at, wait_ms, estimates)
    if estimates:
        record.inferred = list(dict.fromkeys(record.inferred + estimated_stages))


def _last_to_end(works: list[Work]) -> Work:
    if len(works) == 1:
        return works[0]
    return max(works, key=lambda work: float("inf") if work.end is None else work.end)


def _time_covered(in_start_order: Sequence[Work]) -> float | None:
    """Parallel calls count once. One call of unknown length makes the whole unknown."""
    total = reached = 0
    for work in in_start_order:
        if work.end is None or work.outcome == "unfinished":
            return None
        total += max(work.end - max(work.start, reached), 0)
        reached = max(reached, work.end)
    return to_ms(total)
