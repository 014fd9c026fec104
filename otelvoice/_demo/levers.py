"""Runs the trials, interleaved, and works out what each lever saved."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import otelvoice
from otelvoice._agent.caches import new_audio_cache, new_text_cache
from otelvoice._agent.canned_replies import canned_reply
from otelvoice._agent.text import strip_fillers
from otelvoice._demo.caller import Caller
from otelvoice._demo.models import Models
from otelvoice._demo.quality import word_error_rate
from otelvoice._demo.queries import Query, read_audio
from otelvoice._demo.run import Say, exported_turns
from otelvoice._demo.trials import Trial, barge_in_trials, canned_reply_trials, latency_trials
from otelvoice._model.record import Record
from otelvoice._model.turn import tidy_ms
from otelvoice._support.numbers import milliseconds
from otelvoice.analysis._results.change_verdict import Change
from otelvoice.analysis._turns.statistics import Sample
from otelvoice.analysis._turns.table import TurnTable

_QUERIES, _BARGE_INS, _THANKS = 8, 3, 6  # a median needs six turns to have an interval
_SMALLEST_CHANGE_MS = 1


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


def run_levers(out: Path, models: Models, say: Say) -> LeverResults:
    from otelvoice._demo.tts_quality import character_error_rates  # transformers loads slowly

    error_rates = character_error_rates(models.agent.tts)
    resources, asked = models.eager_resources(), models.asked[:_QUERIES]
    models.agent.warm_up()
    thanks = [query for query in models.queries if canned_reply(strip_fillers(query.text))][:1]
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
            if query.name not in by_query:  # new caches, since two queries may share an answer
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
    return LeverResults([_outcome(trial, records, models.queries) for trial in trials], error_rates)


def _interleaved(
    blocks: list[list[Trial]], queries: Sequence[Query]
) -> Iterator[tuple[Query, Trial]]:
    """Each query starts at another trial, so that a busy spell on the machine favours none."""
    for number, query in enumerate(queries):
        start = number % len(blocks)
        yield from ((query, trial) for block in blocks[start:] + blocks[:start] for trial in block)


def _outcome(trial: Trial, records: list[Record], queries: Sequence[Query]) -> Outcome:
    own, others = (
        [record for record in records if record.attributes["lever"] == name]
        for name in (trial.name, trial.against)
    )
    turns, change = TurnTable.of(own), paired_change(others, own, trial.metric)
    sample = turns.sample(trial.metric)
    return Outcome(
        trial.name,
        trial.against,
        trial.metric,
        len(sample),
        sample.percentile(50),
        sample.percentile(100),
        turns.sample("e2e_ms").percentile(50),
        change,
        verdict_on(change) if change and trial.metric == "heard_ms" else None,
        word_error_rate(own, queries),
        dict(Counter(record.attributes.get("cache", "unanswered") for record in own)),
        sum(record.llm_ttft_ms is not None for record in own),
    )


def paired_change(before: list[Record], after: list[Record], metric: str) -> Change | None:
    """The change in the median. Its interval comes from each question's own change."""
    a, b = (
        {r.id: ms for r in side if r.status == "answered" and (ms := r.metric(metric)) is not None}
        for side in (before, after)
    )
    if not (questions := a.keys() & b.keys()):
        return None
    was, now = (Sample([side[q] for q in questions]).percentile(50) or 0 for side in (a, b))
    changes = Sample([tidy_ms(b[q] - a[q]) for q in questions])
    return Change(was, now, tidy_ms(now - was), changes.interval(50))


def verdict_on(change: Change) -> str:
    low, high = change.interval
    if high is not None and high <= -_SMALLEST_CHANGE_MS:
        return "faster"
    return "slower" if low is not None and low >= _SMALLEST_CHANGE_MS else "unclear"
