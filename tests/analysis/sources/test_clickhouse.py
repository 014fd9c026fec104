"""Spans in ClickHouse give what the same spans give in files."""

import random
import shutil

import pytest
from opentelemetry import trace

from otelvoice._tracing import clock as clock_module
from otelvoice.analysis._sources.clickhouse.connection import Connection
from otelvoice.analysis._sources.tables.records import parse_record
from otelvoice.analysis._turns.labels import FIELDS, label
from otelvoice.exporters import OTLPJsonLinesExporter
from otelvoice.exporters._sdk import from_sdk

from support.app import EPOCH_MS, App, FakeClock, plain_turn
from support.clickhouse import insert, make_table
from support.programs import free_port
from support.server import varied_calls
from support.stored import DATA, stored_spans
from support.views import VIEWS, assert_shows

ODD = "it's'); DROP TABLE otel_traces; -- {x:String} \\ é"
NEEDS_EACH_TURN = {"segments": {}, "tail": None, "patterns": [], "overrun": None}
NEEDS_EACH_TURN |= {"advice": [], "path": {}}


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    app, clock, files = App(), FakeClock(), tmp_path_factory.mktemp("files")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(trace, "_TRACER_PROVIDER", app.provider)
        patch.setattr(clock_module, "perf_counter_ns", lambda: clock.monotonic)
        patch.setattr(clock_module, "time_ns", lambda: clock.wall)
        varied_calls(clock, random.Random(4), 60)
        for _ in range(3):
            plain_turn(clock, language=ODD)
    kept = [span for number, span in enumerate(app.spans) if number % 211]  # some are lost
    OTLPJsonLinesExporter(files / "own.jsonl").export(kept)
    spans = list(map(from_sdk, kept))
    for call in ("pipecat-seed1", "livekit-seed1"):
        shutil.copy(DATA / call / "spans.jsonl.gz", files / f"{call}.gz")
        spans += stored_spans(call)
    client, url = make_table(tmp_path_factory.mktemp("clickhouse"))
    insert(client, spans)
    insert(client, spans[::3])
    yield files, url
    client.close()


@pytest.mark.parametrize(
    "flags",
    [
        [],
        ["--by", "language", "--budget", "call-centre"],
        ["--where", "tier=1", "--where", "language=ko"],
        ["--where", f"language={ODD}"],
        ["--where", "interrupted=True"],
        ["--where", "status=no_reply"],
        ["--where", "framework=livekit"],
        ["--since", EPOCH_MS + 300_000, "--until", EPOCH_MS + 900_000],
    ],
    ids=str,
)
def test_reports_equal_those_of_files(cli, stored, flags):
    files, url = stored
    expected = cli.report(files, *flags)
    assert cli.report(url, *flags) == expected
    in_database = cli.report(f"{url}&fetch_turns=0", *flags)
    assert in_database in (expected, expected | NEEDS_EACH_TURN)


@pytest.mark.parametrize("key", [*FIELDS, "conversation", "service.name", "TIER"])
def test_each_field_selects_the_same_turns_in_the_database(cli, stored, key):
    files, url = stored
    record = next(r for r in cli.records(files, "--where=tier=1") if r["status"] == "answered")
    where = f"--where={key}={label(parse_record(record), key)}"
    in_database = cli.report(f"{url}&fetch_turns=0", where)
    assert in_database["turns"]["answered"]
    assert in_database["metrics"] == cli.report(files, where)["metrics"]


@pytest.mark.parametrize("option", ["", "&fetch_turns=0"])
@pytest.mark.parametrize("view", VIEWS)
def test_every_view(cli, stored, tmp_path, option, view):
    assert_shows(cli, view, stored[1] + option, tmp_path)


def test_only_the_turns_that_were_revised_or_broken_cross_the_wire(cli, stored, monkeypatch):
    stream, rows = Connection.stream, []

    def counted(connection, sql):
        assert "DROP" not in sql
        for row in stream(connection, sql):
            rows.append(len(row) == 14)
            yield row

    monkeypatch.setattr(Connection, "stream", counted)
    assert cli.report(stored[1], "--where", f"language={ODD}")["turns"]["total"] == 3
    assert 0 < sum(rows) < 30
    rows.clear()
    assert cli.report(f"{stored[1]}&fetch_turns=0", "--where", "service=shop")["tail"] is None
    assert sum(rows) < 1_000  # of 2,600


def test_the_other_commands_read_it_too(cli, stored):
    files, url = stored

    def figures(records):
        return [{k: v for k, v in record.items() if k != "attributes"} for record in records]

    assert figures(cli.records(url)) == figures(cli.records(files))
    assert cli("check", f"{url}&fetch_turns=0", "--budget", "sub-second").code == 1
    assert cli.json("compare", url, files)["verdict"] == "unclear"


def test_errors_name_the_cause_and_no_password(cli, stored):
    line = cli.error("report", f"clickhouse://me:secret@127.0.0.1:{free_port()}/otel")
    assert ("refused" in line, "secret" in line) == (True, False)
    assert "missing" in cli.error("report", f"{stored[1]}&table=missing")
    assert "no turns in" in cli.error("report", stored[1], "--where", "language=fr")
