"""Advice on how long the agent listens to silence before it takes its turn."""

import math
from collections.abc import Iterator

import numpy as np

from otelvoice._model.record import Record
from otelvoice._model.settings import VAD_SILENCES, timers_s
from otelvoice.analysis._results.advice.evidence import Evidence, Mask, commonest, setting
from otelvoice.analysis._results.advice.finding import Finding, rounded
from otelvoice.analysis._results.replay import Changes
from otelvoice.analysis._turns.statistics import median
from otelvoice.analysis._turns.table import Floats

Timers = dict[str, float]

# In seconds: the most that is ordinary for each, and the value to suggest.
_TIMERS = {
    "stop_secs": (0.3, 0.2),
    "user_speech_timeout": (0.45, 0.3),
    "min_silence_duration": (0.6, 0.25),
    "min_delay": (0.6, 0.5),
}
_STT_TIMER = "ttfs_p99_latency"
# The waits that apply when a turn-detection model believes that the caller will go on.
_TIMEOUTS = {"smart_turn_stop_secs": "`stop_secs` in `SmartTurnParams`", "max_delay": "`max_delay`"}
_SHORT_TIMEOUT_S = 1.5
_LONG_ENDPOINT_MS, _USUAL_ENDPOINT_MS = 700, 500
_WHERE_IT_IS_SET = {
    "pipecat": ", which `stop_secs` and the turn strategy set",
    "livekit": ", which `min_delay` and the VAD's `min_silence_duration` set",
}


def turn_taking(evidence: Evidence) -> Iterator[Finding]:
    if "endpoint" in evidence.took:
        for timers, among in evidence.groups(_timers_of):
            yield from (_shorter_timers if timers else _shorter_endpoint)(
                evidence, among, dict(timers)
            )
        yield from _shorter_timeouts(evidence)
    yield from _preemptive_generation(evidence)


def _timers_of(record: Record) -> tuple[tuple[str, float], ...]:
    values = ((name, setting(record, name)) for name in (*_TIMERS, _STT_TIMER))
    return tuple((name, value) for name, value in values if isinstance(value, float | int))


def _shorter_timers(evidence: Evidence, among: Mask, now: Timers) -> Iterator[Finding]:
    targets = {name: to for name, (most, to) in _TIMERS.items() if now.get(name, 0) > most}
    slowest = float(np.percentile(evidence.field("transcript_ms")[among], 99))
    if slowest > 0 and (enough := math.ceil(slowest / 50 + 1) / 20) < now.get(_STT_TIMER, 0):
        targets[_STT_TIMER] = enough
    said = set()
    for name, target in targets.items():
        changed = {name: target}
        # Timers that run side by side must come down together.
        for other, its_target in targets.items():
            apart = _saved_ms(now, changed) + _saved_ms(now, {other: its_target})
            if other != name and _saved_ms(now, changed | {other: its_target}) > apart + 50:
                changed[other] = its_target
        if frozenset(changed) not in said:
            said.add(frozenset(changed))
            yield _timer_finding(evidence, among, now, changed)


def _saved_ms(now: Timers, changed: Timers) -> float:
    return 1000 * (timers_s(now) - timers_s(now | changed))


def _timer_finding(evidence: Evidence, among: Mask, now: Timers, changed: Timers) -> Finding:
    vad_cut = 1000 * sum(now[name] - changed[name] for name in VAD_SILENCES if name in changed)
    changes = Changes(cut_ms={"endpoint": _saved_ms(now, changed)}, vad_cut_ms=vad_cut)
    observed = " and ".join(f"`{name}` is {now[name]:g}" for name in changed)
    risk = _cut_off_risk(evidence, among)
    if _STT_TIMER in changed:
        observed += ", and each turn waits that long for the STT, which never says that it is done"
        risk = (
            risk if len(changed) > 1 else "a transcript that comes later would be answered in part"
        )
    return Finding(
        "endpoint",
        next(iter(changed)),
        evidence.replayed(among.astype(float), lambda _: changes),
        observed,
        "At " + " and ".join(f"{target:g}" for target in changed.values()),
        risk,
    )


def _shorter_endpoint(evidence: Evidence, among: Mask, _: Timers) -> Iterator[Finding]:
    """Only live tracing knows the settings."""
    if (usual := median(evidence.took["endpoint"][among])) > _LONG_ENDPOINT_MS:
        framework = commonest(str(r.attributes.get("framework")) for r in evidence.records)
        yield Finding(
            "endpoint",
            "endpoint_silence",
            _endpoint_gains(evidence, np.where(among, usual - _USUAL_ENDPOINT_MS, 0)),
            f"The agent takes its turn after {rounded(usual)} of silence"
            + _WHERE_IT_IS_SET.get(framework or "", ""),
            f"At {_USUAL_ENDPOINT_MS} ms",
            _cut_off_risk(evidence, among),
        )


def _shorter_timeouts(evidence: Evidence) -> Iterator[Finding]:
    for name, spelt in _TIMEOUTS.items():
        for timeout_s, among in evidence.groups(lambda record: setting(record, name)):  # noqa: B023
            if isinstance(timeout_s, float | int) and timeout_s > _SHORT_TIMEOUT_S:
                ran_out = among & (evidence.field("endpoint_ms") > 950 * timeout_s)
                yield Finding(
                    "endpoint",
                    name,
                    _endpoint_gains(
                        evidence, np.where(ran_out, 1000 * (timeout_s - _SHORT_TIMEOUT_S), 0)
                    ),
                    f"{spelt} is {timeout_s:g}, and the agent waits that long whenever the turn "
                    "detector wrongly expects the caller to go on",
                    f"At {_SHORT_TIMEOUT_S:g}",
                    "callers who stop to think may be cut off",
                )


def _endpoint_gains(evidence: Evidence, cuts: Floats) -> Floats:
    return evidence.replayed(cuts, lambda place: Changes(cut_ms={"endpoint": cuts[place]}))


def _cut_off_risk(evidence: Evidence, among: Mask) -> str:
    cut_off = np.count_nonzero(evidence.field("cut_off")[among])
    already = f", as they already are in {cut_off / among.sum():.0%} of turns" if cut_off else ""
    return f"callers who pause may be cut off{already}"


def _preemptive_generation(evidence: Evidence) -> Iterator[Finding]:
    """LiveKit would start the LLM on the transcript, unless a hook then changes the prompt."""
    could = np.array(
        [
            setting(record, "preemptive_generation") is False
            and record.attributes.get("framework") == "livekit"
            and "retrieved" not in record.at
            for record in evidence.records
        ]
    )
    head_start = np.nan_to_num(evidence.table["endpoint_ms"] - evidence.table["transcript_ms"])
    thinking = sum(evidence.on_path.get(kind, 0) for kind in ("llm", "text_buffer"))
    yield Finding(
        "llm",
        "preemptive_generation",
        could * np.clip(head_start, 0, thinking),
        "`preemptive_generation` is off, so the LLM waits for the end of the turn",
        "With it on",
        "you pay for the replies that are thrown away when a caller goes on",
    )
