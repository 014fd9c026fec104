"""The critical path: walk back from the first sound, asking what each step had waited for."""

from operator import attrgetter

from otelvoice._model.answer import Answer
from otelvoice._model.stages import transcript_wait
from otelvoice._model.turn import NS_PER_MS, Work, whole_microseconds

# Callbacks often start the next stage just before they end the last.
HANDOVER = 2 * NS_PER_MS
# What starts this soon after other work ended had waited for it, not for a stream that ran on.
_REACTION = 10 * NS_PER_MS
_END_ORDER = attrgetter("end", "start")


def critical_path(answer: Answer, speech_end: int, wait_end: int) -> dict[str, float]:
    """Milliseconds by kind of work, in order of occurrence, adding up to the wait."""
    walk = _Walk(answer, speech_end, wait_end)
    _walk_back(walk, answer, speech_end, wait_end)
    return {kind: spent / 1000 for kind, spent in reversed(walk.spent.items())}


def critical_stretches(
    answer: Answer, speech_end: int, wait_end: int
) -> list[tuple[str, int, int]]:
    """The same path, as each kind of work with its start and end."""
    walk = _TimedWalk(answer, speech_end, wait_end)
    _walk_back(walk, answer, speech_end, wait_end)
    return walk.stretches[::-1]


def _walk_back(walk: "_Walk", answer: Answer, speech_end: int, wait_end: int) -> None:
    first_audio = answer.times.get("first_audio")
    step: Work | None = None
    walk.spend("leading_silence", answer.times.get("leading_silence_start", wait_end))
    if first_audio is not None and first_audio <= wait_end:
        released = playback_release(answer, first_audio, wait_end)
        walk.spend("playback", released)
        if released == first_audio and answer.synthesis_start:
            walk.spend("tts", answer.synthesis_start.time)
            step = answer.tts
    while walk.cursor > speech_end and (step := walk.blocker(step)):
        walk.through(step)
    walk.idle(speech_end)


def playback_release(answer: Answer, first_audio: int, wait_end: int) -> int:
    """When the answer's audio both existed and was allowed to play."""
    gates = (answer.times.get(gate, 0) for gate in answer.gates())
    return max([first_audio, *(time for time in gates if time <= wait_end)])


class _Walk:
    def __init__(self, answer: Answer, speech_end: int, wait_end: int) -> None:
        self.cursor = wait_end
        self.spent: dict[str, int] = {}  # in microseconds
        self._left = whole_microseconds(wait_end - speech_end)
        self._answer = answer
        self._speech_end, self._wait_end = speech_end, wait_end
        self._endpoint = answer.times.get("endpoint") or speech_end
        self._held = transcript_wait(answer.times)
        self._text = answer.times.get("first_text")
        self._by_index: dict[int, Work] = {}
        # These two lose their last items as the cursor passes them.
        self._llms = list(answer.of_kind("llm"))
        self._ended = [w for w in answer.work if w.end is not None and w.kind != "playback"]
        self._ended.sort(key=_END_ORDER)
        self._follows_after = False  # the app named what the last step waited for
        self._busy: _BusyTimes | None = None

    def spend(self, kind: str, since: int) -> None:
        if since < self._speech_end:
            since = self._speech_end
        if since < self.cursor:
            # Rounding each step against speech end keeps the sum equal to the rounded wait.
            left = whole_microseconds(since - self._speech_end)
            self.spent[kind] = self.spent.get(kind, 0) + self._left - left
            self.cursor, self._left = since, left

    def idle(self, since: int) -> None:
        """Spend the gap before a step: on any stage that ran in it, else as untraced."""
        gap_start = max(since, self._endpoint, self._speech_end)
        if self._follows_after:
            self.spend("untraced", gap_start)
        while gap_start < self.cursor:
            self._busy = self._busy or _BusyTimes(self._answer, self._wait_end)
            kind, start = self._busy.before(self.cursor)
            self.spend(kind, max(start, gap_start))
        if self._held:
            self.spend("endpoint", max(since, self._held[1]))
            self.spend("asr_final", max(since, self._held[0]))
        self.spend("endpoint", since)

    def through(self, work: Work) -> None:
        self.idle(self._delivered(work))
        if work is self._answer.llm and "first_token" in self._answer.times:
            self.spend("text_buffer", self._answer.times["first_token"])
        # An STT that ran during the endpoint's silence holds nothing up until that is over.
        silence_end = self._held[0] if self._held else self._endpoint
        ran_ahead = work.kind == "asr_final" and work.start < silence_end < self.cursor
        self.spend(work.kind, silence_end if ran_ahead else work.start)

    def blocker(self, of: Work | None) -> Work | None:
        """The work whose output came last before the cursor, if the endpoint did not come later."""
        ended, self._follows_after = self._last_ended(), bool(of and of.after)
        if of and of.after:
            self._by_index = self._by_index or {work.index: work for work in self._answer.work}
            candidates = [self._by_index.get(index) for index in of.after]
            candidates.append(ended if ended and ended.kind == "asr_final" else None)
        else:
            candidates = [ended, self._streaming_llm()]
        found, best = None, 0
        for work in candidates:
            if work and work.start < self.cursor and (rank := self._rank(work)) > best:
                found, best = work, rank
        return None if best < self._endpoint <= self.cursor + HANDOVER else found

    def _last_ended(self) -> Work | None:
        ended, cursor = self._ended, self.cursor
        while ended and (ended[-1].start >= cursor or (ended[-1].end or 0) > cursor + HANDOVER):
            ended.pop()
        return ended[-1] if ended else None

    def _streaming_llm(self) -> Work | None:
        llms = self._llms
        while llms and llms[-1].start >= self.cursor:
            llms.pop()
        first_output = llms[-1].first_output if llms else None
        return None if first_output is None or first_output > self.cursor + HANDOVER else llms[-1]

    def _delivered(self, work: Work) -> int:
        text, end = self._text, work.end
        if work is self._answer.llm and text is not None and work.start <= text <= self.cursor:
            return min(text, end or text)
        return self.cursor if end is None or end > self.cursor else end

    def _rank(self, work: Work) -> int:
        """Prefer work that just ended over a stream still running."""
        delivered = self._delivered(work)
        runs_on = work.end is None or work.end > self.cursor + HANDOVER
        is_guess = delivered == self.cursor and delivered != self._text
        return delivered - _REACTION if runs_on and is_guess else delivered


class _TimedWalk(_Walk):
    def __init__(self, answer: Answer, speech_end: int, wait_end: int) -> None:
        super().__init__(answer, speech_end, wait_end)
        self.stretches: list[tuple[str, int, int]] = []

    def spend(self, kind: str, since: int) -> None:
        end = self.cursor
        super().spend(kind, since)
        if self.cursor < end:
            if self.stretches and self.stretches[-1][0] == kind:
                end = self.stretches.pop()[2]
            self.stretches.append((kind, self.cursor, end))


class _BusyTimes:
    """Which stage was running at each time. Ask for later times first."""

    def __init__(self, answer: Answer, wait_end: int) -> None:
        self._earlier: list[tuple[int, int, str]] = []  # end, start and kind
        self._running: list[tuple[int, int, str]] = []
        for work in answer.work:
            if work.end is None or work.outcome == "unfinished" or work.kind == "playback":
                continue
            # The answer's LLM and TTS hold nothing up before their input or after their output.
            start, end = work.start, work.end
            if work is answer.llm:
                end = min(end, answer.times.get("first_token", end))
            elif work is answer.tts and answer.synthesis_start:
                start, end = answer.synthesis_start.time, answer.times["first_audio"]
            if end <= wait_end:  # the answer cannot have waited for work that outlived the wait
                self._earlier.append((end, start, work.kind))
        self._earlier.sort()

    def before(self, time: int) -> tuple[str, int]:
        """What ran just before `time`, and since when. Of several, the first to end is taken."""
        earlier, running = self._earlier, self._running
        while earlier and earlier[-1][0] >= time:
            running.append(earlier.pop())
        while running and running[-1][1] >= time:
            running.pop()
        _, start, kind = running[-1] if running else (0, 0, "untraced")
        return kind, max(start, earlier[-1][0] if earlier else 0)
