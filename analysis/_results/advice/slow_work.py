"""Advice on work that is slow in itself, in most turns or in a few."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from otelvoice.analysis._results.advice.evidence import Evidence, Mask, commonest
from otelvoice.analysis._results.advice.finding import Finding, rounded
from otelvoice.analysis._results.replay import Changes
from otelvoice.analysis._turns.extents import Extent
from otelvoice.analysis._turns.statistics import median
from otelvoice.analysis._turns.table import Floats


@dataclass(frozen=True)
class _Rule:
    """The sentences may name the time `{now}`, the time `{target}` and the `{model}`."""

    setting: str
    slow_ms: float  # at the median of the turns that do this work
    target_ms: float  # what good services and ordinary code reach
    observed: str
    change: str
    risk: str


_RULES = {
    "asr_final": _Rule(
        *("asr_model", 250, 100),
        "After the silence that ends a turn, the agent waits {now} more for the STT{model}",
        "With a faster or nearer STT that cut this to {target},",
        "it may mishear more",
    ),
    "retrieve": _Rule(
        *("retrieval", 200, 50),
        "Retrieval, or other code that runs before the LLM, takes {now}",
        "At {target}, by a local index or by searching while the caller still speaks,",
        "a search on half a question may find the wrong documents",
    ),
    "llm": _Rule(
        *("llm_model", 600, 400),
        "The LLM{model} takes {now} to its first token",
        "With a smaller or nearer model that took {target},",
        "its answers may be worse",
    ),
    "tool": _Rule(
        *("tool", 600, 200),
        "Tool calls take {now}",
        "At {target}, by caching their results or fetching them as the call starts,",
        "the data may be stale",
    ),
    "text_buffer": _Rule(
        *("first_sentence", 220, 80),
        "The TTS waits {now} for the LLM to finish its first sentence",
        "With a prompt that asks for a first sentence of one or two words,",
        "replies that all open alike may sound mechanical",
    ),
    "tts": _Rule(
        *("tts_model", 400, 200),
        "The TTS{model} takes {now} from its text to its first audio",
        "With a faster or nearer one that took {target},",
        "the voice will change",
    ),
    "speech_to_speech": _Rule(
        *("llm_model", 900, 600),
        "The speech-to-speech model{model} takes {now} to its first audio",
        "With a smaller or nearer model that took {target},",
        "its answers may be worse",
    ),
    "leading_silence": _Rule(
        *("leading_silence", 100, 0),
        "The TTS's audio starts with {now} of silence",
        "With that silence trimmed before it is played,",
        "trimming too much clips a soft first sound",
    ),
    "playback": _Rule(
        *("playback_buffer", 200, 50),
        "Audio waits {now} between the TTS and the speaker",
        "With a buffer of {target},",
        "speech may stutter",
    ),
    "transport": _Rule(
        *("region", 350, 150),
        "The network and its audio buffers add {now}",
        "At {target}, by running the agent nearer to its callers,",
        "it may then be further from its providers",
    ),
    "untraced": _Rule(
        *("untraced", 250, 0),
        "No span accounts for {now} of the wait. Put a stage around your own code to find it",
        "If none of that work were needed,",
        "some of it probably is",
    ),
}
_OWN_KIND = _Rule(
    *("", 200, 50),
    "The stage `{kind}` takes {now}",
    "At {target}, or with the rest of it run beside the LLM,",
    "the reply may start before its result is known",
)
_SERVICES = {"asr_final": "STT", "llm": "LLM", "tts": "TTS"}
_LAST_IN_THE_WAIT = (
    "leading_silence",
    "playback",
    "transport",
    "untraced",
)  # nothing overlaps them
_STRAGGLER_MS = 600


def slow_work(evidence: Evidence, is_over_budget: bool) -> Iterator[Finding]:
    has_stages = evidence.took.keys() - {"untraced", "transport"}
    for kind in evidence.took if has_stages else ():
        # A table that lacks a column for a stage does not show that the stage's time is wasted.
        if kind != "endpoint" and (kind != "untraced" or evidence.table.has_paths()):
            rule = _RULES.get(kind) or replace(_OWN_KIND, setting=kind)
            if is_over_budget:  # then even an ordinary time may be too long
                rule = replace(rule, slow_ms=rule.target_ms)
            label = rule.setting if rule.setting.endswith("_model") else ""
            for model, among in evidence.groups(lambda r: str(r.attributes.get(label, ""))):  # noqa: B023
                if (among := among & (evidence.on_path[kind] > 0)).any():
                    yield from _slow(evidence, kind, among, rule, f" ({model})" if model else "")


def _slow(evidence: Evidence, kind: str, among: Mask, rule: _Rule, model: str) -> Iterator[Finding]:
    took = evidence.unexplained[kind]
    usual = median(took[among])
    extra = np.where(among & (took > usual + max(usual, _STRAGGLER_MS)), took - usual, 0)
    if kind in _SERVICES and np.count_nonzero(extra) >= 2:
        yield Finding(
            kind,
            "timeout",
            evidence.explain(kind, extra),
            f"The {_SERVICES[kind]}{model} usually takes {rounded(usual)}, but "
            f"{np.count_nonzero(extra)} of {among.sum()} requests took far longer, as they do when "
            "they are queued or retried",
            "With none of those, by reserved capacity or by racing a second request,",
            "either costs more",
        )
    if usual > rule.slow_ms and (among.sum() > 1 or len(among) <= 2):  # one turn may be a fluke
        rule = _for_these_settings(evidence, kind, among, rule)
        words = {"now": rounded(usual), "target": rounded(rule.target_ms), "model": model}
        cuts = among * took * (1 - rule.target_ms / usual)
        yield Finding(
            kind,
            rule.setting,
            _gains(evidence, kind, cuts),
            rule.observed.format(kind=kind, **words),
            rule.change.format(**words),
            rule.risk,
        )


def _gains(evidence: Evidence, kind: str, cuts: Floats) -> Floats:
    if kind in _LAST_IN_THE_WAIT:
        return cuts
    if kind == "asr_final":  # its own time includes what ran during the silence
        return evidence.replayed(cuts, lambda at: Changes(cut_ms={kind: cuts[at]}))
    took = evidence.took[kind]
    return evidence.replayed(cuts, lambda at: Changes(scale={kind: 1 - cuts[at] / took[at]}))


def _for_these_settings(evidence: Evidence, kind: str, among: Mask, rule: _Rule) -> _Rule:
    """Streaming is suggested only where it is known to be off."""
    if kind in ("llm", "tts") and Extent.WHOLE_STAGES.note in evidence.records[0].notes:
        observed = f"The {_SERVICES[kind]}{{model}} takes {{now}} for the whole reply"
        change = "If the agent waits for all of it, then by streaming a first part in {target}"
        return replace(rule, observed=observed, change=change, risk="speech may stutter")
    if kind == "asr_final" and evidence.usual("stt_streams", among) is False:
        observed = f"{rule.observed}, which does not stream"
        change = "With a streaming STT that cut this to {target},"
        return replace(rule, setting="stt_streams", observed=observed, change=change)
    if kind == "tts" and evidence.usual("tts_streams", among) is False:
        observed = f"{rule.observed}, which it sends all at once"
        change = "With one that streams, and took {target},"
        return replace(rule, setting="tts_streams", observed=observed, change=change)
    if kind != "text_buffer":
        return rule
    if evidence.usual("text_aggregation_mode", among) == "sentence":
        observed = "`text_aggregation_mode` is SENTENCE, so t" + rule.observed[1:]
        rule = replace(rule, setting="text_aggregation_mode", observed=observed)
        if evidence.usual("tts_takes_tokens", among):
            return replace(rule, change="With TOKEN", risk="the intonation may be less natural")
    elif commonest(str(r.attributes.get("framework")) for r in evidence.records) == "livekit":
        change = f"{rule.change} and `min_sentence_len=1` in the TTS's sentence tokenizer,"
        return replace(rule, change=change, target_ms=2 * rule.target_ms)
    return rule
