"""The frameworks' stored spans, and ways to make them tell of other calls."""

import gzip
import io

from otelvoice._assembly.assembler import Assembler
from otelvoice._frameworks import dialects
from otelvoice._model.build import build_record
from otelvoice.analysis._sources.input_file import InputFile
from otelvoice.analysis._sources.read import read

from support.programs import ROOT

DATA = ROOT / "tests/data"


def unzipped(name):
    return gzip.decompress((DATA / name).read_bytes())


def stored_spans(call):
    """In order of start."""
    source = InputFile(
        call, io.BytesIO(next((DATA / call).glob("spans.jsonl*")).read_bytes()), print
    )
    return sorted(read(source), key=lambda span: span.start)


def named(spans, name):
    return [span for span in spans if span.name == name]


def assemble(spans):
    assembler = Assembler(dialects())
    for span in spans:
        assembler.add(span)
    records = sorted(map(build_record, assembler.turns()), key=lambda record: record.time)
    return [record.to_dict() for record in records]
