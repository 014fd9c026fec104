"""The same spans or records, in each format, give the same records."""

import csv
import json

import pytest
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans

from otelvoice.analysis._sources.files.zipkin import annotation_event
from otelvoice.analysis._sources.input_file import InputFile
from otelvoice.analysis._sources.read import read

from support.app import plain_turn
from support.programs import shared
from support.stored import DATA, unzipped
from support.views import VIEWS, assert_shows


def to_the_microsecond(value):
    if isinstance(value, dict):
        return {key: to_the_microsecond(inner) for key, inner in value.items()}
    return pytest.approx(value, abs=0.005, rel=0) if isinstance(value, float) else value


@pytest.mark.parametrize(
    ("call", "file"),
    [
        (call, file.name)
        for call in ("pipecat-seed1", "livekit-seed1", "format-1")
        for file in sorted((DATA / call).glob("*.gz"))
        if file.name != "spans.jsonl.gz"
    ],
)
def test_real_files(cli, call, file):
    expected = cli.records(next((DATA / call).glob("spans.jsonl*")))
    result = cli("records", DATA / call / file)
    assert result.err == ""
    assert list(map(json.loads, result.out.splitlines())) == list(map(to_the_microsecond, expected))


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize(
    "file",
    [*sorted((DATA / "pipecat-seed1").glob("*.gz")), "records", "csv"],
    ids=lambda file: getattr(file, "name", file),
)
def test_every_view_of_every_format(cli, tmp_path, file, view):
    if isinstance(file, str):
        out = cli("records", DATA / "pipecat-seed1", *["--csv"] * (file == "csv")).out
        (file := tmp_path / "turns").write_text(out, "utf-8")
    assert_shows(cli, view, file, tmp_path)


def test_a_folder_with_every_format_counts_each_turn_once(cli):
    assert cli.report(DATA / "pipecat-seed1")["turns"]["total"] == 10


@pytest.mark.parametrize("prefixed", [False, True])
def test_joined_protobuf_messages_and_a_torn_last_one(app, clock, tmp_path, cli, prefixed):
    content, records = b"", []
    for _ in range(3):
        app.clear()
        records.append(plain_turn(clock).record())
        message = encode_spans(app.spans).SerializeToString()
        content += len(message).to_bytes(4, "big") * prefixed + message
    (tmp_path / "whole").write_bytes(content)
    (tmp_path / "torn").write_bytes(content[:-50])
    assert (cli.records(tmp_path / "whole"), cli.records(tmp_path / "torn")) == (
        records,
        records[:2],
    )
    assert "message 3 is cut short" in cli("records", tmp_path / "torn").err


def test_console_output_among_log_lines(tmp_path, cli):
    logs = ["[INFO] started {", '{"level": "info"}', '  File "bot.py", line 3', "[1, 2", "{x} done"]
    lines = unzipped("pipecat-seed1/console.txt.gz").decode().splitlines()
    for number, place in enumerate(range(len(lines), -1, -37)):
        lines.insert(place, logs[number % len(logs)])
    (tmp_path / "bot.log").write_text("\n".join(lines))
    result = cli("records", tmp_path / "bot.log")
    assert (result.out, result.err) == (
        cli("records", DATA / "pipecat-seed1/console.txt.gz").out,
        "",
    )


def test_a_torn_console_span_is_named_by_its_line(tmp_path, cli):
    text = unzipped("pipecat-seed1/console.txt.gz").decode()
    (tmp_path / "bot.log").write_text(text + '{\n    "name": "llm",\n')
    line = text.count("\n") + 1
    assert f"line {line} skipped: it is cut short" in cli("records", tmp_path / "bot.log").err


@pytest.mark.parametrize("text", ['{"go": {"n": 1}}', '"go":{"n":1}', 'go|{"n":1}|0'])
def test_events_in_zipkin_annotations(text):
    event = annotation_event(text, 5)
    assert (event.name, event.time, event.attributes) == ("go", 5000, {"n": 1})


def public_spans(name):
    with shared(f"outside/traces/{name}").open("rb") as file:
        spans = read(InputFile(name, file, pytest.fail))
        return sorted((s.trace_id, s.span_id, s.parent_id or "", s.name) for s in spans)


def test_public_samples(cli):
    assert public_spans("otlp-multi.jsonl") == public_spans("jaeger-ui-trace.json") != []
    for name in ("zipkin-yelp.json", "zipkin-skew.json"):
        listed = json.loads(shared(f"outside/traces/{name}").read_text())
        assert len(public_spans(name)) == sum("timestamp" in span for span in listed)
        assert "--map" in cli.error("report", shared(f"outside/traces/{name}"))


@pytest.mark.parametrize(
    "text",
    [
        "id,e2e_ms,city\na,1234.5,Zürich\nb,,\n",
        "ID;E2E_MS;city\r\na;1234,5;Zürich\r\n;;\r\nb;n/a;\r\n",
        'Monday\n\nsep=,\nid, e2e (ms), city\na,"1,234.5",Zürich\nb,NaN,\n',
        "id\te2e_ms\tattributes.city\na\t1234.5 ms\tZürich\nb\tnull\t\n",
        ",id,e2e_ms,attributes\n0,a,1234.5,{'city': 'Zürich'}\n1,b,,{}\n",
        "id;e2e_ms;city;\na;1.234,5;Zürich;\nb;;;\n",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_csv_as_people_save_it(tmp_path, cli, text, encoding):
    (tmp_path / "turns").write_bytes(text.encode(encoding))
    found = [(r["id"], r["status"], r["e2e_ms"], r["attributes"]) for r in cli.records(tmp_path)]
    assert found == [("a", "answered", 1234.5, {"city": "Zürich"}), ("b", "incomplete", None, {})]


def test_a_short_csv_in_utf_8_is_not_taken_for_windows_1252(tmp_path, cli):
    (tmp_path / "t").write_text(
        "id,e2e_ms,unit\nq0,243,€\nq1,1825,€\nq2,140,ok\nq3,580,€\n", "utf-8"
    )
    assert cli.records(tmp_path / "t")[0]["attributes"] == {"unit": "€"}


def test_csv_of_whole_records(tmp_path, cli):
    records = cli.records(DATA / "livekit-seed1/spans.jsonl.gz")
    with (tmp_path / "turns.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, records[0])
        writer.writeheader()
        writer.writerows(records)
    assert cli.records(tmp_path / "turns.csv") == records


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id;e2e_ms\na;950\nb;1.234\n", "line 3: 1.234 could have a decimal mark"),
        ('id,e2e_ms\na,"1,234"\n', "line 2: 1,234 could have a decimal mark"),
        ("id;e2e_ms\na;950,5\nb;950.5\n", "some a decimal comma"),
        ("id,e2e_ms,E2E_ms\na,1,2\n", "two columns"),
    ],
)
def test_ambiguous_csv_is_refused(tmp_path, cli, text, message):
    (tmp_path / "turns.csv").write_text(text)
    assert message in cli.error("report", tmp_path / "turns.csv")


def test_a_total_row_is_no_turn_and_a_label_is_found_in_any_case(tmp_path, cli):
    (tmp_path / "turns.csv").write_text("id,e2e_ms,CITY\na,900,x\nb,100,x\nTotal,1000,\n")
    (group,) = cli.report(tmp_path, "--by", "city")["groups"]
    assert (group["by"], group["turns"]["total"]) == ({"city": "x"}, 2)


def test_a_bad_row_costs_only_itself(tmp_path, cli):
    (tmp_path / "turns.csv").write_text("id,e2e_ms,city\na,900,x\nb,fast,x\nc,9,50,x\nd,9")
    result = cli("records", tmp_path / "turns.csv")
    assert len(result.out.splitlines()) == 1
    assert [f"line {number} skipped" in result.err for number in (3, 4, 5)] == [True] * 3
