"""The readers of spans, tables, logs and calls, and all that follows them."""

import contextlib
import gzip
import io
import tempfile
from pathlib import Path

from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from traffic import sample_spans

import otelvoice.analysis  # noqa: F401 - `main` would load it later, uninstrumented
from otelvoice._cli.main import main

from support.shapes import SHAPES
from support.stored import DATA

INPUT = Path(tempfile.mkdtemp(), "input")
COMMANDS = (
    ["report", "--by=status"],
    ["perfetto"],
    ["records", "--csv"],
    ["whatif"],
    ["show"],
    ["explain"],
    ["report", "--json", "--column=wait_ms=total+ttft", "--column=speech_end=timestamp"],
)


def seeds():
    yield encode_spans(sample_spans(1)[:7]).SerializeToString()
    yield from SHAPES
    for path in (path for path in DATA.rglob("*") if path.is_file()):
        yield gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()


def one_input(data):
    INPUT.write_bytes(data)
    errors = io.StringIO()
    with (
        contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO())),
        contextlib.redirect_stderr(errors),
    ):
        code = main([*COMMANDS[len(data) % len(COMMANDS)], str(INPUT)])
    assert code in (0, 2)
    assert "has crashed" not in errors.getvalue(), errors.getvalue()
