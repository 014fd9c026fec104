"""Trace a small voice agent that runs real models on this machine."""

from argparse import Namespace

from otelvoice._cli.arguments import Parser
from otelvoice._cli.output import as_json, make_folder, require_spans, say, show, write_file
from otelvoice._support.errors import UserError
from otelvoice._support.extras import needs_extra

_FEWEST_TURNS = 8  # half of them are slowed, and the alert needs three slow ones


def add_arguments(parser: Parser) -> None:
    parser.file("--out", "the folder to write the results to", "DIR", required=True)
    parser.value("--llm-url", "URL", "use this OpenAI-compatible server in place of the local LLM")
    parser.value("--llm-model", "NAME", "the model to ask that server for")
    parser.file("--queries", "a folder of your own recorded questions", "DIR")
    parser.file("--kb", "a folder of your own .txt or .md files to answer from", "DIR")
    kind = parser.add_mutually_exclusive_group()
    eager = "also run the eager agent, which starts work before the turn ends"
    kind.add_argument("--mode", choices=["eager"], help=eager)
    kind.add_argument("--levers", action="store_true", help="measure what each speed-up saves")
    behind = "run the agent behind a collector, the dashboard and Prometheus"
    kind.add_argument("--production", action="store_true", help=behind)
    parser.value("--turns", "COUNT", "with --production: how many turns to play", 16)
    parser.flag("--exit", "with --production: stop after the last turn, and not at Ctrl-C")


def run(options: Namespace) -> int:
    if options.llm_model and not options.llm_url:
        raise UserError("--llm-model names a model on a server, so it needs --llm-url")
    if options.turns < _FEWEST_TURNS:
        raise UserError(f"--turns must be {_FEWEST_TURNS} or more")
    require_spans()
    with needs_extra("demo"):
        from otelvoice._agent.local_llm import LocalModel
        from otelvoice._clients.openai_api import RemoteModel
        from otelvoice._demo.levers import run_levers
        from otelvoice._demo.models import Models
        from otelvoice._demo.production import run_production
        from otelvoice._demo.run import run_demo
        from otelvoice._demo.services import find_programs
        from otelvoice._demo.views import demo_view, levers_view
    if options.production:
        find_programs()
    make_folder(options.out)
    say("loading the models")
    llm = RemoteModel(options.llm_url, options.llm_model) if options.llm_url else LocalModel()
    models = Models(options.out, llm, options.queries, options.kb)
    if options.production:
        run_production(options.out.absolute(), models, options.turns, not options.exit, say)
    elif options.levers:
        results = run_levers(options.out, models, say)
        write_file(options.out / "levers.json", as_json(results), [])
        show(results, levers_view)
    else:
        show(
            run_demo(options.out, models, options.llm_url, options.mode == "eager", say), demo_view
        )
    return 0
