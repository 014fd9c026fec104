"""OTEL_* variables that are wrong, or that leave no room for a turn."""

import json

import pytest

from support.cli import read_lines
from support.programs import run_app

INVALID = {
    "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT": "abc",
    "OTEL_ATTRIBUTE_COUNT_LIMIT": "-1",
    "OTEL_SPAN_EVENT_COUNT_LIMIT": "1.5",
    "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT": "4k",
    "OTEL_PROPAGATORS": "tracecontext,absent",
    "OTEL_PYTHON_TRACER_PROVIDER": "absent",
    "OTEL_PYTHON_METER_PROVIDER": "absent",
    "OTEL_METRIC_EXPORT_INTERVAL": "0",
    "OTEL_METRICS_EXEMPLAR_FILTER": "some",
}
APP = """
    import json
    otelvoice.configure("run")
    with otelvoice.turn("t") as turn:
        turn.endpoint(silence_ms=300)
        list(turn.stream("tts", [b"audio"]))
        turn.mark("playback_start")
        turn.mark("playback_stop")
    otelvoice.shutdown()
    print(json.dumps(otelvoice.dropped()))
"""


@pytest.mark.parametrize("first_line", ["", "    import otelvoice.exporters"])
def test_an_invalid_value_is_named_and_ignored(tmp_path, first_line):
    out, err = run_app(tmp_path, first_line + APP, OTEL_METRICS_EXPORTER="console", **INVALID)
    assert ("voice.turns" in out, out.splitlines()[-1]) == (True, "{}")
    assert sorted(line.split()[1].split("=")[0] for line in err.splitlines()) == sorted(INVALID)
    assert read_lines(tmp_path / "run/turns.jsonl")[0]["status"] == "answered"


def test_values_that_the_sdk_itself_checks_raise_nothing(tmp_path):
    names = "TRACES_SAMPLER RESOURCE_ATTRIBUTES EXPERIMENTAL_RESOURCE_DETECTORS PYTHON_CONTEXT"
    names += " EXPORTER_OTLP_TIMEOUT EXPORTER_OTLP_COMPRESSION EXPORTER_OTLP_PROTOCOL SDK_DISABLED"
    wrong = {f"OTEL_{name}": "abc" for name in names.split()}
    run_app(tmp_path, APP, OTEL_EXPORTER_OTLP_ENDPOINT="abc", **wrong)
    assert read_lines(tmp_path / "run/turns.jsonl")[0]["status"] == "answered"


@pytest.mark.parametrize("folder", ["5", '"a\\0b"'])
def test_a_folder_that_cannot_be_is_a_warning(tmp_path, folder):
    assert "otelvoice: " in run_app(tmp_path, f"otelvoice.configure({folder}); one_turn()")[1]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("OTEL_ATTRIBUTE_COUNT_LIMIT", "4"),
        ("OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT", "10"),
        ("OTEL_SPAN_EVENT_COUNT_LIMIT", "1"),
    ],
)
def test_a_limit_that_cuts_a_turn_is_named_everywhere(tmp_path, cli, name, value):
    out, err = run_app(tmp_path, APP, **{name: value})
    (record,) = cli.records(tmp_path / "run")
    assert record["status"] == "incomplete"
    assert f"{name}={value}" in err
    assert name in " ".join(json.loads(out))
    assert name in " ".join(record["problems"])
    assert name in cli("report", tmp_path / "run").out


def test_a_limit_on_length_is_named(tmp_path):
    _, err = run_app(tmp_path, APP, OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT="2")
    assert "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT=2 cuts" in err
