"""Which of a turn's stages made the answer, and the instants that they give."""

from collections.abc import Sequence
from operator import attrgetter

from msgspec import Struct

from otelvoice._model.turn import SPEECH_TO_SPEECH, Instant, TurnFacts, Work

_START_ORDER = attrgetter("start", "index")
_ANSWERS = frozenset(("first_audio", "playback_start", "text_shown"))


class Answer(Struct, gc=False):
    work: list[Work]  # in order of start; no discarded work, fillers or parts
    by_kind: dict[str, list[Work]]
    times: dict[str, int]  # of the instants
    estimates: set[str]
    llm: Work | None = None
    tts: Work | None = None
    synthesis_start: Instant | None = None  # the TTS had both been started and been given text

    def of_kind(self, kind: str) -> Sequence[Work]:
        return self.by_kind.get(kind, ())

    def gates(self) -> tuple[str, ...]:
        """The instants that audio made ahead of time must wait for before it may play."""
        return ("endpoint",) if SPEECH_TO_SPEECH in self.by_kind else ("endpoint", "transcript")

    def note(self, name: str, time: int, estimated: bool = False) -> None:
        """The first to tell of an instant counts."""
        if name not in self.times:
            self.times[name] = time
            if estimated:
                self.estimates.add(name)


def find_answer(turn: TurnFacts) -> Answer:
    answer = Answer([], {}, {}, set())
    if endpoint := turn.endpoint:
        answer.times["endpoint"] = endpoint.time
        if endpoint.speech_end is not None:
            answer.times["speech_end"] = endpoint.speech_end
    for name, mark in turn.marks.items():
        answer.note(name, mark.time, mark.estimated)
    for work in sorted(turn.work, key=_START_ORDER):
        if work.discarded or work.is_part:
            continue
        if work.kind == "playback":
            _note_playback(answer, work)
        if not work.filler:
            answer.work.append(work)
            answer.by_kind.setdefault(work.kind, []).append(work)
    _find_synthesis(answer)
    _find_thinking(answer)
    answer.synthesis_start = _synthesis_start(answer)
    if turn.outcome == "cancelled" and turn.end and _ANSWERS.isdisjoint(answer.times):
        answer.note("gave_up", turn.end, estimated=True)  # as apps do when the caller goes on
    return answer


def _note_playback(answer: Answer, work: Work) -> None:
    name = "filler_start" if work.filler else "playback_start"
    if work.first_output is not None:
        answer.note(name, work.first_output)
    elif not work.streamed and work.outcome != "error":
        answer.note(name, work.start, estimated=True)


def _find_synthesis(answer: Answer) -> None:
    for tts in answer.of_kind("tts"):
        # A request that gave no audio is passed over for its fallback.
        if tts.first_output is not None or _ended_with_its_output(tts):
            break
    else:
        return
    answer.tts, playing = tts, answer.times.get("playback_start")
    _note_output(answer, "first_audio", tts, used_at=playing)
    if tts.leading_silence and playing is not None:  # the sound came later than that
        answer.times["playback_start"] = max(playing, tts.first_output or 0)
        answer.estimates.add("playback_start")
    if tts.input_ready is not None:
        answer.note("first_text", tts.input_ready, tts.first_estimated)


def _find_thinking(answer: Answer) -> None:
    time, by_kind = answer.times.get, answer.by_kind
    audio = time("first_audio") or time("playback_start")
    for llm in reversed(answer.of_kind("llm")):
        if audio is None or llm.start < audio:
            answer.llm = llm
            _note_output(answer, "first_token", llm, used_at=audio)
            break
    if transcripts := by_kind.get("asr_final"):
        ends = [work.end for work in transcripts if work.end is not None and work.outcome == "ok"]
        _note_last(answer, "transcript", ends, audio)
    if searches := by_kind.get("retrieve"):
        # A search that failed or timed out held the answer up all the same.
        ends = [w.end for w in searches if w.end is not None and w.outcome != "unfinished"]
        _note_last(answer, "retrieved", ends, time("first_token") or audio)


def _synthesis_start(answer: Answer) -> Instant | None:
    time = answer.times.get
    first_audio, text, token = time("first_audio"), time("first_text"), time("first_token")
    if answer.tts is None or first_audio is None:
        return None
    if text is not None and answer.tts.start < text <= first_audio:
        return Instant(text, "first_text" in answer.estimates)
    if text is None and token is not None and answer.tts.start < token <= first_audio:
        return Instant(token, estimated=True)  # the text came then at the earliest
    return Instant(answer.tts.start)


def _ended_with_its_output(work: Work) -> bool:
    return not work.streamed and work.finished is not None


def _note_output(answer: Answer, name: str, work: Work, used_at: int | None) -> None:
    if work.first_output is not None:
        answer.note(name, work.first_output, work.first_estimated)
    elif _ended_with_its_output(work) and (end := work.end or 0) <= (used_at or end):
        answer.note(name, end, estimated=True)  # its output existed by then at the latest


def _note_last(answer: Answer, name: str, ends: list[int], needed_by: int | None) -> None:
    """Of several results, the answer rests on the last that came in time."""
    if len(ends) > 1:
        ends = [end for end in ends if needed_by is None or end <= needed_by] or [min(ends)]
    if ends:
        answer.note(name, max(ends))
