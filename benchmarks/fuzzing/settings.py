"""Budgets, maps, call scripts, --column, reference lists, and the JSON beside a recording."""

import contextlib
import tempfile
from pathlib import Path

from otelvoice._caller.clips import cough
from otelvoice._caller.script import load_script
from otelvoice._support.errors import UserError
from otelvoice.analysis._recordings.options import about
from otelvoice.analysis._recordings.references import References
from otelvoice.analysis._results.budget import load_budget
from otelvoice.analysis._sources.column_options import ColumnOptions
from otelvoice.analysis._sources.map_file import read_map

INPUT = Path(tempfile.mkdtemp(), "input.json")
EXAMPLES = Path(__file__).parents[2] / "examples"
PARSERS = (
    load_budget,
    lambda path: ColumnOptions.of(read_map(path).columns),
    lambda path: ColumnOptions.of([path.read_bytes()[:80].decode(errors="replace")]),
    lambda path: load_script(path, lambda _: cough()),
    References,
    about,
)


def seeds():
    yield from (path.read_bytes() for path in EXAMPLES.rglob("*.toml"))
    yield '[columns]\nwait_ms = "a+b:s"\n'
    yield '[[step]]\ntext = "a"\npause_ms = 9\n[[step]]\ncough_ms = 1\nsound = "~/a"\n'
    yield "wait_ms=a+b:s"
    yield "q0\tHello\t0.5\t2\n"
    yield '{"conversation_id":"c","start_unix_ms":1779221007000}'


def one_input(data):
    INPUT.write_bytes(data)
    for parse in PARSERS:
        with contextlib.suppress(UserError):
            parse(INPUT)
