"""The critical path: walk back from the first sound, asking what each step had waited for."""

from bisect import bisect_left, bisect_right
from collections import Counter

from otelvoice._model.answer import Answer
from otelvoice._model.turn import NS_PER_MS, Work, to_ms

# Callbacks often start the next stage just before they end the last.
HANDOVER = 2 * NS_PER_MS
# What starts this soon after other work ended had waited for it, not for a stream that ran on.
_REACTION = 10 * NS_PER_MS


def critical_path(answer: Answer, speech_end: int, wait_end: int) -> dict[str, float]:
    """Milliseconds by kind of work, in order of occurrence, adding up to the wait."""
    walk = _Walk(answer, speech_end, wait_end)
    first_audio, synthesis = answer.time("first_audio"), answer.synthesis_start()
    step: Work | None = None
    if first_audio is not None and first_audio <= wait_end:
        # Audio made ahead of time may not play until the turn is over and its words are known.
        gates = [answer.time("endpoint"), answer.time("transcript")]
        released = max(t for t in [first_audio, *gates] if t is not None and t <= wait_end)
        walk.spend("playback", released)
        if released == first_audio and synthesis:
            walk.spend("tts", synthesis.time)
            step = answer.tts
    while walk.cursor > speech_end and (step := walk.blocker(step)):
        walk.through(step)
    walk.idle(speech_end)
    return {kind: to_ms(spent) for kind, spent in reversed(walk.spent.items())}


class _Walk:
    def __init__(self, answer: Answer, speech_end: int, wait_end: int) -> None:
        self.cursor = wait_end
        self.spent: Counter[str] = Counter()
        self._answer = answer
        self._speech_end = speech_end
        self._endpoint = answer.time("endpoint") or speech_end
        self._by_index = {work.index: work for work in answer.work}
        self._llms = answer.of_kind("llm")
        ended = [w for w in answer.work if w.end is not None and w.kind != "playback"]
        self._ended = sorted(ended, key=lambda work: (work.end, work.start))

    def spend(self, kind: str, since: int) -> None:
        since = max(since, self._speech_end)
        if since < self.cursor:
            # Rounding each step against speech end keeps the sum equal to the rounded wait.
            self.spent[kind] += self._rounded(self.cursor) - self._rounded(since)
            self.cursor = since

    def idle(self, since: int) -> None:
        self.spend("untraced", max(since, self._endpoint))
        self.spend("endpoint", since)

    def through(self, work: Work) -> None:
        self.idle(self._delivered(work))
        first_token = self._answer.time("first_token")
        if work is self._answer.llm and first_token is not None:
            self.spend("text_buffer", first_token)
        flushed = work.kind == "asr_final" and work.start < self._endpoint < self.cursor
        self.spend(work.kind, self._endpoint if flushed else work.start)

    def blocker(self, of: Work | None) -> Work | None:
        """The work whose output came last before the cursor, if the endpoint did not come later."""
        if of and of.after:
            linked = [self._by_index[index] for index in of.after if index in self._by_index]
            last_ended = self._last_ended()
            transcript = [last_ended] if last_ended and last_ended.kind == "asr_final" else []
            candidates = linked + transcript
        else:
            started = bisect_left(self._llms, self.cursor, key=lambda work: work.start)
            streaming = [w for w in self._llms[:started][-1:] if self._is_streaming(w)]
            candidates = [*filter(None, [self._last_ended()]), *streaming]
        found = max(
            (work for work in candidates if work.start < self.cursor), key=self._rank, default=None
        )
        if found is None or self._rank(found) < self._endpoint <= self.cursor + HANDOVER:
            return None
        return found

    def _last_ended(self) -> Work | None:
        limit = self.cursor + HANDOVER
        del self._ended[bisect_right(self._ended, limit, key=lambda work: work.end or 0) :]
        while self._ended and self._ended[-1].start >= self.cursor:
            self._ended.pop()
        return self._ended[-1] if self._ended else None

    def _is_streaming(self, work: Work) -> bool:
        return work.first_output is not None and work.first_output <= self.cursor + HANDOVER

    def _delivered(self, work: Work) -> int:
        text = self._answer.time("first_text")
        if work is self._answer.llm and text is not None and work.start <= text <= self.cursor:
            return min(text, work.end or text)
        return self.cursor if work.end is None else min(work.end, self.cursor)

    def _rank(self, work: Work) -> int:
        """A stream that merely runs on yields to work that ended just now."""
        delivered = self._delivered(work)
        runs_on = work.end is None or work.end > self.cursor + HANDOVER
        is_guess = delivered == self.cursor and delivered != self._answer.time("first_text")
        return delivered - _REACTION if runs_on and is_guess else delivered

    def _rounded(self, time: int) -> int:
        return round(to_ms(time - self._speech_end) * NS_PER_MS)
