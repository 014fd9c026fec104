"""The arguments of every command. `run` names the function, in this package, that does the work."""

import argparse
from pathlib import Path
from typing import Any, NoReturn

from otelvoice._support.errors import UserError
from otelvoice._support.version import VERSION

_TRACES = "files and folders of spans, turn records or recordings; - for standard input"
_BUDGET = "a TOML budget, or the preset sub-second or call-centre"


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # No abbreviations: a later flag would break the scripts that used them.
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message} (see `{self.prog} --help`)")

    def flag(self, name: str, help: str) -> None:
        self.add_argument(name, action="store_true", help=help)

    def file(self, name: str, help: str, **options: Any) -> None:
        self.add_argument(*name.split(), type=Path, help=help, **{"metavar": "FILE", **options})

    def setting(self, name: str, default: object, help: str) -> None:
        self.add_argument(name, type=type(default), default=default, help=f"{help} (%(default)s)")

    def repeated(self, name: str, metavar: str, help: str) -> None:
        self.add_argument(name, action="append", default=[], metavar=metavar, help=help)

    def reads_traces(self, *, positional: bool = True) -> None:
        if positional:
            self.add_argument("traces", nargs="+", metavar="TRACES", help=_TRACES)
        self.repeated("--where", "KEY=VALUE", "only the turns with this label")
        self.add_argument("--since", metavar="TIME", help="such as 2026-03-01T09:30 (UTC), or 2h")
        self.add_argument("--until", metavar="TIME", help="only the turns before this")
        self.file("--map", "TOML that describes your own app's spans")
        self.reads_recordings()

    def reads_recordings(self) -> None:
        where = "the caller's channel in a recording (default: 0, the left)"
        self.add_argument("--user-channel", type=int, choices=(0, 1), default=0, help=where)

    def makes_report(self) -> None:
        self.reads_traces()
        self.repeated("--by", "ATTR", "group by a label")
        self.file("--budget", _BUDGET)
        self.flag("--json", "print every figure as JSON")


def parser() -> argparse.ArgumentParser:
    top = _Parser(prog="otelvoice", description="How long a voice agent's callers waited, and why.")
    top.add_argument("--version", action="version", version=f"otelvoice {VERSION}")
    commands = top.add_subparsers(metavar="COMMAND", required=True)

    def command(name: str, module: str, summary: str) -> _Parser:
        sub = commands.add_parser(name, help=summary, description=summary)
        sub.set_defaults(run=f"{module}:{name}")
        return sub

    report = command("report", "analyse", "the wait, its stages, and why it is slow")
    report.makes_report()
    report.file("--html", "also write a page that needs no network")

    check = command("check", "analyse", "exit 0 if within a budget, 1 if over")
    check.reads_traces()
    check.file("--budget", _BUDGET, required=True)
    check.add_argument("--confidence", type=float, help="such as 0.95: exit 3 if it cannot tell")
    check.file("--junit", "also write JUnit XML")
    check.flag("--markdown", "print Markdown, as for a pull request")

    compare = command("compare", "analyse", "whether B is faster than A; exit 1 if slower")
    compare.add_argument("a", metavar="A", help="the file or folder from before the change")
    compare.add_argument("b", metavar="B", help="the one from after it")
    compare.reads_traces(positional=False)
    compare.repeated("--pair-by", "ATTR", "match turns that have the same label, such as id")
    compare.flag("--json", "print every figure as JSON")
    compare.file("--html", "also write a page that needs no network")

    whatif = command("whatif", "analyse", "what a change would buy; by default, halving each stage")
    whatif.makes_report()
    whatif.repeated("--cut", "KIND=MS", "shorten this work; a negative number lengthens it")
    whatif.repeated("--scale", "KIND=FACTOR", "multiply the time of this work")
    whatif.repeated("--cache", "NAME=HIT_RATE,LOOKUP_MS", "weigh a text or an audio cache")

    records = command("records", "analyse", "turn records as JSON lines, in time order")
    records.reads_traces()
    records.flag("--csv", "print a table for a spreadsheet")

    perfetto = command("perfetto", "analyse", "a trace to open in Perfetto")
    perfetto.reads_traces()
    perfetto.file("-o --out", "where to write it (default: standard output)")

    audio = command("audio", "audio", "what the caller heard, from a recording of the call")
    audio.file("recording", "a recording with two channels, or the caller's side", metavar="CALL")
    audio.file("agent", "the agent's side, if it has a file of its own", metavar="AGENT", nargs="?")
    spans = "the same call's spans, to find the delay that they cannot see"
    audio.add_argument(
        "--trace", nargs="+", action="extend", default=[], metavar="TRACES", help=spans
    )
    audio.reads_traces(positional=False)
    audio.flag("--json", "print every figure as JSON")
    audio.file("--html", "also write a page with the waveforms, which holds each turn's sound")
    audio.file("--perfetto", "also write a trace with a speech track for each side")

    endpoint = command("endpoint", "audio", "the endpoint's delay, and the best gap of silence")
    endpoint.file("files", "recordings, or folders of them", metavar="WAV", nargs="+")
    endpoint.file("--refs", "each file's name, text, speech start (s) and speech end (s)")
    endpoint.add_argument("--gap", type=float, default=0.5, help="the gap in use, in seconds (0.5)")
    endpoint.file("-o --out", "where to write the JSON (default, without --sweep: endpoint.json)")
    endpoint.flag("--sweep", "weigh delay against callers cut off, over a range of gaps")
    gaps = "the gaps to sweep, in ms (%(default)s)"
    endpoint.add_argument("--gaps", default="200:1000:50", metavar="FROM:TO:STEP", help=gaps)
    most = "the share of utterances that may be cut off (%(default)s)"
    endpoint.add_argument("--max-cutoff-rate", type=float, default=0.02, metavar="SHARE", help=most)
    endpoint.file("--plot", "also draw the sweep, as SVG")
    endpoint.flag("--json", "print the sweep as JSON")
    endpoint.reads_recordings()

    run = command("run", "run", "trace an unchanged Pipecat or LiveKit app")
    run.file("--out", "folder for the spans", metavar="DIR", required=True)
    run.flag("--transcripts", "also record what was said")
    run.add_argument("app", nargs=argparse.REMAINDER, metavar="-- COMMAND", help="the app to run")

    serve = command("serve", "serve", "receive spans, and show a live dashboard and metrics")
    serve.file("--data", "folder for the store", metavar="DIR", required=True)
    serve.add_argument("--port", type=int, default=4318, help="(default: %(default)s)")
    serve.add_argument("--host", default="127.0.0.1", help="any but loopback needs a token")
    serve.add_argument("--token", help="demand this; OTELVOICE_TOKEN keeps it out of `ps`")
    serve.repeated("--allow-host", "NAME", "also answer to this name, as behind a proxy")
    serve.file("--budget", _BUDGET)
    serve.file("--map", "TOML that describes your own app's spans")
    serve.add_argument(
        "--retention", metavar="TIME", help="delete spans after this long, such as 7d"
    )
    serve.add_argument(
        "--max-gb", type=float, metavar="GB", help="delete the oldest spans past this"
    )

    load = command("load", "load", "latency against the number of concurrent streams")
    target = load.add_mutually_exclusive_group(required=True)
    target.add_argument("--chat", metavar="URL", help="an OpenAI-compatible chat server")
    target.add_argument("--speech", metavar="URL", help="an OpenAI-compatible speech server")
    target.add_argument(
        "--function", metavar="FILE.py:NAME", help="your own, which is given a turn"
    )
    load.file(
        "--out", "folder for the spans, the figures and the plot", metavar="DIR", required=True
    )
    load.setting("--streams", "1,8,32,64", "the levels to run")
    load.setting("--every", 5.0, "seconds from one turn of a stream to its next")
    load.setting("--duration", 30.0, "seconds at each level")
    load.setting("--timeout", 10.0, "seconds that a whole turn may take")
    load.add_argument("--within-ms", type=float, metavar="MS", help="the limit on p95 (1000)")
    load.file("--budget", _BUDGET)
    load.add_argument("--model", help="(default: the first that the server lists)")
    load.repeated("--text", "TEXT", "what to ask or to say; several are taken in turn")
    load.setting("--max-tokens", 40, "of a chat reply")
    load.setting("--voice", "alloy", "of the speech")
    load.setting("--rate", 24_000, "of the speech, in Hz")
    load.flag("--json", "print every figure as JSON")

    demo = command("demo", "demo", "trace a small voice agent with real models")
    demo.file("--out", "folder for the results", metavar="DIR", required=True)
    demo.add_argument("--llm-url", metavar="URL", help="an OpenAI-compatible server to use")
    demo.add_argument("--llm-model", metavar="NAME", help="the model to ask that server for")
    demo.file("--queries", "your own recordings of questions", metavar="DIR")
    demo.file("--kb", "your own paragraphs, in .txt or .md files", metavar="DIR")
    kind = demo.add_mutually_exclusive_group()
    kind.add_argument("--mode", choices=["eager"], help="add a third mode to serial and overlap")
    kind.add_argument("--levers", action="store_true", help="measure what each lever buys")
    behind = "run it behind a collector, the dashboard and Prometheus"
    kind.add_argument("--production", action="store_true", help=behind)
    demo.add_argument("--turns", type=int, default=16, help="with --production (%(default)s)")
    demo.flag("--exit", "with --production: stop after the last turn, and not at Ctrl-C")
    return top
