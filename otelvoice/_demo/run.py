"""The demo from start to finish."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal

import otelvoice
from otelvoice._agent.levers import Levers
from otelvoice._agent.pipeline import Mode
from otelvoice._demo.caller import Caller, CallerOptions
from otelvoice._demo.eager_results import eager_results
from otelvoice._demo.harness import Harness
from otelvoice._demo.memory import measure_memory
from otelvoice._demo.models import Models
from otelvoice._demo.queries import Query
from otelvoice._demo.results import Results, write_results
from otelvoice._support.errors import UserError
from otelvoice._support.numbers import milliseconds
from otelvoice.analysis._sources.loader import read_exported
from otelvoice.analysis._turns.table import Turn

Say = Callable[[str], None]


def run_demo(out: Path, models: Models, llm_url: str | None, with_eager: bool, say: Say) -> Results:
    say("warming up")
    harness = Harness(models.agent, models.queries, out / "replies")
    resources = models.eager_resources() if with_eager else None

    if (out / "spans.jsonl").exists():
        say(f"{out / 'spans.jsonl'} also holds an earlier run, which the results leave out")
    otelvoice.configure(out, service="bicycle-shop", transcripts=True)
    schedule, span_ids = list(_schedule(models.asked, with_eager)), []
    try:
        for number, (query, mode) in enumerate(schedule, 1):
            if mode == "eager":
                assert resources
                caller = Caller(
                    query, CallerOptions(recording=out / "calls" / f"{query.name}-eager.wav")
                )
                record = caller.call(resources, Levers(), mode=mode)
            elif (record := harness.run(query.wav, mode))["status"] != "answered":
                raise UserError(f"the agent had no answer to {query.name}: the LLM wrote no words")
            span_ids.append(record["span_id"])
            progress = f"[{number:2}/{len(schedule)}] {query.name} {mode:7}"
            say(f'{progress} {milliseconds(record["e2e_ms"]):>5} ms, heard "{record["text"]}"')
    finally:
        otelvoice.shutdown()

    turns, endpoints = exported_turns(out, span_ids, say), list(harness.endpoints.values())
    eager = eager_results([record for record, _ in turns], models.queries) if with_eager else None
    retrieved_right = list(harness.retrieved_right.values())
    return write_results(out, turns, endpoints, measure_memory(llm_url), eager, retrieved_right)


def _schedule(
    queries: list[Query], with_eager: bool
) -> Iterator[tuple[Query, Mode | Literal["eager"]]]:
    """The modes take turns to go first, so that a busy spell or a warm cache favours none."""
    compared: list[Mode] = ["serial", "overlap"]
    for number, query in enumerate(queries):
        modes: list[Mode | Literal["eager"]] = ["overlap"]
        if number % 2 == 0:
            modes = [*compared]
            compared.reverse()
        if with_eager:
            modes.insert(number % (len(modes) + 1), "eager")
        yield from ((query, mode) for mode in modes)


def exported_turns(out: Path, span_ids: list[str], say: Say) -> list[Turn]:
    stored = read_exported(out, say)
    turns = [t for t in stored if t[0].span_id in span_ids and t[0].status != "incomplete"]
    if len(turns) < len(span_ids):
        raise UserError(
            f"only {len(turns)} of {len(span_ids)} turns reached {out / 'spans.jsonl'}. "
            "Is the disk full, or is OTEL_TRACES_SAMPLER set?"
        )
    return turns
