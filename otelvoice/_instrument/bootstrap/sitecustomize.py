"""Starts tracing before the app's first line, and then runs the `sitecustomize` that this hides."""

import os
import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec

_HERE = os.path.dirname(os.path.abspath(__file__))


def _start_tracing() -> None:
    try:
        from otelvoice._instrument.frameworks import instrument_child
    except ImportError as error:
        print(f"otelvoice: {sys.executable} is not traced: {error}", file=sys.stderr)
    else:
        instrument_child()


def _run_the_hidden_one() -> None:
    spec = PathFinder.find_spec("sitecustomize", sys.path)
    if spec and spec.loader:
        sys.modules["sitecustomize"] = module = module_from_spec(spec)
        spec.loader.exec_module(module)


if __name__ == "sitecustomize":
    sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != _HERE]
    try:
        _run_the_hidden_one()  # first, because it may set up the app's own tracing
    finally:
        _start_tracing()
