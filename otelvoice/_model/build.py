"""From a turn's facts to its record: the one place where figures are worked out."""

from otelvoice._model.answer import Answer, find_answer
from otelvoice._model.path import critical_path
from otelvoice._model.record import LONGEST_WAIT_MS, SINCE_ENDPOINT, Record, Status
from otelvoice._model.stages import split_wait
from otelvoice._model.turn import NS_PER_MS, PATIENCE, Instant, TurnFacts, Work, to_ms

_LONGEST_SILENCE = 60_000 * NS_PER_MS  # past this, the speech end is an earlier turn's
_CALLBACK_SKEW = 100 * NS_PER_MS  # two callbacks may report one moment in either order
_SIGNS_OF_SPEECH = ("endpoint", "transcript")


def build_record(turn: TurnFacts) -> Record:
    answer = find_answer(turn)
    speech_end = answer.time("speech_end")
    problems = turn.problems + _problems(turn, answer)
    record = Record(
        id=turn.id or turn.span_id,
        conversation_id=turn.conversation,
        trace_id=turn.trace_id,
        span_id=turn.span_id,
        status="incomplete" if problems else _status(turn, answer),
        problems=problems,
        position=turn.position,
        notes=list(turn.notes),
        framework_wait_ms=turn.framework_wait_ms,
        start_unix_ms=to_ms(turn.start),
        text=turn.transcript,
        reply=turn.reply,
        attributes=dict(turn.labels),
    )
    in_order = sorted(answer.instants.items(), key=lambda item: (item[1].time, item[0]))
    record.inferred = [name for name, instant in in_order if instant.estimated]
    if speech_end is not None:
        record.speech_end_unix_ms = to_ms(speech_end)
        record.at = {
            name: to_ms(instant.time - speech_end)
            for name, instant in in_order
            if name != "speech_end"
        }
    _fill_durations(record, answer)
    wait_end = _wait_end(answer)
    if speech_end is not None and wait_end is not None and record.wait_ms is not None:
        _fill_stages(record, answer, record.wait_ms)
        record.path = critical_path(answer, speech_end, wait_end)
    elif record.status == "answered" and turn.untimed and (heard := turn.untimed.heard_ms):
        record.heard_ms = record.perceived_ms = record.at["playback_start"] = heard
        record.stages["unattributed"], record.path = heard, {"untraced": heard}
    return record


def _wait_end(answer: Answer) -> int | None:
    return answer.time("playback_start") or answer.time("first_audio")


def _gave_up(answer: Answer) -> Instant | None:
    gave_up, playing = answer.instants.get("gave_up"), answer.time("playback_start")
    return gave_up if gave_up and (playing is None or gave_up.time < playing) else None


def _status(turn: TurnFacts, answer: Answer) -> Status:
    speech_end = answer.time("speech_end")
    if speech_end is None:
        return turn.untimed.status if turn.untimed else "unprompted"
    if gave_up := _gave_up(answer):
        failed = _wait_end(answer) is None and any(
            work.outcome == "error" and (work.end or 0) <= gave_up.time for work in answer.work
        )
        return "no_reply" if failed or gave_up.time - speech_end >= PATIENCE else "superseded"
    return "answered" if _wait_end(answer) or answer.time("text_shown") else "no_reply"


def _problems(turn: TurnFacts, answer: Answer) -> list[str]:
    problems = [
        f"the {work.kind} span ends before it starts"
        for work in turn.work
        if work.end is not None and work.end < work.start
    ]
    speech_end, wait_end = answer.time("speech_end"), _wait_end(answer)
    if turn.outcome == "unfinished" and wait_end is None and not _gave_up(answer):
        problems.append("the turn was never ended")
    if speech_end is None:
        signs = (turn.transcript, answer.of_kind("asr_final"), *map(answer.time, _SIGNS_OF_SPEECH))
        user_spoke = any(signs)
        if not turn.untimed and (user_spoke or not (answer.work or wait_end)):
            problems.append("speech end is unknown")
        return problems
    endpoint = answer.time("endpoint")
    if endpoint is not None and endpoint < speech_end:
        problems.append("the endpoint comes before speech end")
    reactions = [work.start for work in answer.work if work.kind in ("llm", "tts")]
    if (endpoint or min(reactions, default=speech_end)) - speech_end > _LONGEST_SILENCE:
        problems.append("speech end is over a minute before the endpoint")
    if wait_end is None or _gave_up(answer):
        return problems
    if wait_end <= speech_end:
        problems.append("the answer comes before speech end")
    if wait_end - speech_end > LONGEST_WAIT_MS * NS_PER_MS:
        problems.append("the answer comes over an hour after speech end")
    audio, playing = answer.instants.get("first_audio"), answer.instants.get("playback_start")
    if audio and playing and not playing.estimated and audio.time - playing.time > _CALLBACK_SKEW:
        problems.append("playback starts before the first audio exists")
    return problems


def _fill_durations(record: Record, answer: Answer) -> None:
    known = answer.instants.get
    speech_end, endpoint = known("speech_end"), known("endpoint")
    spoken = answer.of_kind("tts")
    barge_in, stop = known("barge_in"), known("playback_stop")
    intervals = {
        **{field: (endpoint, known(instant)) for field, instant in SINCE_ENDPOINT.items()},
        "endpoint_ms": (speech_end, endpoint),
        "waited_ms": (speech_end, _gave_up(answer)),
        "llm_done_ms": (endpoint, _finish(answer.llm)),
        "tts_done_ms": (endpoint, _finish(max(spoken, key=_end_or_never) if answer.tts else None)),
        "llm_ttft_ms": (Instant(answer.llm.start) if answer.llm else None, known("first_token")),
        "tts_ttfa_ms": (answer.synthesis_start(), known("first_audio")),
    }
    if barge_in and stop and barge_in.time <= stop.time:
        intervals["barge_in_ms"] = (barge_in, stop)
    if record.status == "answered":
        intervals["e2e_ms"] = (speech_end, known("first_audio"))
        intervals["heard_ms"] = (speech_end, known("playback_start"))
    if record.status != "incomplete":
        intervals["perceived_ms"] = (speech_end, _first_sound(answer, record.status))
    for field, (start, end) in intervals.items():
        if start and end:
            setattr(record, field, to_ms(end.time - start.time))
            if start.estimated or end.estimated:
                record.inferred.append(field)
    record.tool_ms = _time_covered(answer.of_kind("tool"))


def _fill_stages(record: Record, answer: Answer, wait_ms: float) -> None:
    at, estimates = record.at, set(record.inferred)
    if answer.llm is None and "first_text" in at:  # a cache hit
        at = {"first_token": at["first_text"], **at}
        if "first_text" in estimates:
            estimates.add("first_token")
    record.stages, estimated_stages = split_wait(at, wait_ms, estimates)
    record.inferred = list(dict.fromkeys(record.inferred + estimated_stages))


def _first_sound(answer: Answer, status: Status) -> Instant | None:
    names = ("filler_start", "playback_start") if status == "answered" else ("filler_start",)
    sounds = [answer.instants[name] for name in names if name in answer.instants]
    return min(sounds, key=lambda sound: sound.time, default=None)


def _finish(work: Work | None) -> Instant | None:
    return Instant(work.finished) if work and work.finished is not None else None


def _end_or_never(work: Work) -> float:
    return float("inf") if work.end is None else work.end


def _time_covered(in_start_order: list[Work]) -> float | None:
    """Parallel calls count once. One call of unknown length makes the whole unknown."""
    total = reached = 0
    for work in in_start_order:
        if work.end is None or work.outcome == "unfinished":
            return None
        total += max(work.end - max(work.start, reached), 0)
        reached = max(reached, work.end)
    return to_ms(total) if in_start_order else None
