"""Parses the command line, runs the command, and turns any error into an exit code."""

import gc
import io
import mmap
import os
import sys
import traceback
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from types import ModuleType

from otelvoice._cli.arguments import Parser
from otelvoice._cli.commands import COMMANDS
from otelvoice._cli.output import say
from otelvoice._support.errors import UserError
from otelvoice._support.version import VERSION

_NUMPY_BYTES = 112 * 2**20  # of address space, to load it with one thread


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
        _load_numpy_within_limits()
        code: int = options.run(options)
        sys.stdout.flush()
        return code
    except BrokenPipeError:  # as in `otelvoice records run | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (UserError, OSError) as error:
        problem = str(error)
    except MemoryError:  # said below, once the memory that the traceback holds is free
        problem = "out of memory. Give it less input at a time, or more memory"
    except KeyboardInterrupt:
        return 130
    except SystemExit:
        raise
    except BaseException as error:  # Python's own exit code, 1, would read as "over budget"
        place = traceback.extract_tb(error.__traceback__)[-1]
        what = " ".join(traceback.format_exception_only(error)[-1].split())[:500]
        problem = f"otelvoice has crashed at {place.filename}, line {place.lineno}: {what}"
        if sys.flags.dev_mode:
            traceback.print_exc()
    with suppress(Exception):  # standard error may be closed or full
        say(f"error: {problem}")
    return 2


def _load_numpy_within_limits() -> None:
    """Its OpenBLAS takes memory for each core as it loads, and exits with 1 if that fails."""
    if sys.platform == "win32" or "numpy" in sys.modules:
        return
    import resource

    limits = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    if all(limit == resource.RLIM_INFINITY for limit in limits):
        return
    try:
        mmap.mmap(-1, _NUMPY_BYTES, mmap.MAP_PRIVATE).close()
    except OSError:
        raise MemoryError from None
    is_set = "OPENBLAS_NUM_THREADS" in os.environ
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    import_module("numpy")
    if not is_set:
        del os.environ["OPENBLAS_NUM_THREADS"]  # an app that we start must not inherit it
