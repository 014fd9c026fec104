"""Runs the trials, interleaved, and says what each lever bought."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import otelvoice
from otelvoice._agent.caches import new_audio_cache, new_text_cache
from otelvoice._agent.canned_replies import canned_reply
from otelvoice._agent.text import strip_fillers
from otelvoice._demo.caller import Caller
from otelvoice._demo.cast import Cast
from otelvoice._demo.quality import word_error_rate
from otelvoice._demo.queries import Query, read_audio
from otelvoice._demo.run import Say, exported_turns
from otelvoice._demo.trials import Trial, barge_in_trials, canned_reply_trials, latency_trials
from otelvoice._demo.tts_quality import character_error_rates
from otelvoice._model.record import Record
from otelvoice._support.numbers import milliseconds, signed
from otelvoice.analysis._results.compare import Change, change_in, compare
from otelvoice.analysis._turns.table import TurnTable
from otelvoice.analysis._views.layout import Cell
from otelvoice.analysis._views.terminal import Style
from otelvoice.analysis._views.wording import range_text

_QUERIES, _BARGE_INS, _THANKS = 8, 3, 6  # from six turns, a median has an interval


@dataclass(frozen=True)
class Outcome:
    lever: str
    against: str | None
    metric: str
    turns: int
    p50_ms: float | None
    max_ms: float | None
    e2e_p50_ms: float | None
    change: Change | None
    verdict: str | None
    word_error_rate: float | None
    paths: dict[str, int]
    llm_calls: int


@dataclass(frozen=True)
class LeverResults:
    levers: list[Outcome]
    tts_character_error_rate: dict[str, float | None]


def run_levers(out: Path, cast: Cast, say: Say) -> LeverResults:
    error_rates = character_error_rates(cast.agent.tts)
    resources, asked = cast.eager_resources(), cast.asked[:_QUERIES]
    cast.agent.warm_up()
    thanks = [query for query in cast.queries if canned_reply(strip_fillers(query.text))][:1]
    interruption = read_audio(asked[0].wav)[asked[0].speech_start :]
    rounds = [
        (latency_trials(), asked),
        (
            canned_reply_trials(),
            [replace(q, name=f"{q.name}-{n}") for q in thanks for n in range(_THANKS)],
        ),
        (barge_in_trials(interruption), asked[:_BARGE_INS]),
    ]
    plan = [step for blocks, queries in rounds for step in _interleaved(blocks, queries)]
    otelvoice.configure(out, service="bicycle-shop", transcripts=True)
    span_ids, by_query = [], {}
    try:
        for number, (query, trial) in enumerate(plan, 1):
            if (
                query.name not in by_query
            ):  # two queries may have one answer, and the caches start empty
                by_query[query.name] = replace(
                    resources, text_cache=new_text_cache(), audio_cache=new_audio_cache()
                )
            caller = Caller(query, trial.options)
            record = caller.call(
                trial.resources(by_query[query.name]), trial.levers, lever=trial.name
            )
            span_ids.append(record["span_id"])
            took = milliseconds(record[trial.metric])
            say(f"[{number:3}/{len(plan)}] {query.name} {took:>5} ms  {trial.name}")
    finally:
        otelvoice.shutdown()
    records = [record for record, _ in exported_turns(out, span_ids, say)]
    trials = [t for blocks, queries in rounds if queries for block in blocks for t in block]
    return LeverResults([_outcome(trial, records, cast.queries) for trial in trials], error_rates)


def _interleaved(
    blocks: list[list[Trial]], queries: Sequence[Query]
) -> Iterator[tuple[Query, Trial]]:
    """Each query goes through every trial, from another start, so a busy spell favours none."""
    for number, query in enumerate(queries):
        start = number % len(blocks)
        yield from ((query, trial) for block in blocks[start:] + blocks[:start] for trial in block)


def _outcome(trial: Trial, records: list[Record], queries: Sequence[Query]) -> Outcome:
    own, others = (
        [record for record in records if record.attributes["lever"] == name]
        for name in (trial.name, trial.against)
    )
    after, before = TurnTable.of(own), TurnTable.of(others)
    has_both = bool({r.id for r in own if r.heard_ms} & {r.id for r in others if r.heard_ms})
    is_wait = has_both and trial.metric == "heard_ms"
    sample = after.sample(trial.metric)
    return Outcome(
        trial.name,
        trial.against,
        trial.metric,
        len(sample),
        sample.percentile(50),
        sample.percentile(100),
        after.sample("e2e_ms").percentile(50),
        change_in(before, after, trial.metric, ["id"]) if has_both else None,
        compare(before, after, ["id"]).verdict if is_wait else None,
        word_error_rate(own, queries),
        dict(Counter(record.attributes.get("cache", "unanswered") for record in own)),
        sum(record.llm_ttft_ms is not None for record in own),
    )


def render_levers(results: LeverResults, style: Style) -> str:
    waits = [outcome for outcome in results.levers if outcome.metric != "barge_in_ms"]
    rows: list[list[Cell]] = [
        [
            each.lever,
            milliseconds(each.e2e_p50_ms),
            milliseconds(each.p50_ms),
            signed(each.change.change) if each.change else "",
            range_text(each.change.interval, signed) if each.change else "",
            each.verdict or "",
            "-" if each.word_error_rate is None else f"{each.word_error_rate:.1%}",
            f"{each.llm_calls} of {each.turns}",
            ", ".join(each.paths),
        ]
        for each in waits
    ]
    stops: list[list[Cell]] = [
        [each.lever, str(each.turns), milliseconds(each.p50_ms), milliseconds(each.max_ms)]
        for each in results.levers
        if each not in waits
    ]
    header = [
        "Lever (median ms)",
        "made",
        "heard",
        "change",
        "95%",
        "",
        "ASR errors",
        "LLM ran",
        "path",
    ]
    rates = (f"{name} {rate:.1%}" for name, rate in results.tts_character_error_rate.items())
    lines = [
        *style.table(header, rows, "<>>>><>><"),
        style.paint("The first seven add up. levers.json says what each is compared with.", "dim"),
        "",
        *style.table(["Barge-in to silence (ms)", "turns", "median", "worst"], stops, "<>>>"),
        "",
        f"TTS character errors, as Whisper hears them: {', '.join(rates)}.",
    ]
    return "\n".join(lines)
