"""Which of a turn's stages made the answer, and the instants that they give."""

from msgspec import Struct

from otelvoice._model.turn import Instant, TurnFacts, Work


class Answer(Struct, gc=False):
    work: list[Work]  # in order of start; no discarded work, fillers or parts
    llm: Work | None
    tts: Work | None
    instants: dict[str, Instant]

    def of_kind(self, kind: str) -> list[Work]:
        return [work for work in self.work if work.kind == kind]

    def time(self, instant: str) -> int | None:
        found = self.instants.get(instant)
        return found.time if found else None

    def synthesis_start(self) -> Instant | None:
        """When the TTS had both been started and been given text."""
        first_audio = self.time("first_audio")
        if self.tts is None or first_audio is None:
            return None
        text, token = self.instants.get("first_text"), self.time("first_token")
        if text and self.tts.start < text.time <= first_audio:
            return text
        if not text and token is not None and self.tts.start < token <= first_audio:
            return Instant(token, estimated=True)  # the text came then at the earliest
        return Instant(self.tts.start)


def find_answer(turn: TurnFacts) -> Answer:
    kept = sorted(
        (work for work in turn.work if not work.discarded and not work.is_part),
        key=lambda work: (work.start, work.index),
    )
    answer = Answer([work for work in kept if not work.filler], None, None, dict(turn.marks))
    if endpoint := turn.endpoint:
        answer.instants["endpoint"] = Instant(endpoint.time)
        if endpoint.speech_end is not None:
            answer.instants["speech_end"] = Instant(endpoint.speech_end)
    _find_playback(answer, kept)
    _find_synthesis(answer)
    _find_thinking(answer)
    return answer


def _find_playback(answer: Answer, kept: list[Work]) -> None:
    for work in kept:
        if work.kind != "playback":
            continue
        name = "filler_start" if work.filler else "playback_start"
        if work.first_output is not None:
            answer.instants.setdefault(name, Instant(work.first_output))
        elif not work.streamed and work.outcome != "error":
            answer.instants.setdefault(name, Instant(work.start, estimated=True))


def _find_synthesis(answer: Answer) -> None:
    # A request that gave no audio is passed over for its fallback.
    tts = answer.tts = next((work for work in answer.of_kind("tts") if _output(work)), None)
    if tts is None:
        return
    _note_output(answer, "first_audio", tts, used_at=answer.time("playback_start"))
    playing = answer.time("playback_start")
    if tts.leading_silence and playing is not None:  # the sound came later than that
        answer.instants["playback_start"] = Instant(max(playing, tts.first_output or 0), True)
    if tts.input_ready is not None:
        answer.instants.setdefault("first_text", Instant(tts.input_ready))


def _find_thinking(answer: Answer) -> None:
    audio = answer.time("first_audio") or answer.time("playback_start")
    before_audio = [work for work in answer.work if audio is None or work.start < audio]
    answer.llm = next((work for work in reversed(before_audio) if work.kind == "llm"), None)
    if answer.llm:
        _note_output(answer, "first_token", answer.llm, used_at=audio)
    transcripts = [work.finished for work in answer.of_kind("asr_final")]
    _note_last(answer, "transcript", transcripts, audio)
    # A search that failed or timed out held the answer up all the same.
    searches = [work.end for work in answer.of_kind("retrieve") if work.outcome != "unfinished"]
    _note_last(answer, "retrieved", searches, answer.time("first_token") or audio)


def _output(work: Work) -> Instant | None:
    if work.first_output is not None:
        return Instant(work.first_output)
    if not work.streamed and work.finished is not None:
        return Instant(work.finished, estimated=True)  # its output existed by then at the latest
    return None


def _note_output(answer: Answer, name: str, work: Work, used_at: int | None) -> None:
    output = _output(work)
    if output and not (output.estimated and used_at is not None and used_at < output.time):
        answer.instants.setdefault(name, output)


def _note_last(answer: Answer, name: str, ends: list[int | None], needed_by: int | None) -> None:
    """Of several results, the answer rests on the last that came in time."""
    known = [end for end in ends if end is not None]
    if known:
        in_time = [end for end in known if needed_by is None or end <= needed_by]
        answer.instants.setdefault(name, Instant(max(in_time, default=min(known))))
