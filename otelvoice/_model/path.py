"""The critical path: walk back from the first sound, asking what each step had waited for."""

from operator import attrgetter

from otelvoice._model.answer import Answer
from otelvoice._model.turn import NS_PER_MS, Work, whole_microseconds

# Callbacks often start the next stage just before they end the last.
HANDOVER = 2 * NS_PER_MS
# What starts this soon after other work ended had waited for it, not for a stream that ran on.
_REACTION = 10 * NS_PER_MS
_END_ORDER = attrgetter("end", "start")


def critical_path(answer: Answer, speech_end: int, wait_end: int) -> dict[str, float]:
    """Milliseconds by kind of work, in order of occurrence, adding up to the wait."""
    walk = _Walk(answer, speech_end, wait_end)
    first_audio = answer.times.get("first_audio")
    step: Work | None = None
    if first_audio is not None and first_audio <= wait_end:
        # Audio made ahead of time may not play until the turn is over and its words are known.
        released = first_audio
        for gate in ("endpoint", "transcript"):
            if released < (time := answer.times.get(gate, 0)) <= wait_end:
                released = time
        walk.spend("playback", released)
        if released == first_audio and answer.synthesis_start:
            walk.spend("tts", answer.synthesis_start.time)
            step = answer.tts
    while walk.cursor > speech_end and (step := walk.blocker(step)):
        walk.through(step)
    walk.idle(speech_end)
    return {kind: spent / 1000 for kind, spent in reversed(walk.spent.items())}


class _Walk:
    def __init__(self, answer: Answer, speech_end: int, wait_end: int) -> None:
        self.cursor = wait_end
        self.spent: dict[str, int] = {}  # in microseconds
        self._left = whole_microseconds(wait_end - speech_end)
        self._answer = answer
        self._speech_end = speech_end
        self._endpoint = answer.times.get("endpoint") or speech_end
        self._text = answer.times.get("first_text")
        self._by_index: dict[int, Work] = {}
        # These two lose their last items as the cursor passes them.
        self._llms = list(answer.of_kind("llm"))
        self._ended = [w for w in answer.work if w.end is not None and w.kind != "playback"]
        self._ended.sort(key=_END_ORDER)

    def spend(self, kind: str, since: int) -> None:
        if since < self._speech_end:
            since = self._speech_end
        if since < self.cursor:
            # Rounding each step against speech end keeps the sum equal to the rounded wait.
            left = whole_microseconds(since - self._speech_end)
            self.spent[kind] = self.spent.get(kind, 0) + self._left - left
            self.cursor, self._left = since, left

    def idle(self, since: int) -> None:
        if since < self.cursor:
            self.spend("untraced", max(since, self._endpoint))
            self.spend("endpoint", since)

    def through(self, work: Work) -> None:
        self.idle(self._delivered(work))
        if work is self._answer.llm and "first_token" in self._answer.times:
            self.spend("text_buffer", self._answer.times["first_token"])
        flushed = work.kind == "asr_final" and work.start < self._endpoint < self.cursor
        self.spend(work.kind, self._endpoint if flushed else work.start)

    def blocker(self, of: Work | None) -> Work | None:
        """The work whose output came last before the cursor, if the endpoint did not come later."""
        ended = self._last_ended()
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
        """A stream that merely runs on yields to work that ended just now."""
        delivered = self._delivered(work)
        runs_on = work.end is None or work.end > self.cursor + HANDOVER
        is_guess = delivered == self.cursor and delivered != self._text
        return delivered - _REACTION if runs_on and is_guess else delivered
