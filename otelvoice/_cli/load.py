from argparse import Namespace

from otelvoice._cli.output import as_json, make_folder, require_spans, say, show, write_file
from otelvoice._support.errors import UserError
from otelvoice._support.extras import needs_extra
from otelvoice.analysis._results.budget import load_budget

with needs_extra("load"):
    from otelvoice._clients.openai_api import RemoteModel
    from otelvoice._load import targets
    from otelvoice._load.driver import MOST_IN_FLIGHT
    from otelvoice._load.run import Plan, run_load
    from otelvoice._load.views import plot_load, render_load

_DEFAULT_WITHIN_MS = 1_000
_MOST_TURNS = 200_000


def load(options: Namespace) -> int:
    require_spans()
    plan, target = _plan(options), _target(options)
    make_folder(options.out)
    result = run_load(target, plan, options.out, say)
    write_file(options.out / "load.json", as_json(result), [])
    write_file(options.out / "load.svg", plot_load(result), [])
    show(result, render_load, options.json)
    return 0 if result.streams_that_fit else 1


def _plan(options: Namespace) -> Plan:
    counts = options.streams.split(",")
    if not all(count.strip().isdecimal() and int(count) for count in counts):
        raise UserError(f"--streams takes numbers such as 1,8,32,64, not {options.streams!r}")
    for name in ("every", "duration", "timeout", "within_ms", "max_tokens", "rate"):
        if (value := getattr(options, name)) is not None and not 0 < value < 1e6:
            raise UserError(f"--{name.replace('_', '-')} must be a positive number, not {value:g}")
    streams = sorted(set(map(int, counts)))
    if streams[-1] * (options.timeout / options.every + 1) > MOST_IN_FLIGHT:
        raise UserError(
            f"over {MOST_IN_FLIGHT:,} turns could be in flight, which is the limit: "
            "lower --streams or --timeout, or raise --every"
        )
    if sum(streams) * options.duration / options.every > _MOST_TURNS:
        raise UserError(f"that is over {_MOST_TURNS:,} turns, which is the limit")
    budget = load_budget(options.budget) if options.budget else None
    within_ms = options.within_ms or (None if budget else _DEFAULT_WITHIN_MS)
    return Plan(streams, options.every, options.duration, options.timeout, within_ms, budget)


def _target(options: Namespace) -> targets.Target:
    if options.function:
        return targets.function(options.function)
    server = RemoteModel(options.chat or options.speech, options.model, options.timeout)
    texts = options.text or targets.QUESTIONS
    if options.chat:
        return targets.chat(server, texts, options.max_tokens)
    return targets.speech(server, texts, options.voice, options.rate)
