"""Phone an agent, and measure the wait as its caller hears it."""

from argparse import Namespace
from dataclasses import replace
from typing import TYPE_CHECKING

from otelvoice._caller.transports import PROTOCOLS
from otelvoice._cli.arguments import Parser, budget_of
from otelvoice._cli.commands.check import EXIT_CODES
from otelvoice._cli.commands.load import DEFAULT_WITHIN_MS
from otelvoice._cli.output import as_json, make_folder, say, show, write_file
from otelvoice._support.extras import needs_extra
from otelvoice._support.numbers import counted

if TYPE_CHECKING:
    from otelvoice._caller.run import Run
    from otelvoice._caller.summary import Summary
    from otelvoice._load.results import LoadTest
    from otelvoice.analysis._results.budget import Budget

_CALLS_FOR_A_VERDICT = 8  # with fewer than 7, `compare --pair-by` can never rule out chance


def add_arguments(parser: Parser) -> None:
    parser.usage = "%(prog)s URL --out DIR [options] [-- COMMAND ...]"
    parser.value("url", "URL", "where the agent is, such as ws://localhost:8765/ws")
    usual = "default: the script's; else twilio, but webrtc for http:// and livekit for tcp://"
    parser.value("--protocol", "NAME", f"{', '.join(PROTOCOLS)} ({usual})")
    parser.file("--out", "the folder for the turn records and the recordings", "DIR", required=True)
    parser.repeated("--say", "CLIP", "an audio file to say, in place of the built-in questions")
    parser.file("--script", "a TOML file that says what the caller does")
    calls = f"default: {_CALLS_FOR_A_VERDICT}, or 1 with --say or --script; at least --concurrency"
    parser.value("--calls", "COUNT", f"how many calls to place ({calls})", type=int)
    at_once = "how many calls to hold at once; a list such as 1,8,32 is a load test"
    parser.value("--concurrency", "COUNTS", at_once, "1")
    parser.add_budget()
    sure = "with --budget: pass or fail only with this confidence, as in `check`"
    parser.value("--confidence", "LEVEL", sure, type=float)
    parser.repeated(
        "--trace", "TRACES", "where a running agent's spans go, to join them to the calls"
    )
    parser.add_map()
    parser.repeated("--header", "NAME:VALUE", "an HTTP header; or set OTELVOICE_CALL_HEADERS")
    parser.repeated("--param", "KEY=VALUE", "a custom parameter for the start of the call")
    parser.value("--rate", "HZ", "with pcm, pipecat or plivo: the sample rate", type=int)
    parser.value("--codec", "NAME", "alaw with telnyx, or pcm with plivo (default: mulaw)")
    greeting = "how long to wait for a greeting (default: 5, and less once a call has had none)"
    parser.value("--greeting", "SECONDS", greeting, type=float)
    parser.value("--timeout", "SECONDS", "how long to wait for each answer", 10.0)
    parser.value("--pause", "SECONDS", "the silence after which a reply counts as over", 2.0)
    quiet = "count the agent's audio under this level, such as -35, as silence"
    parser.value("--silence-db", "DBFS", quiet, type=float)
    parser.value("--start-timeout", "SECONDS", "how long the agent may take to start", 60.0)
    parser.add_json()
    parser.flag("--markdown", "print Markdown, to post on a pull request")
    # With "*", argparse would match no words straight after the URL, and refuse the later ones.
    starts = "a command that starts the agent, which is then traced too"
    parser.add_argument("app", metavar="-- COMMAND", nargs="+", help=starts).required = False


def run(options: Namespace) -> int:
    with needs_extra("call"):
        from otelvoice._caller.folder import earlier_turns, write_turns
        from otelvoice._caller.run import phone
        from otelvoice._caller.summary import summarise
        from otelvoice._cli.call_plan import plan_of
        from otelvoice._load.calls import BatchUsage, load_test

        plan = plan_of(options, _CALLS_FOR_A_VERDICT)
    from otelvoice._caller.join import join
    from otelvoice._caller.spans import agents_turns
    from otelvoice.analysis._sources.folders import AGENT_FOLDER, CALLER_SUMMARY
    from otelvoice.analysis._sources.map_file import read_map

    out, budget, usage = options.out, budget_of(options), BatchUsage()
    mapped = read_map(options.map).dialect if options.map else None
    earlier, is_load_test = earlier_turns(out), len(plan.batches) > 1
    make_folder(out)
    made = phone(plan, out, say, usage.watch) if is_load_test else phone(plan, out, say)
    if not made.records:
        say("stopped before any turn was over")
        return 128 + made.stopped_by if made.stopped_by else 2

    def save(summary: "Summary") -> "Summary":
        (out / CALLER_SUMMARY).write_bytes(as_json(summary))
        write_turns(out, earlier, made.records)
        return summary

    summary = save(summarise(plan.address.protocol, made.calls, None))
    if traces := options.trace + [out / AGENT_FOLDER] * bool(plan.command):
        waits = bool(options.trace) and not made.stopped_by
        inside = agents_turns(made, traces, mapped, say, is_running=waits)
        summary = save(replace(summary, join=join(made.calls, inside)))
    if earlier:
        say(f"left out {counted(len(earlier), 'turn')} of earlier runs in {out}")
    within_ms = None if budget else DEFAULT_WITHIN_MS
    load = load_test(made, usage, within_ms, budget) if is_load_test else None
    return _report(options, made, summary, load, None if made.stopped_by else budget)


def _report(
    options: Namespace,
    made: "Run",
    summary: "Summary",
    load: "LoadTest | None",
    budget: "Budget | None",
) -> int:
    from otelvoice._caller.views import call_view, findings
    from otelvoice._load.views import load_view, plot_load
    from otelvoice.analysis._results.report import build_report
    from otelvoice.analysis._turns.table import TurnTable
    from otelvoice.analysis._views.budget import budget_headline
    from otelvoice.analysis._views.layout import text_and_tone
    from otelvoice.analysis._views.markdown import markdown

    records = sorted(made.records, key=lambda record: record.time or 0)
    report = build_report(TurnTable.of(records), (), budget, options.confidence)
    view, found = call_view(report, summary), findings(report, summary)
    if load:
        write_file(options.out / "load.json", as_json(load), [])
        write_file(options.out / "load.svg", plot_load(load), [])
        overall = (
            ["All the calls together:", budget_headline(report.budget)] if report.budget else []
        )
        view = [*load_view(load), found, overall]
    if options.markdown:
        print(markdown(view))
    else:
        show(load or report, lambda _: view, options.json)
    for text, tone in map(text_and_tone, found if options.json else ()):
        if tone in ("warn", "bad"):
            say(text)
    if made.stopped_by:
        return 128 + made.stopped_by
    return EXIT_CODES[report.budget.outcome] if report.budget else 0
