"""The agent's side of a call, from `agent_turn` and the spans under it."""

from bisect import bisect_left, bisect_right
from typing import Any

from msgspec import Struct

from otelvoice._assembly.calls import Call, Fact
from otelvoice._assembly.conversation.events import SAME_MOMENT, START, Conversation, Speech
from otelvoice._frameworks.livekit.attributes import LLM_REQUESTS, TTS_REQUESTS
from otelvoice._model import names
from otelvoice._model.turn import NS_PER_MS, SPEECH_TO_SPEECH, Instant, Work

_GENERATIONS = ("llm_node", "realtime_inference")
_LONGEST_FRAME = 100 * NS_PER_MS
_DEEPEST_REQUEST = 32  # spans from a file may form a loop

_NO_TTS_METRICS = (
    "The spans do not say when the TTS gave its first audio, as with a custom tts_node. "
    "The wait is not affected."
)


class _Handle(Struct, gc=False):
    """One `SpeechHandle`. Before 1.8, it has an `agent_turn` span for each generation."""

    id: str
    spans: list[Fact] = []
    steps: list[Fact] = []

    def last(self, key: str) -> Any:
        for span in reversed(self.spans):
            if key in span.values:
                return span.values[key]
        return None

    def generations(self) -> list[list[Fact]]:
        """Its steps, split before each request to the model."""
        found: list[list[Fact]] = []
        for step in self.steps:
            is_new_span = bool(found) and step.parent != found[-1][-1].parent
            if (
                not found
                or step.name in _GENERATIONS
                or (is_new_span and step.name != "agent_speaking")
            ):
                found.append([])
            found[-1].append(step)
        return found or [[]]


def add_agent(conversation: Conversation, call: Call) -> None:
    reader = _Reader(call, conversation)
    for handle in _handles(call):
        conversation.speeches += reader.speeches(handle)
    handovers = [span.start for span in call.named("pause_agent_activity")]
    for tool in call.named("function_tool"):
        work = tool.as_work("tool")
        # A tool that awaits an AgentTask lasts for all of the task's turns.
        index = bisect_right(handovers, tool.start)
        work.end = min([tool.end, *handovers[index : index + 1]])
        conversation.work.append(work)


def _handles(call: Call) -> list[_Handle]:
    handles: dict[str, _Handle] = {}
    by_span = {}
    for span in call.named("agent_turn"):
        by_span[span.id] = handles.setdefault(span.values.get("speech", span.id), _Handle(span.id))
        by_span[span.id].spans.append(span)
    steps = call.named(*_GENERATIONS, "tts_node", "function_tool", "agent_speaking")
    for step in sorted(steps, key=lambda step: (step.start, step.name not in _GENERATIONS)):
        parent = step.parent or step.id  # its `agent_turn` may be yet to come, or lost
        (by_span.get(parent) or handles.setdefault(parent, _Handle(parent))).steps.append(step)
    return list(handles.values())


class _Reader:
    def __init__(self, call: Call, conversation: Conversation) -> None:
        self._call = call
        self._hooks = call.named("on_user_turn_completed")
        self._app_code = call.named("function_tool", "on_user_turn_completed")
        self._played = call.named(names.AGENT_SOUND_SPAN)
        self._endpoints = sorted(u.endpoint.time for u in conversation.utterances if u.endpoint)
        self._has_only_a_speech_model = not call.named("llm_node", "tts_node", "realtime_inference")

    def speeches(self, handle: _Handle) -> list[Speech]:
        generations = handle.generations()
        speeches = [self._speech(handle, steps) for steps in generations]
        restarted = max([0, *[span.values.get("restarted", 0) for span in handle.spans]])
        for speech, earlier in zip(speeches, [None, *speeches], strict=False):
            speech.follows_tool = earlier is not None and earlier.calls_tool
            speech.is_open = not handle.spans and self._call.root is None
            speech.discarded |= (
                speech.begun < restarted and not speech.calls_tool and not speech.heard_at
            )
            for span in handle.spans:
                speech.labels = span.values.get("labels", {}) | speech.labels
        speeches[-1].interrupted = bool(handle.last("interrupted"))
        if heard := [speech for speech in speeches if speech.heard_at]:
            latencies = [span.values.get("latency") for span in handle.spans]
            heard[0].framework_wait = next(filter(None, latencies), None)
            heard[-1].text = handle.last("text")
            self._correct_stop(heard[-1], handle.last("played"))
        return speeches

    def _speech(self, handle: _Handle, steps: list[Fact]) -> Speech:
        request = steps[0] if steps and steps[0].name in _GENERATIONS else None
        own_span = None
        for span in reversed(handle.spans):
            own_span = span if not steps or span.id == steps[0].parent else own_span
        begun = (request or own_span or steps[0]).start
        speech, sounds, syntheses = Speech(handle.id, begun, "script"), [], []
        for step in steps:
            if step.name == "agent_speaking":
                sounds.append(step)
            elif step.name == "tts_node":
                syntheses.append(step)
            elif step.name == "function_tool":
                speech.calls_tool = True
        if sounds:
            self._add_sound(speech, sounds)
        if request and request.name == "llm_node":
            self._add_llm(speech, request)
            speech.discarded = not (sounds or speech.calls_tool) and self._was_dropped(
                begun, syntheses
            )
        elif model := request or (own_span if self._has_only_a_speech_model else None):
            self._add_speech_model(speech, model)
        for node in syntheses:
            self._add_tts(speech, node, sounds)
        index = bisect_right(self._app_code, begun, key=START)
        for each in self._app_code[max(index - 5, 0) : index]:
            if each.end > begun and all(each.parent != span.id for span in handle.spans):
                speech.from_tool = True
        return speech

    def _was_dropped(self, begun: int, syntheses: list[Fact]) -> bool:
        """Whether this is a preemptive reply that the end-of-turn hook turned down."""
        if not self._hooks:  # a reply that is let through goes on to the TTS
            return not syntheses and any(begun < time for time in self._endpoints[-1:])
        index = bisect_left(self._hooks, begun, key=START)
        hooks = self._hooks[index : index + 1]
        is_preemptive = bool(hooks) and hooks[0].start - begun < 5_000 * NS_PER_MS
        return is_preemptive and "declined" in hooks[0].values

    def _requests(self, parent: Fact, span_names: tuple[str, ...], depth: int = 0) -> list[Fact]:
        """All that lie under a node, except a fallback adapter's checks on a failed provider."""
        found = []
        for child in self._call.under(parent.id) if depth < _DEEPEST_REQUEST else ():
            if child.name in span_names and "is_probe" not in child.values:
                found.append(child)
                found += self._requests(child, span_names, depth + 1)
        return found

    def _add_llm(self, speech: Speech, node: Fact) -> None:
        requests = self._requests(node, LLM_REQUESTS)
        served = _first_served(requests, node.start, node.end)
        work = node.as_work("llm")
        if "ttft" in node.values:
            work.first_output = node.start + node.values["ttft"]
        else:  # a node that is cut short records nothing, but the request under it may have
            work.first_output = served.values["request"][1] if served else None
            work.outcome = "error" if node.failed else "cancelled"
        speech.source = "llm"
        speech.work += [work, *self._failed_attempts("llm", requests, work.first_output)]
        speech.labels |= node.model_label("llm") | (served.model_label("llm") if served else {})

    def _add_tts(self, speech: Speech, node: Fact, sounds: list[Fact]) -> None:
        """The node's own `ttfb` counts from a moment that it does not record."""
        requests = self._requests(node, TTS_REQUESTS)
        # A stream of several segments keeps the figures of its last, which come after the sound.
        played = next((sound.start for sound in sounds if sound.start > node.start), node.end)
        served = _first_served(requests, node.start, played)
        work = node.as_work("tts")
        failures = self._failed_attempts(
            "tts", requests, served.values["request"][1] if served else None
        )
        if served:
            sent, work.first_output = served.values["request"]
            sent = min([sent, *map(START, failures)])
            if sent > node.start + SAME_MOMENT // 2:  # else the text was waiting for the node
                work.input_ready = sent
        elif sounds and not any(each.kind == "tts" for each in speech.work):
            speech.notes.append(_NO_TTS_METRICS)
        speech.work += [work, *failures]
        speech.labels |= node.model_label("tts") | (served.model_label("tts") if served else {})

    def _failed_attempts(
        self, kind: str, requests: list[Fact], first_output: int | None
    ) -> list[Work]:
        """Those that held up an output which did come, each counted at its innermost span."""
        failed = [r for r in requests if r.failed and first_output and r.end <= first_output]
        if not failed:
            return []
        outer = {request.parent for request in failed}
        attempts = [each.as_work(f"{kind}.failed") for each in failed if each.id not in outer]
        for attempt in attempts:  # the pause before the next one is part of what a failure costs
            ended = attempt.end or 0
            later = (r.start for r in requests if ended <= r.start <= (first_output or 0))
            attempt.end = min(later, default=ended)
        return attempts

    def _add_speech_model(self, speech: Speech, span: Fact) -> None:
        work = span.as_work(SPEECH_TO_SPEECH)
        for each in (span, *self._call.children(span.id, "realtime_metrics")):
            speech.labels |= each.model_label("llm")
            since_start = each.values.get("first_chunk")
            audio = each.values.get("model_audio") or (since_start and span.start + since_start)
            if audio and speech.heard_at and span.start <= audio <= speech.heard_at + SAME_MOMENT:
                speech.first_audio = Instant(audio)
        # Its span lasts until its audio has played, or its tools have run.
        tools = self._call.children(span.parent, "function_tool") + self._call.children(
            span.id, "function_tool"
        )
        ends = [tool.start for tool in tools if span.start <= tool.start] + [
            speech.heard_at or span.end
        ]
        work.end = speech.first_audio.time if speech.first_audio else min(span.end, *ends)
        speech.source = "speech_model"
        speech.work.append(work)

    def _add_sound(self, speech: Speech, sounds: list[Fact]) -> None:
        start, stop, only_sent = sounds[0].start, sounds[-1].end, "in_room" in sounds[0].values
        if audible := self._played and self._audible(start - SAME_MOMENT, stop - SAME_MOMENT):
            sound = audible[0].start + round(audible[0].values["first_ms"] * NS_PER_MS)
            if sound > start + SAME_MOMENT // 2:
                speech.silence_start, start = start, sound
            stop = audible[-1].end
        speech.heard_at = start
        speech.playback_start, speech.playback_stop = (
            Instant(start, only_sent),
            Instant(stop, only_sent),
        )

    def _audible(self, since: int, until: int) -> list[Fact]:
        first, last = (bisect_left(self._played, time, key=START) for time in (since, until))
        return [each for each in self._played[first:last] if "first_ms" in each.values]

    def _correct_stop(self, speech: Speech, played: int | None) -> None:
        """The frame in hand plays on after an interruption. From 1.8, the speaker says how far."""
        stop = speech.playback_stop
        reached = (speech.silence_start or speech.heard_at or 0) + (played or 0)
        if stop and stop.time < reached < stop.time + _LONGEST_FRAME:
            speech.playback_stop = Instant(reached, stop.estimated)


def _first_served(requests: list[Fact], earliest: int, latest: int) -> Fact | None:
    first, until = None, latest + SAME_MOMENT
    for request in reversed(requests):
        if "request" in request.values and earliest <= request.values["request"][1] <= until:
            first, until = request, request.values["request"][1]
    return first
