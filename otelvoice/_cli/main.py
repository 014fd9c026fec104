"""Parses the command line, runs the command, and turns any error into an exit code."""

import gc
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from types import ModuleType

from otelvoice._cli.arguments import Parser
from otelvoice._cli.commands import COMMANDS
from otelvoice._cli.output import say
from otelvoice._support.errors import UserError
from otelvoice._support.version import VERSION


def command_module(name: str) -> ModuleType:
    return import_module(f"otelvoice._cli.commands.{name}")


def parser() -> Parser:
    top = Parser(prog="otelvoice", description="How long a voice agent's callers waited, and why.")
    top.add_argument("--version", action="version", version=f"otelvoice {VERSION}")
    commands = top.add_subparsers(metavar="COMMAND", required=True)
    for name in COMMANDS:
        module = command_module(name)
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        command.set_defaults(run=module.run)
        module.add_arguments(command)
    return top


def main(arguments: Sequence[str] | None = None) -> int:
    if arguments is None:  # this is the whole process
        gc.set_threshold(100_000, 50, 100)  # spans come by the million, and form no cycles
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        options = parser().parse_args(arguments)
        code: int = options.run(options)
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
