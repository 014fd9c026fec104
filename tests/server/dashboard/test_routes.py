"""The routes on an imported store, against the commands on the same files."""

import random
import shutil
import socket
from collections import Counter
from contextlib import nullcontext
from dataclasses import replace
from types import SimpleNamespace

import psutil
import pytest
from starlette.requests import Request

from otelvoice._server.dashboard.pages import Pages
from otelvoice._support.encoding import encode_json
from otelvoice.analysis._sources.call_recordings import Recordings
from otelvoice.exporters._perfetto.details import Details

from support.programs import wait_until
from support.recorded import recorded_run
from support.server import serving, varied_calls
from support.stored import DATA
from support.traffic import Scenario

RECORDS = replace(Scenario(turns=9_000), extra_ms=200, where={"language": "ko"}).records(0)


@pytest.fixture(scope="module")
def turns_file(tmp_path_factory):
    RECORDS[3].text, RECORDS[3].attributes["Plan"] = "My purple unicycle is 100% broken", "trial"
    path = tmp_path_factory.mktemp("routes") / "turns.jsonl"
    path.write_bytes(b"\n".join(map(encode_json, RECORDS)))
    return path


@pytest.fixture(scope="module")
def server(turns_file):
    with serving(turns_file.with_name("data"), "--import", turns_file) as server:
        yield server


@pytest.mark.parametrize(
    "query",
    [
        "",
        f"where=language=ko&where=language=de&where=tier=t1&until={RECORDS[7_000].time:.0f}",
        "where=plan=trial",
        "where=status=no_reply",
        "where=conversation=call-7",
        "where=id=call-7-0",
    ],
)
def test_a_selection_gives_what_the_commands_give(server, turns_file, cli, query):
    flags = [f"--{pair}" for pair in query.split("&") if pair]
    assert server.json(f"/api/explain?{query}") == cli.json("explain", turns_file, *flags)
    report = cli.report(turns_file, *flags)
    assert server.report(query) == report
    page, wait = server.get(f"/?{query}").text, report["metrics"]["wait_ms"]
    assert f"{report['turns']['total']:,} turn" in page
    assert not wait["n"] or all(f"{wait[p]:,.0f}<small> ms" in page for p in ("p50", "p95"))


@pytest.mark.parametrize(
    "search", ["purple UNICYCLE", "broken purple", "call-7", "plan=trial", "ko", "*"]
)
def test_a_search_gives_what_show_gives(server, turns_file, cli, search):
    found = server.json("/api/calls", search=search, sort="worst", limit=20)
    assert found == cli.json("show", turns_file, "--search", search)
    first = {"call-7": "call-7", "*": None}.get(search, RECORDS[3].call_id)
    assert search == "ko" or next((call["id"] for call in found["calls"]), None) == first


def test_pages_of_calls_and_one_call(server):
    sizes = Counter(record.call_id for record in RECORDS)
    pages = [server.json("/api/calls", sort="turns", limit=700, page=n) for n in (1, 2, 3)]
    listed = [(call["id"], call["turns"]) for page in pages for call in page["calls"]]
    assert (dict(listed), [n for _, n in listed]) == (sizes, sorted(sizes.values(), reverse=True))
    late = server.json("/api/calls", since=f"{RECORDS[8_000].time:.0f}", order="asc")["calls"]
    assert all(
        call["turns"] == sizes[call["id"]] for call in late
    )  # whole, though some began earlier
    own = [record.heard_ms for record in RECORDS if record.call_id == "call-7"]
    assert [turn["heard_ms"] for turn in server.json("/api/call", id="call-7")["turns"]] == own


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("/?language=ko", 200, 'href="./?where=language%3Dko">Use it as the label'),
        ("/?since=soon", 200, "is not a time: write 2026-03-01T09:30"),
        ("/?since=1h&until=2h", 200, "The time ends before it begins."),
        ("/?where=langauge=ko", 200, "did you mean language?"),
        ("/?where=language=xx", 200, "Its values are de, en, es, fr, ko."),
        ("/?since=2099-01-01", 200, "The latest is from 2026-09-21"),
        ("/?by=conversation_id", 200, "The list of calls has the figures of each call."),
        ("/calls?sort=best", 200, "Calls cannot be sorted by"),
        ("/calls?page=999", 200, "There is no page 999."),
        ("/call?id=nobody", 404, "Search for it"),
        ("/api/call?id=nobody", 404, "no stored call"),
        ("/api/calls?serch=x", 400, "is not a parameter"),
        ("/api/calls?limit=0", 400, "a whole number"),
        ("/api/recording?id=../../turns", 404, "has a recording"),
    ],
)
def test_what_cannot_be_shown_says_why(server, path, status, words):
    reply = server.get(path)
    assert (reply.status_code, words in reply.text) == (status, True)


def test_work_for_a_client_that_has_left_stops(server):
    """A report on each of 9,000 turns would keep the route's one thread for many seconds."""
    process = psutil.Process(server.process.pid)
    before = process.cpu_times().user
    with socket.create_connection(("127.0.0.1", int(server.url.rpartition(":")[2]))) as client:
        client.sendall(b"GET /api/report?by=id HTTP/1.1\r\nHost: localhost\r\n\r\n")
        wait_until(lambda: process.cpu_times().user > before + 0.3)
    assert server.report("where=plan=trial")["turns"]["total"] == 1
    assert process.cpu_times().user < before + 4


def test_a_long_call_s_page_reads_the_spans_of_only_its_own_turns():
    turns, asked = [(record, None) for record in RECORDS[:1_200]], []

    def with_spans(some):
        asked.extend(some)
        return some, Details()

    reading = SimpleNamespace(call=lambda _: turns, with_spans=with_spans, notes=[])
    source = SimpleNamespace(default_since=None, reading=lambda: nullcontext(reading))
    scope = {"type": "http", "path": "/call", "query_string": b"id=a&page=3", "headers": []}
    page = Pages(source, None, Recordings([])).call(Request(scope))
    assert (asked, b'id="turn-1200"' in page.body) == (turns[1_000:], True)


def test_an_import_of_every_kind_of_input_counts_once(app, clock, cli, tmp_path):
    run, data = recorded_run(app, clock, tmp_path / "run"), tmp_path / "data"
    (tmp_path / "table.csv").write_text("e2e_ms,city\n900,Oslo\n900,Oslo\n700,Rome\n")
    traces = [run, tmp_path / "table.csv", DATA / "pipecat-seed1/spans.jsonl.gz"]
    expected, sizes = cli.report(*traces), []
    for _ in range(2):
        with serving(data, "--import", *traces) as server:
            assert server.report() == expected == cli.report(data)
            assert server.total("voice_turns_total") == 0
        sizes.append(sum(file.stat().st_size for file in data.glob("spans/*")))
    sound = (run / "recordings/a.wav").read_bytes()
    shutil.rmtree(run)
    shutil.rmtree(data / ".index")
    with serving(data) as server:
        assert (server.report(), sizes[0]) == (expected, sizes[1])
        part = server.get("/api/recording?id=call/1", headers={"Range": "bytes=100-199"})
        assert (part.status_code, part.content) == (206, sound[100:200])
    assert "cannot read" in cli.error("serve", "--data", data, "--port", 0, "--import", run)


def test_spans_take_the_place_of_their_imported_records(app, clock, cli, tmp_path):
    varied_calls(clock, random.Random(0), 3)
    spans = app.save(tmp_path / "spans.jsonl")
    (tmp_path / "turns.jsonl").write_text(cli("records", spans).out)
    with serving(tmp_path / "data", "--import", tmp_path / "turns.jsonl") as server:
        server.send(app.spans)
        assert server.report() == cli.report(spans)


def test_retention_removes_words_labels_and_recordings(app, clock, tmp_path):
    run, data = recorded_run(app, clock, tmp_path / "run"), tmp_path / "data"
    with serving(data, "--import", run, "--retention", "2s") as server:
        wait_until(lambda: not server.json("/api/calls", search="blue")["total"])
        assert "No turns to show yet" in server.get("/?where=language=ko").text
        wait_until(lambda: not list(data.glob(".recordings/*")))


def test_the_overview_gives_the_rate_of_cut_offs_where_it_is_measured(server, tmp_path):
    assert "Callers cut off" not in server.get("/").text
    records = Scenario(turns=40).records(0)
    answered = [record for record in records if record.status == "answered"][:20]
    for number, record in enumerate(answered):
        record.cut_off = number < 5
    (tmp_path / "turns.jsonl").write_bytes(b"\n".join(map(encode_json, answered)))
    with serving(tmp_path / "data", "--import", tmp_path / "turns.jsonl") as rude:
        assert 'Callers cut off</span><b class="warn">25%' in rude.get("/").text
