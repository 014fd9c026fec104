"""The one place where an error becomes an exit code."""

import gc
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from otelvoice._cli.arguments import parser
from otelvoice._cli.output import say
from otelvoice._support.errors import UserError


def main(arguments: Sequence[str] | None = None) -> int:
    if arguments is None:  # this is the whole process
        gc.set_threshold(100_000, 50, 100)  # spans come by the million, and form no cycles
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        options = parser().parse_args(arguments)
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
