"""Causes that make a service look slow, though a faster one would not cure them."""

from collections.abc import Iterator

import numpy as np

from otelvoice.analysis._results.advice.evidence import Evidence
from otelvoice.analysis._results.advice.finding import Finding, about, rounded
from otelvoice.analysis._results.patterns import first_turn_extra, growth, turn_numbers
from otelvoice.analysis._turns.statistics import median
from otelvoice.analysis._turns.table import Floats

_SMALL_CHUNK_S = 0.2  # Pipecat's resampler to 8 kHz gives nothing until it has 0.16 s
_LONG_STALL_MS, _STALL_THAT_COUNTS_ALONE_MS = 100, 300
_ENOUGH_TO_COMPARE = 3
_SERVICES = {"llm": "LLM", "tts": "TTS", "asr_final": "STT"}
# Where the app's own code runs, the likeliest first.
_APP_CODE = {
    "untraced": "between two stages",
    "retrieve": "in the code that runs before the LLM",
    "tool": "in a tool",
}
_AT_BEST_MS = {"llm": 300, "tts": 150}  # what a request that was under way would still have taken
_UNLIKELY = {"endpoint": 3}  # timers run on through a stall


def hidden_causes(evidence: Evidence) -> Iterator[Finding]:
    for find in (_retries, _chunk_fill, _blocked_loop, _cold_start, _growing_prompt):
        yield from find(evidence)


def _retries(evidence: Evidence) -> Iterator[Finding]:
    lost = evidence.field("retry_ms")
    for kind, ms in _by_likeliest_kind(evidence, lost, ("llm", "tts")):
        yield Finding(
            kind,
            "retries",
            evidence.explain(kind, ms),
            f"A request to the {_SERVICES[kind]} failed, and was tried again, in "
            f"{np.count_nonzero(ms)} of {len(ms)} turns",
            "If the cause of those failures were cured, such as a rate limit or a long timeout,",
            "falling back to a second provider at once also works, but it costs more",
        )


def _chunk_fill(evidence: Evidence) -> Iterator[Finding]:
    filling = evidence.field("chunk_fill_ms")
    size_s = evidence.usual("chunk_size", filling > 0)
    if "tts" in evidence.took and isinstance(size_s, float | int) and size_s > 1.5 * _SMALL_CHUNK_S:
        yield Finding(
            "tts",
            "chunk_size",
            evidence.explain("tts", filling * (1 - _SMALL_CHUNK_S / size_s)),
            f"`chunk_size` is {size_s:g} s of audio, and Pipecat plays nothing until it has that "
            "much. It is a property of the TTS service, in bytes, which a subclass can override",
            f"At {_SMALL_CHUNK_S:g} s",
            "speech may stutter if the TTS is barely faster than real time",
        )


def _blocked_loop(evidence: Evidence) -> Iterator[Finding]:
    stalls, waits = evidence.field("loop_lag_ms"), evidence.field("wait_ms")
    is_stalled = stalls >= _LONG_STALL_MS
    if is_stalled.sum() < 2 and stalls.max() < _STALL_THAT_COUNTS_ALONE_MS:
        return
    lost = np.where(is_stalled, stalls, 0)
    if (~is_stalled).sum() >= _ENOUGH_TO_COMPARE:  # a stall costs less while a service is at work
        lost = np.clip(waits - median(waits[~is_stalled]), 0, lost)
    found = dict(_by_likeliest_kind(evidence, lost, tuple(evidence.took)))
    gains = {
        kind: evidence.explain(kind, np.minimum(ms, evidence.took[kind] - _AT_BEST_MS.get(kind, 0)))
        for kind, ms in found.items()
    }
    if stage := max(gains, key=lambda kind: gains[kind].sum(), default=None):
        where = f", probably {_APP_CODE[stage]}" if stage in _APP_CODE else ""
        yield Finding(
            stage,
            "event_loop",
            np.sum(list(gains.values()), axis=0),
            f"The event loop was blocked for {about(median(stalls[is_stalled]))} while the caller "
            f"waited{where}",
            "With that blocking call in a thread that the answer does not wait for,",
            "if the answer needs its result, only the other calls in the process will gain",
        )


def _by_likeliest_kind(
    evidence: Evidence, lost: Floats, kinds: tuple[str, ...]
) -> Iterator[tuple[str, Floats]]:
    """Gives each turn's loss to the work that could have held it, and best fits its length."""
    kinds = tuple(kind for kind in kinds if kind in evidence.took)
    if not (kinds and lost.any()):
        return
    misfits = []
    for kind in kinds:
        took, others = evidence.unexplained[kind], evidence.unexplained[kind][lost == 0]
        usual = median(others) if len(others) else 0
        misfit = np.abs(took - usual - lost) + lost * _UNLIKELY.get(kind, kind not in _APP_CODE)
        misfits.append(np.where(took < 0.8 * lost, 1e9 - took, misfit))
    best = np.argmin(misfits, axis=0)
    for place, kind in enumerate(kinds):
        if (ms := np.where(best == place, lost, 0)).any():
            yield kind, ms


def _cold_start(evidence: Evidence) -> Iterator[Finding]:
    is_first, gains = turn_numbers(evidence.table) == 0, {}
    for kind in (*_SERVICES, "retrieve"):
        took = evidence.unexplained.get(kind)
        if took is not None and (extra := first_turn_extra(evidence.table, took, at_least=50)):
            gains[kind] = evidence.explain(kind, np.where(is_first, extra.ms, 0))
    if stage := max(gains, key=lambda kind: gains[kind].sum(), default=None):
        slow = " and the ".join(_SERVICES.get(kind, "search") for kind in gains)
        yield Finding(
            stage,
            "warm_up",
            np.sum(list(gains.values()), axis=0),
            f"The first turn of a call waits longer for the {slow} than later turns do, as it does "
            "when a connection or a cache is cold",
            "With a small request to warm it up as the call connects,",
            "that is one more request to pay for on each call",
        )


def _growing_prompt(evidence: Evidence) -> Iterator[Finding]:
    took = evidence.unexplained.get("llm")
    if took is not None and (slope := growth(evidence.table, took, at_least=50)):
        step = rounded(slope.ms) if slope.ms >= 20 else f"{slope.ms:.0f} ms"
        yield Finding(
            "llm",
            "prompt_length",
            evidence.explain("llm", slope.ms * turn_numbers(evidence.table)),
            f"The LLM takes {step} longer with each turn of a call, as it does when the "
            "prompt grows",
            "With the history trimmed or summarised to the size that it has at the start,",
            "the agent may forget what was said early in the call",
        )
