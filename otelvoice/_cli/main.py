"""The arguments of every command, and the one place where an error becomes an exit code."""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import NoReturn

from otelvoice._cli.output import say
from otelvoice._model.errors import UserError
from otelvoice._model.version import VERSION


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        options = _parser().parse_args(arguments)
        # Imported only now, so that --help and the light commands start quickly.
        module, function = options.run.split(":")
        code: int = getattr(import_module(f"otelvoice._cli.{module}"), function)(options)
        sys.stdout.flush()
        return code
    except BrokenPipeError:  # as in `otelvoice records run | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (UserError, OSError) as error:
        say(f"error: {error}")
        return 2
    except KeyboardInterrupt:
        return 130


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message} (see `{self.prog} --help`)")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="otelvoice",
        description="How long a voice agent's callers waited, and what for.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"otelvoice {VERSION}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)

    def command(
        name: str, run: str, summary: str, *, traces: bool = True
    ) -> argparse.ArgumentParser:
        # No abbreviations: a later flag would break the scripts that used them.
        sub = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        sub.set_defaults(run=run)
        if traces:
            sub.add_argument(
                "traces",
                nargs="+",
                metavar="TRACES",
                help="files and folders of spans or turn records; - for standard input",
            )
            sub.add_argument(
                "--where",
                action="append",
                default=[],
                metavar="KEY=VALUE",
                help="only the turns with this label; may be repeated",
            )
            sub.add_argument(
                "--map", type=Path, metavar="FILE", help="TOML that describes your own app's spans"
            )
        return sub

    report = command("report", "analyse:report", "percentiles of the wait and of its stages")
    report.add_argument(
        "--by",
        action="append",
        default=[],
        metavar="ATTR",
        help="group by a label; may be repeated",
    )
    report.add_argument("--budget", type=Path, metavar="FILE", help="show overruns of this budget")
    report.add_argument("--json", action="store_true", help="print every figure as JSON")

    check = command("check", "analyse:check", "exit 0 if within a budget, 1 if over")
    check.add_argument("--budget", type=Path, metavar="FILE", required=True, help="a TOML budget")

    command("records", "analyse:records", "turn records as JSON lines, in time order")

    perfetto = command("perfetto", "analyse:perfetto", "a trace to open in Perfetto")
    perfetto.add_argument(
        "-o",
        "--out",
        type=Path,
        metavar="FILE",
        help="where to write it (default: standard output)",
    )

    run = command("run", "run:run", "trace an unchanged Pipecat or LiveKit app", traces=False)
    run.add_argument("--out", type=Path, metavar="DIR", required=True, help="folder for the spans")
    run.add_argument("--transcripts", action="store_true", help="also record what was said")
    run.add_argument(
        "app", nargs=argparse.REMAINDER, metavar="-- COMMAND", help="such as: python bot.py"
    )

    demo = command("demo", "demo:demo", "trace a small voice agent with real models", traces=False)
    demo.add_argument("--out", type=Path, metavar="DIR", required=True, help="folder for results")
    demo.add_argument(
        "--llm-url", metavar="URL", help="an OpenAI-compatible server, in place of the built-in LLM"
    )
    demo.add_argument("--llm-model", metavar="NAME", help="the model to ask that server for")
    return parser
