"""The demo from start to finish."""

from collections.abc import Callable, Iterator
from pathlib import Path

import otelvoice
from otelvoice._agent.asr import SphinxRecogniser
from otelvoice._agent.parts import LanguageModel
from otelvoice._agent.pipeline import Agent, Mode
from otelvoice._agent.retrieval import KnowledgeBase, MiniLMEmbedder, shop_paragraphs
from otelvoice._agent.tts import PiperSynthesiser
from otelvoice._demo.harness import Harness
from otelvoice._demo.memory import measure_memory
from otelvoice._demo.queries import Query, write_queries
from otelvoice._demo.results import COMPARED, write_results
from otelvoice._demo.summary import render_summary
from otelvoice._model.errors import UserError
from otelvoice.analysis._frame import Turn
from otelvoice.analysis._table import Style
from otelvoice.analysis._traces import read_exported

_CALLER_VOICE, _AGENT_VOICE = "john", "ljspeech"

Say = Callable[[str], None]


def run_demo(out: Path, llm: LanguageModel, llm_url: str | None, say: Say, style: Style) -> str:
    """Write the demo's files to `out`, and return the summary."""
    agent = load_agent(llm)
    say("recording the queries, and warming up")
    queries = record_queries(out)
    harness = Harness(agent, queries, out / "replies")

    if (out / "spans.jsonl").exists():
        say(f"{out / 'spans.jsonl'} keeps an earlier run's spans too; the results are this run's")
    otelvoice.configure(out, service="bicycle-shop", transcripts=True)
    schedule, span_ids = list(_schedule(queries)), []
    try:
        for number, (query, mode) in enumerate(schedule, 1):
            record = harness.run(query.wav, mode)
            if record["status"] != "answered":
                raise UserError(f"the agent had no answer to {query.name}: the LLM wrote no words")
            span_ids.append(record["span_id"])
            progress = f"[{number:2}/{len(schedule)}] {query.name} {mode:7}"
            say(f'{progress} {record["e2e_ms"]:5,.0f} ms  "{record["text"]}"')
    finally:
        otelvoice.shutdown()

    turns = _exported_turns(out, span_ids, say)
    results = write_results(out, turns, list(harness.endpoints.values()), measure_memory(llm_url))
    return render_summary(results, list(harness.retrieved_right.values()), out, style)


def load_agent(llm: LanguageModel) -> Agent:
    knowledge = KnowledgeBase(MiniLMEmbedder(), shop_paragraphs())
    return Agent(SphinxRecogniser(), knowledge, llm, PiperSynthesiser(_AGENT_VOICE))


def record_queries(out: Path) -> list[Query]:
    return write_queries(out / "queries", PiperSynthesiser(_CALLER_VOICE))


def _schedule(queries: list[Query]) -> Iterator[tuple[Query, Mode]]:
    """The modes take turns to go first, so that a busy spell or a warm cache favours neither."""
    modes: list[Mode] = ["serial", "overlap"]
    for query in queries:
        if query.name in COMPARED:
            yield from ((query, mode) for mode in modes)
            modes.reverse()
        elif query.answer_key:
            yield query, "overlap"


def _exported_turns(out: Path, span_ids: list[str], say: Say) -> list[Turn]:
    stored = read_exported(out, say)
    turns = [t for t in stored if t[0].span_id in span_ids and t[0].status == "answered"]
    if len(turns) < len(span_ids):
        raise UserError(
            f"only {len(turns)} of {len(span_ids)} turns reached {out / 'spans.jsonl'}. "
            "Is the disk full, or is OTEL_TRACES_SAMPLER set?"
        )
    return turns
