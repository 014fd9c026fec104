"""Odd and damaged OTLP must be read in columns as it is span by span."""

import base64
import json
import math
import random
import re

import pytest
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans

from otelvoice.analysis._sources.spans import store
from otelvoice.exporters import OTLPJsonLinesExporter

from support.server import varied_calls

INDEX = rb'\{"key":"voice.index","value":(\{.*?\})\}'


def base64_id(found):
    return found[1] + base64.b64encode(bytes.fromhex(found[2].decode()))


# Each is made to the lines of some of the turns.
CHANGES = {
    "spaces": lambda line: json.dumps(json.loads(line)).encode(),
    "value before key": lambda line: re.sub(INDEX, rb'{"value":\1,"key":"voice.index"}', line),
    "escaped key": lambda line: line.replace(b'"language"', b'"\\u006canguage"'),
    "another key of that length": lambda line: line.replace(b'"language"', b'"Language"'),
    "a key twice": lambda line: line.replace(b'"key":"Tier"', b'"key":"language"'),
    "no value": lambda line: re.sub(rb'"Tier","value":\{.*?\}', b'"Tier"', line),
    "a list": lambda line: line.replace(
        b'{"stringValue":"en"}', b'{"arrayValue":{"values":[{"intValue":"1"}]}}'
    ),
    "nulls": lambda line: line.replace(b'"kind":1', b'"status":null'),
    "ids in base64": lambda line: re.sub(rb'(Id":")(\w+)', base64_id, line),
    "ids in capitals": lambda line: re.sub(rb'(?<=Id":")\w+', lambda id: id[0].upper(), line),
    "old name": lambda line: line.replace(b"scopeSpans", b"instrumentationLibrarySpans"),
    "not UTF-8": lambda line: line.replace(b'"en"', b'"\xe9n"'),
    "bad number": lambda line: line.replace(b'"intValue":"3"', b'"intValue":"three"'),
    "bad pair": lambda line: re.sub(INDEX, b"7", line, count=1),
    "bad time": lambda line: line.replace(b'"endTimeUnixNano":"', b'"endTimeUnixNano":"-', 1),
    "cut short": lambda line: line[:-40],
}


@pytest.fixture
def both_ways(cli, save, monkeypatch):
    def read(content):
        results = []
        for spans_first in (math.inf, 0):
            monkeypatch.setattr(store, "_SPANS_WORTH_PROCESSES", spans_first)
            results.append(cli("records", save(content)))
        assert results[0] == results[1]
        return results[0]

    monkeypatch.setattr("otelvoice.analysis._sources.query.usable_processes", lambda: 1)
    return read


@pytest.fixture
def batches(app, clock):
    varied_calls(clock, random.Random(1), 4)
    return [app.spans[start : start + 10] for start in range(0, len(app.spans), 10)]


@pytest.mark.parametrize("change", CHANGES)
def test_json(both_ways, batches, tmp_path, change):
    for batch in batches:
        OTLPJsonLinesExporter(tmp_path / "spans").export(batch)
    lines = (tmp_path / "spans").read_bytes().splitlines()
    changed = [CHANGES[change](line) if n % 3 == 1 else line for n, line in enumerate(lines)]
    assert changed != lines
    assert len(both_ways(b"\n".join(changed)).out.splitlines()) >= 15


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b"language", b"Language"),
        (b"\n\x02en", b"\n\x02\xe9n"),
        (b"\n\x02en", b"\n\x7fen"),
        (b"asr_final", b"asr_fin\xe9l"),
    ],
)
def test_protobuf(both_ways, batches, old, new):
    messages = [encode_spans(batch).SerializeToString() for batch in batches]
    changed = [m.replace(old, new) if n % 3 == 1 else m for n, m in enumerate(messages)]
    assert changed != messages
    assert both_ways(b"".join(len(m).to_bytes(4, "big") + m for m in changed)).out
