"""The experiments of `otelvoice demo --levers`: what is switched on, and against what."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from otelvoice._agent.interfaces import Audio, Synthesiser
from otelvoice._agent.levers import AgentResources, Levers
from otelvoice._demo.caller import CallerOptions

BUFFERS_MS = (60, 200, 1_000)


@dataclass(frozen=True)
class Trial:
    name: str
    against: str | None
    levers: Levers
    resources: Callable[[AgentResources], AgentResources] = lambda resources: resources
    options: CallerOptions = field(default_factory=lambda: CallerOptions("begun"))
    metric: str = "heard_ms"


class _BrokenVoice:
    def __init__(self, voice: Synthesiser) -> None:
        self.name, self.rate = voice.name, voice.rate

    def synthesise(self, text: str) -> Audio:
        raise ConnectionError("this voice is down")


def latency_trials() -> list[list[Trial]]:
    """Blocks may run in any order. Within a block, each trial uses what earlier ones cached."""
    steps = {
        "gap of 400 ms, not 500": ("gap_ms", 500),
        "one ASR pass": ("one_pass_asr", False),
        "short prompt": ("short_prompt", False),
        "its fixed part cached": ("cached_prefix", False),
        "short first chunk": ("short_first_chunk", False),
        "reply begun for the LLM": ("begun_reply", False),
        "start on partial text": ("speculate", False),
    }
    cumulative = [Trial("none", None, Levers(**dict(steps.values())))]  # type: ignore[arg-type]
    for name, (lever, _) in steps.items():
        switched_on = replace(cumulative[-1].levers, **{lever: getattr(Levers(), lever)})
        cumulative.append(Trial(name, cumulative[-1].name, switched_on))
    # Starting on partial text would hide the other levers in the silence gap, so it is left off.
    base, plain = cumulative[-2].name, cumulative[-2].levers
    both = replace(plain, text_cache=True, audio_cache=True)
    caches = [
        Trial("caches, empty", base, both, options=CallerOptions("synthesised")),
        Trial("text cache", base, replace(plain, text_cache=True)),
        Trial("both caches", base, both),
        Trial(
            "both, new policy", base, both, lambda resources: replace(resources, policy_version="2")
        ),
        Trial(
            "both, new voice", base, both, lambda resources: replace(resources, voice_version="2")
        ),
    ]
    late = replace(cumulative[0].levers, filler_after_ms=300)

    def with_a_broken_voice(resources: AgentResources) -> AgentResources:
        return replace(resources, voices=(_BrokenVoice(resources.voices[0]), *resources.voices[1:]))

    others = [
        Trial("filler, to the first sound", "none", late, metric="perceived_ms"),
        Trial("fallback to a second voice", base, plain, with_a_broken_voice),
    ]
    return [*([trial] for trial in cumulative), caches, *([trial] for trial in others)]


def canned_reply_trials() -> list[list[Trial]]:
    plain = Levers(speculate=False)
    without = Trial('"thank you", by the LLM', None, replace(plain, canned_replies=False))
    return [[without], [Trial('"thank you", by a rule', without.name, plain)]]


def barge_in_trials(interruption: Audio) -> list[list[Trial]]:
    return [
        [
            Trial(
                f"buffer of {size:,} ms, {'emptied' if empty else 'played out'}",
                None,
                Levers(buffer_ms=size, empty_on_barge_in=empty),
                options=CallerOptions(interruption=interruption),
                metric="barge_in_ms",
            )
        ]
        for empty in (True, False)
        for size in BUFFERS_MS
    ]
