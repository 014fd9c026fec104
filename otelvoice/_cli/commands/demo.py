"""Trace a small voice agent that runs real models on this machine."""

from argparse import Namespace

from otelvoice._cli.arguments import Parser
from otelvoice._cli.output import as_json, make_folder, require_spans, say, show, write_file
from otelvoice._support.errors import UserError
from otelvoice._support.extras import needs_extra

_FEWEST_TURNS = 8  # half of them are slowed, and the alert needs three slow ones


def add_arguments(parser: Parser) -> None:
    parser.file("--out", "the folder to write the results to; optional with --serve", "DIR")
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
    phoned = "offer the eager agent on a websocket, for `otelvoice call` to phone"
    kind.add_argument("--serve", action="store_true", help=phoned)
    parser.value(
        "--port", "PORT", "with --serve: the port to listen on, on this machine only", 8765
    )
    parser.value("--turns", "COUNT", "with --production: how many turns to play", 16)
    parser.flag("--exit", "with --production: stop after the last turn, and not at Ctrl-C")


def run(options: Namespace) -> int:
    if options.out is None and not options.serve:
        raise UserError("the following arguments are required: --out (see `otelvoice demo --help`)")
    if options.serve and options.queries:
        raise UserError("with --serve the questions come from callers: use `otelvoice call --say`")
    if not 0 <= options.port <= 65_535:
        raise UserError(f"--port must be from 0 to 65535, not {options.port}")
    if options.llm_model and not options.llm_url:
        raise UserError("--llm-model names a model on a server, so it needs --llm-url")
    if options.turns < _FEWEST_TURNS:
        raise UserError(f"--turns must be {_FEWEST_TURNS} or more")
    require_spans()
    with needs_extra("demo"):
        from otelvoice._agent.local_llm import LocalModel
        from otelvoice._clients.openai_api import RemoteModel
        from otelvoice._demo.levers import run_levers
        from otelvoice._demo.models import Models, phone_resources
        from otelvoice._demo.production import run_production
        from otelvoice._demo.run import run_demo
        from otelvoice._demo.serve import claim_port, serve
        from otelvoice._demo.services import find_programs
        from otelvoice._demo.views import demo_view, levers_view
    if options.production:
        find_programs()
    if options.out:
        make_folder(options.out)
    listener = claim_port(options.port) if options.serve else None
    say("loading the models")
    llm = RemoteModel(options.llm_url, options.llm_model) if options.llm_url else LocalModel()
    if listener:
        serve(listener, phone_resources(llm, options.kb), options.out, say)
        return 0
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
