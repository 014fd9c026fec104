"""Measure latency as the number of concurrent streams grows."""

from argparse import Namespace
from typing import TYPE_CHECKING

from otelvoice._cli.arguments import Parser, budget_of, counts_in
from otelvoice._cli.output import as_json, make_folder, require_spans, say, show, write_file
from otelvoice._support.errors import UserError
from otelvoice._support.extras import needs_extra

if TYPE_CHECKING:
    from otelvoice._load.run import Plan
    from otelvoice._load.targets import Target

DEFAULT_WITHIN_MS = 1_000
_MOST_TURNS = 200_000


def add_arguments(parser: Parser) -> None:
    target = parser.add_mutually_exclusive_group(required=True)
    target.add_argument("--chat", metavar="URL", help="test an OpenAI-compatible chat server")
    target.add_argument("--speech", metavar="URL", help="test an OpenAI-compatible speech server")
    own = "test your own function, which is called with a turn"
    target.add_argument("--function", metavar="FILE.py:NAME", help=own)
    parser.file(
        "--out", "the folder for the spans, the figures and the chart", "DIR", required=True
    )
    parser.value("--streams", "COUNTS", "the numbers of concurrent streams to try", "1,8,32,64")
    parser.value("--every", "SECONDS", "the time from one turn of a stream to its next", 5.0)
    parser.value("--duration", "SECONDS", "how long to run each number of streams", 30.0)
    parser.value("--timeout", "SECONDS", "how long a whole turn may take", 10.0)
    limit = f"the limit on p95 (default, without --budget: {DEFAULT_WITHIN_MS})"
    parser.value("--within-ms", "MS", limit, type=float)
    parser.add_budget()
    parser.value("--model", "NAME", "the model to ask for (default: the server's first)")
    parser.repeated("--text", "TEXT", "what to ask, or to have spoken")
    parser.value("--max-tokens", "COUNT", "with --chat: the longest reply", 40)
    parser.value("--voice", "NAME", "with --speech: the voice", "alloy")
    parser.value("--rate", "HZ", "with --speech: the sample rate of the server's audio", 24_000)
    parser.add_json()


def run(options: Namespace) -> int:
    with needs_extra("load"):
        from otelvoice._load.run import run_load
        from otelvoice._load.views import load_view, plot_load

    require_spans()
    plan, target = _plan(options), _target(options)
    make_folder(options.out)
    result = run_load(target, plan, options.out, say)
    write_file(options.out / "load.json", as_json(result), [])
    write_file(options.out / "load.svg", plot_load(result), [])
    show(result, load_view, options.json)
    return 0 if result.streams_that_fit else 1


def _plan(options: Namespace) -> "Plan":
    from otelvoice._load.driver import MAX_IN_FLIGHT
    from otelvoice._load.run import Plan

    streams = counts_in("--streams", options.streams)
    for name in ("every", "duration", "timeout", "within_ms", "max_tokens", "rate"):
        if (value := getattr(options, name)) is not None and not 0 < value < 1e6:
            raise UserError(f"--{name.replace('_', '-')} must be a positive number, not {value:g}")
    if streams[-1] * (options.timeout / options.every + 1) > MAX_IN_FLIGHT:
        raise UserError(
            f"over {MAX_IN_FLIGHT:,} turns could be in flight, which is the limit: "
            "lower --streams or --timeout, or raise --every"
        )
    if sum(streams) * options.duration / options.every > _MOST_TURNS:
        raise UserError(f"that is over {_MOST_TURNS:,} turns, which is the limit")
    budget = budget_of(options)
    within_ms = options.within_ms or (None if budget else DEFAULT_WITHIN_MS)
    return Plan(streams, options.every, options.duration, options.timeout, within_ms, budget)


def _target(options: Namespace) -> "Target":
    from otelvoice._clients.openai_api import RemoteModel
    from otelvoice._load import targets

    if options.function:
        return targets.function(options.function)
    server = RemoteModel(options.chat or options.speech, options.model, options.timeout)
    texts = options.text or targets.QUESTIONS
    if options.chat:
        return targets.chat(server, texts, options.max_tokens)
    return targets.speech(server, texts, options.voice, options.rate)
