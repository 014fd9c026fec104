"""One turn, played again with some of its work made shorter or longer."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from msgspec.structs import replace

from otelvoice._model.answer import find_answer
from otelvoice._model.build import build_record
from otelvoice._model.path import HANDOVER, playback_release
from otelvoice._model.record import (
    SINCE_ENDPOINT,
    SINCE_SPEECH_END,
    STAGE_OF_INSTANT,
    STAGE_OF_KIND,
    STAGES,
    Record,
)
from otelvoice._model.settings import SETTING_PREFIX
from otelvoice._model.turn import NS_PER_MS, Instant, TurnFacts, Work, to_ms
from otelvoice.analysis._results.rebuilt_turn import moved_alike, rebuilt

MOST_WORK = 500  # a turn with more is taken as a chain: the replay is quadratic
KIND_OF_STAGE = {
    "llm_first_token": "llm",
    "first_audio_after_token": "tts",
    "unattributed": "untraced",
}
_SHORTEST_VAD_SILENCE = 200 * NS_PER_MS  # the least that the frameworks advise
_ORDER = {"asr_final": 1, "retrieve": 2, "llm": 3, "tool": 3, "tts": 4, "rest_of_reply": 5}
_USUAL_SENTENCE_MS = 100  # for an LLM that ran so far ahead that nothing waited for its sentence
_AT_ONCE = 40 * NS_PER_MS


@dataclass(frozen=True)
class Changes:
    scale: Mapping[str, float] = field(default_factory=dict)
    cut_ms: Mapping[str, float] = field(default_factory=dict)
    vad_cut_ms: float | None = None  # how much of the endpoint's cut is the VAD's, if that is known

    def of(self, kind: str, ms: float) -> float:
        return max(ms * self.scale.get(kind, 1) - self.cut_ms.get(kind, 0), 0)

    def only(self, kind: str) -> "Changes":
        return Changes({kind: self.scale.get(kind, 1)}, {kind: self.cut_ms.get(kind, 0)})


def path_of(record: Record) -> dict[str, float]:
    """In a record with no path, each stage stands for its usual work."""
    stages = record.stages.items()
    return record.path or {KIND_OF_STAGE.get(s, s): ms for s, ms in stages if ms is not None}


def can_replay(record: Record, facts: TurnFacts | None) -> bool:
    if facts is None:
        return rebuilt(record) is not None
    return record.speech_end_unix_ms is not None and len(facts.work) <= MOST_WORK


def predict(record: Record, facts: TurnFacts | None, changes: Changes) -> Record:
    if record.status != "answered" or record.wait_ms is None:
        return record
    if facts is None and (turn := rebuilt(record)):
        before, after = (build_record(_Replay(turn, record, c).run()) for c in (Changes(), changes))
        if before.status == after.status == "answered":
            moved = moved_alike(record, before, after)
            is_outside = "transport" in (*changes.scale, *changes.cut_ms)  # the turn lacks it
            return _as_chain(moved, changes.only("transport")) if is_outside else moved
    elif facts and can_replay(record, facts):
        predicted = build_record(_Replay(facts, record, changes).run())
        if predicted.status == "answered":
            predicted.framework_wait_ms = None
            return predicted
    return _as_chain(record, changes)


def predict_wait(record: Record, facts: TurnFacts | None, changes: Changes) -> float:
    """The wait of `predict`, for an answered turn, without the cost of a whole record."""
    if not (facts and can_replay(record, facts)):
        return predict(record, facts, changes).wait_ms or 0.0
    marks = _Replay(facts, record, changes).run().marks
    sound = marks[SINCE_SPEECH_END[record.wait_field]]
    return to_ms(sound.time - marks["speech_end"].time)


@dataclass(frozen=True)
class _Output:
    was: int
    now: int
    index: int | None  # of its work; None if all that follows must wait for it
    kind: str = "endpoint"


class _Replay:
    """Each step starts once all that it had waited for is done, and after the same idle time."""

    def __init__(self, facts: TurnFacts, record: Record, changes: Changes) -> None:
        self._facts, self._changes = facts, changes
        self._answer = find_answer(facts)
        self._speech_end = self._answer.times.get("speech_end") or 0
        self._endpoint = self._answer.times.get("endpoint") or self._speech_end
        ran_ahead = self._answer.times.get("first_token", self._endpoint) < self._endpoint
        buffering = (record.path or {}).get("text_buffer", _USUAL_SENTENCE_MS * ran_ahead)
        self._buffering = round(buffering * NS_PER_MS)
        self._preempts = record.attributes.get(SETTING_PREFIX + "preemptive_generation") is True
        self._outputs: list[_Output] = []
        self._marks: dict[str, int] = {"speech_end": self._speech_end}
        self._idle_to_cut = round(changes.cut_ms.get("untraced", 0) * NS_PER_MS)

    def run(self) -> TurnFacts:
        answer = self._answer
        steps = sorted((w for w in answer.work if w.kind != "playback"), key=self._begins)
        work = []
        if stt := self._stt_before_the_endpoint():
            steps = [step for step in steps if step is not stt]
            work.append(self._redo_stt_and_endpoint(stt))
        elif "endpoint" in answer.times:
            silence = self._changed("endpoint", self._endpoint - self._speech_end)
            self._decide(self._speech_end + silence)
        work += [self._redo(step) for step in steps]
        for name, time in sorted(answer.times.items(), key=lambda item: item[1]):
            if name not in self._marks:
                self._marks[name] = self._redo_instant(name, time)
        marks = {n: Instant(self._marks[n], n in answer.estimates) for n in answer.times}
        return replace(self._facts, endpoints=[], work=work, marks=marks)

    def _decide(self, time: int) -> None:
        self._marks["endpoint"] = time
        self._outputs.append(_Output(self._endpoint, time, None))

    def _stt_before_the_endpoint(self) -> Work | None:
        """The transcription that the decision needs, in a framework that holds it for one."""
        if not {"endpoint_ready", "endpoint"} <= self._answer.times.keys():
            return None
        in_time = (
            w
            for w in self._answer.of_kind("asr_final")
            if w.end and w.end <= self._endpoint + HANDOVER
        )
        return max(in_time, key=lambda work: work.end or 0, default=None)

    def _redo_stt_and_endpoint(self, stt: Work) -> Work:
        """The decision comes once its timers have run out and the transcript is there."""
        speech_end, ready, end = (
            self._speech_end,
            self._answer.times["endpoint_ready"],
            stt.end or 0,
        )
        timers, rest = ready - speech_end, max(self._endpoint - max(ready, end), 0)
        changed = self._changed("endpoint", timers + rest)
        new_rest = min(rest, changed)
        new_ready = speech_end + changed - new_rest
        # An STT that starts at the VAD's stop moves with it. A cut is taken from the VAD's
        # silence first, and then from the timers that follow it.
        vad = stt.start - speech_end
        new_vad = max(vad + min(new_ready - ready, 0), min(vad, _SHORTEST_VAD_SILENCE))
        if self._changes.vad_cut_ms is not None:
            new_vad = max(vad - round(self._changes.vad_cut_ms * NS_PER_MS), 0)
        start = min(speech_end + new_vad, new_ready) if vad > 0 else stt.start
        transcript = start + self._changed("asr_final", end - stt.start)
        self._marks |= {"endpoint_ready": new_ready, "transcript": transcript}
        self._outputs.append(_Output(end, transcript, None, "asr_final"))
        self._decide(max(new_ready, transcript) + new_rest)
        return replace(stt, start=start, end=transcript)

    def _changed(self, kind: str, duration: int) -> int:
        return round(self._changes.of(kind, duration / NS_PER_MS) * NS_PER_MS)

    def _begins(self, work: Work) -> int:
        if work is self._answer.tts and (synthesis := self._answer.synthesis_start):
            return synthesis.time
        flushed = work.kind == "asr_final" and work.start < self._endpoint < (work.end or 0)
        return self._endpoint if flushed else work.start

    def _ready(self, time: int, work: Work | None = None) -> int:
        def is_needed(output: _Output) -> bool:
            if work and work.after:
                return output.index in (None, *work.after)
            if output.kind == "endpoint" and work and self._is_preemptive(work):
                return False
            # What is later in the pipeline may have run ahead, and merely happened to be done.
            ran_ahead = _ORDER.get(output.kind, 0) > _ORDER.get(work.kind if work else "", 9)
            return not ran_ahead or output.was >= time - HANDOVER

        needed = [out for out in self._outputs if out.was <= time + HANDOVER and is_needed(out)]
        if not needed:
            return time
        idle = time - max(output.was for output in needed)
        if idle > 0 and time > self._endpoint:
            idle = round(idle * self._changes.scale.get("untraced", 1))
            cut = min(idle, self._idle_to_cut)
            idle, self._idle_to_cut = idle - cut, self._idle_to_cut - cut
        return max(output.now for output in needed) + idle

    def _is_preemptive(self, work: Work) -> bool:
        """The transcript set it off, though the decision may have come in the same moment."""
        since = work.start - self._answer.times.get("transcript", 0)
        return self._preempts and work.kind == "llm" and 0 <= since < _AT_ONCE

    def _redo(self, work: Work) -> Work:
        answer, was = self._answer, self._begins(work)
        start, end = self._ready(was, work), max(work.end or was, was)
        name = "first_token" if work is answer.llm else "first_audio" if work is answer.tts else ""
        first = answer.times.get(name) or end
        # For the answer's LLM and TTS, the change is to the time to first output.
        stretch = self._changed(work.kind, first - was)
        moments = {first: start + stretch}
        if name in answer.times:
            self._marks[name] = start + stretch
        if work is answer.llm and name in answer.times:
            text = min(answer.times.get("first_text") or first + self._buffering, max(end, first))
            if text > first:
                moments[text] = moments[first] + self._changed("text_buffer", text - first)
        latest = max(moments)
        moments.setdefault(max(end, latest), moments[latest] + max(end - latest, 0))
        early = work.first_output if not name and work.first_output and end > was else None
        if early:
            moments[early] = start + stretch * (early - was) // (end - was)
        index = None if work.kind == "asr_final" else work.index
        for then, now in moments.items():
            is_rest = name == "first_token" and latest > first and then > latest
            self._outputs.append(
                _Output(then, now, index, "rest_of_reply" if is_rest else work.kind)
            )
        first_output = work.first_output and moments.get(work.first_output, start + stretch)
        new_end = work.end and moments[max(moments)]
        return replace(work, start=start, end=new_end, first_output=first_output, input_ready=None)

    def _redo_instant(self, name: str, time: int) -> int:
        answer = self._answer
        audio, playing = answer.times.get("first_audio"), answer.times.get("playback_start")
        if name == "playback_start" and "leading_silence_start" in self._marks:
            silence = self._changed("leading_silence", time - answer.times["leading_silence_start"])
            return self._marks["leading_silence_start"] + silence
        if (
            name in ("playback_start", "leading_silence_start")
            and audio is not None
            and audio <= time
        ):
            gates = [
                n for n in ("first_audio", *answer.gates()) if answer.times.get(n, time + 1) <= time
            ]
            released = playback_release(answer, audio, time)
            return max(self._marks.get(gate, 0) for gate in gates) + self._changed(
                "playback", time - released
            )
        if playing is not None and time >= playing and "playback_start" in self._marks:
            return time + self._marks["playback_start"] - playing
        if name == "filler_start":
            return time + self._marks.get("endpoint", self._endpoint) - self._endpoint
        exact = next((output.now for output in self._outputs if output.was == time), None)
        return self._ready(time) if exact is None else exact


def _as_chain(record: Record, changes: Changes) -> Record:
    """Without spans, every part of the wait is taken to hold up the next."""
    path = path_of(record)
    new_path = {kind: round(changes.of(kind, ms), 3) for kind, ms in path.items()}
    stages = dict(record.stages)
    for kind, ms in path.items():
        change, home = new_path[kind] - ms, STAGE_OF_KIND.get(kind, kind)
        # Work that ran ahead is counted in the stages before its own.
        last = STAGES.index(home) if home in STAGES else len(STAGES) - 1
        for stage in (*STAGES[last::-1], *STAGES[last + 1 :]):
            if (time := stages[stage]) is not None:
                stages[stage] = round(max(time + change, 0), 3)
                change = min(time + change, 0)
    at, shift = {}, 0.0
    for instant, stage in STAGE_OF_INSTANT.items():
        shift += (stages[stage] or 0) - (record.stages[stage] or 0)
        if instant in record.at:
            at[instant] = round(record.at[instant] + shift, 3)
    wait = round((record.wait_ms or 0) + sum(new_path.values()) - sum(path.values()), 3)
    at[SINCE_SPEECH_END[record.wait_field]] = wait
    predicted = replace(record, at=at, stages=stages, path=record.path and new_path)
    for name, instant in SINCE_SPEECH_END.items():
        setattr(predicted, name, at.get(instant) if getattr(record, name) is not None else None)
    for name, instant in SINCE_ENDPOINT.items():
        known = instant in at and "endpoint" in at
        setattr(predicted, name, round(at[instant] - at["endpoint"], 3) if known else None)
    for name, kind in (("llm_ttft_ms", "llm"), ("tts_ttfa_ms", "tts"), ("tool_ms", "tool")):
        if (time := getattr(record, name)) is not None:
            setattr(predicted, name, round(changes.of(kind, time), 3))
    predicted.llm_done_ms = predicted.tts_done_ms = predicted.framework_wait_ms = None
    predicted.perceived_ms = record.perceived_ms and min(record.perceived_ms, wait)
    if record.perceived_ms == record.heard_ms:
        predicted.perceived_ms = predicted.heard_ms
    return predicted
