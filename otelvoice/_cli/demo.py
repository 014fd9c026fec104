import sys
from argparse import Namespace

from otelvoice._cli.output import as_json, make_folder, require_spans, say, write_file
from otelvoice._support.errors import UserError
from otelvoice._support.extras import needs_extra
from otelvoice.analysis._views.terminal import Style

_FEWEST_TURNS = 8  # the alert wants three slow ones


def demo(options: Namespace) -> int:
    if options.llm_model and not options.llm_url:
        raise UserError("--llm-model names a model on a server, so it needs --llm-url")
    if options.turns < _FEWEST_TURNS:
        raise UserError(f"--turns must be {_FEWEST_TURNS} or more")
    require_spans()
    with needs_extra("demo"):
        from otelvoice._agent.local_llm import LocalModel
        from otelvoice._clients.openai_api import RemoteModel
        from otelvoice._demo.cast import Cast
        from otelvoice._demo.production import run_production
        from otelvoice._demo.run import run_demo
        from otelvoice._demo.services import find_programs
    if options.production:
        find_programs()
    make_folder(options.out)
    say("loading the models")
    llm = RemoteModel(options.llm_url, options.llm_model) if options.llm_url else LocalModel()
    cast, style = Cast(options.out, llm, options.queries, options.kb), Style.of(sys.stdout)
    if options.production:
        run_production(options.out.absolute(), cast, options.turns, not options.exit, say)
    elif options.levers:
        from otelvoice._demo.levers import render_levers, run_levers  # loads transformers

        results = run_levers(options.out, cast, say)
        write_file(options.out / "levers.json", as_json(results), [])
        print(render_levers(results, style))
    else:
        print(run_demo(options.out, cast, options.llm_url, options.mode == "eager", say, style))
    return 0
