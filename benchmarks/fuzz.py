"""Fuzzes the readers, and all that follows them, with atheris. Keep each find as a test.

Usage: fuzz.py CORPUS_FOLDER -max_total_time=300
Put any small files of your own in the folder first, such as a workbook or a Parquet file.
"""

import contextlib
import gzip
import io
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["otelvoice"]):
    import otelvoice.analysis  # noqa: F401 - `main` would load it later, uninstrumented
    from otelvoice._cli.main import main
    from otelvoice._server.receive.accept import accept
    from otelvoice._server.receive.signals import TRACES
    from otelvoice._server.refusal import Refused
    from otelvoice._server.store.folder import spans_in
    from otelvoice._server.store.log import Encoding
    from otelvoice._support.errors import UserError
    from otelvoice.analysis._recordings.references import References
    from otelvoice.analysis._sources.column_options import ColumnOptions
    from otelvoice.analysis._sources.map_file import read_map

from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from traffic import sample_spans

from support.shapes import SHAPES
from support.stored import DATA

INPUT = Path(tempfile.mkdtemp(), "input")
COMMANDS = (
    ["report", "--by=status"],
    ["perfetto"],
    ["records", "--csv"],
    ["whatif"],
    ["report", "--json", "--column=wait_ms=total+ttft", "--column=speech_end=timestamp"],
)


def one_input(data):
    INPUT.write_bytes(data)
    command = COMMANDS[len(data) % len(COMMANDS)]
    with (
        contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO())),
        contextlib.redirect_stderr(io.StringIO()) as errors,
    ):
        assert main([*command, str(INPUT)]) in (0, 2)
    assert "has crashed" not in errors.getvalue(), errors.getvalue()
    with contextlib.suppress(UserError):
        References(INPUT)
    with contextlib.suppress(UserError):
        ColumnOptions.of([data[:80].decode(errors="replace"), *read_map(INPUT).columns])
    for encoding in (Encoding.PROTOBUF, Encoding.JSON):
        with contextlib.suppress(Refused):
            accepted = accept(TRACES, data, encoding)
            assert not accepted.spans or len(spans_in(accepted.message, encoding)) == accepted.spans


def seed(corpus):
    corpus.mkdir(exist_ok=True)
    (corpus / "protobuf").write_bytes(encode_spans(sample_spans(1)[:7]).SerializeToString())
    (corpus / "csv").write_text("id;e2e_ms;stages.endpoint;city\nq1;900,5;400;Oslo\n")
    (corpus / "record").write_text('{"id":"q","heard_ms":9,"at":{"endpoint":4},"path":{"llm":9}}\n')
    (corpus / "refs").write_text("q0\tHello\t0.5\t2\n")
    (corpus / "map").write_text('[columns]\nwait_ms = "a+b:s"\n')
    for number, text in enumerate(SHAPES):
        (corpus / f"shape{number}").write_text(text)
    for number, path in enumerate(path for path in DATA.rglob("*") if path.is_file()):
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        (corpus / str(number)).write_bytes(content[:12_000])


if __name__ == "__main__":
    seed(Path(sys.argv[1]))
    atheris.Setup([sys.argv[0], "-max_len=12000", *sys.argv[1:]], one_input)
    atheris.Fuzz()
