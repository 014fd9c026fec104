"""The status follows the table, and is never green for want of data."""

import random
import socket
import subprocess
import threading
import time
from pathlib import Path

import pytest
import requests
from google.rpc.status_pb2 import Status
from playwright.sync_api import expect

import otelvoice
from otelvoice.analysis._results.budget import load_budget
from otelvoice.exporters._sdk import from_sdk

from support.app import plain_turn, work
from support.clickhouse import insert, make_table
from support.database_server import PATIENT, serving_database
from support.own_spans import span
from support.programs import ROOT, free_port, http_server, wait_until
from support.recorded import check_call_page, recorded_run
from support.server import serving, varied_calls
from support.stored import stored_spans

SECRET = "s3cr3t"


@pytest.fixture(scope="module")
def engine(tmp_path_factory):
    client, url = make_table(tmp_path_factory.mktemp("clickhouse"))
    yield client, url
    client.close()


@pytest.fixture
def table(engine, app):
    """Returns the URL, and a function that stores the app's new spans."""
    client, url = engine
    client.command("TRUNCATE TABLE otel.otel_traces")

    def store(spans=None):
        insert(client, spans or map(from_sdk, app.spans))
        app.clear()

    return url + PATIENT, store


@pytest.fixture
def now(clock, monkeypatch):
    """The server's time of day follows the app's clock, however slow the machine is."""
    monkeypatch.setattr(time, "time", lambda: clock.wall / 1e9)


def status_of(server):
    found = server.json("/api/health")
    return found["status"], found["title"]


@pytest.mark.usefixtures("now")
def test_from_empty_to_healthy_to_unanswered_to_silent(table, app, clock):
    url, store = table
    with serving_database(url) as server:
        assert status_of(server) == ("warn", "No turns yet")
        assert "has no turn" in server.get("/").text
        for _ in range(30):
            plain_turn(clock)
        store()
        assert status_of(server) == ("good", "Calls are being answered")
        for number in range(5):  # their own spans have yet to come
            with otelvoice.turn(conversation=f"c{number}") as turn:
                turn.endpoint(silence_ms=300)
                work(turn, clock, "llm", 3_000)
        late = list(map(from_sdk, app.spans))
        store([each for each in late if each.name != "voice.turn"])
        assert status_of(server)[0] == "good"
        assert server.report()["turns"]["incomplete"] == 5
        store([each for each in late if each.name == "voice.turn"])
        assert status_of(server) == ("bad", "No turn is being answered")
        assert server.total("otelvoice_problem", kind="no_answers") == 1
        varied_calls(clock, random.Random(1), 3)
        store()
        clock.sleep(2 * 86_400_000)
        assert "No turn for 2" in " ".join(
            p["title"] for p in server.json("/api/health")["problems"]
        )


@pytest.mark.usefixtures("now")
def test_a_clock_that_is_ahead_hides_no_breach(table, clock):
    url, store = table
    for _ in range(20):
        plain_turn(clock, ttft=2_000)
    clock.sleep(3_600_000)
    for _ in range(10):
        plain_turn(clock, ttft=10)
    clock.sleep(-3_640_000)
    store()
    with serving_database(url, budget=load_budget(Path("call-centre"))) as server:
        found = {each["kind"]: each["status"] for each in server.json("/api/health")["problems"]}
    assert found == {"over_budget": "bad", "clock": "warn"}


@pytest.mark.usefixtures("now")
def test_a_framework_s_spans_are_counted_or_else_said_not_to_be(table, clock):
    url, store = table
    store(spans := stored_spans("pipecat-seed1"))
    clock.wall = max(each.end for each in spans)
    with serving_database(url) as server:
        assert "callers waited" in server.json("/api/health")["text"]
    with serving_database(f"{url}&fetch_spans=10") as server:
        assert status_of(server) == ("warn", "Not every call is counted")
        for page in ("/", "/calls"):
            text = server.get(page).text
            assert "ClickHouse cannot total a framework&#39;s own spans" in text
            assert "No turns" not in text


def test_a_call_that_was_also_traced_live_counts_once(table, app, clock):
    url, store = table
    theirs = stored_spans("pipecat-seed1")
    clock.wall = theirs[0].start
    plain_turn(clock)
    ours = list(map(from_sdk, app.spans))
    for each in ours:
        each.trace_id = theirs[0].trace_id
        each.attributes = {**each.attributes, "voice.replaces": "pipecat"}
    store(theirs + ours)
    with serving_database(url) as server:
        assert server.json("/api/explain", since="all")["turns"]["total"] == 1
        assert server.json("/api/calls", since="2020-01-01")["total"] == 1


@pytest.mark.usefixtures("now")
def test_an_app_s_own_spans_need_a_map(table, clock):
    url, store = table
    turn = span("handle_turn", -5_000, -3_000, **{"call.id": "c", "silence_ms": 400})
    span("speak", -4_500, -3_500, turn, events=[("first_byte", -4_350)])
    store()
    with serving_database(url) as server:
        assert status_of(server) == ("warn", "No turns yet")
        assert "&#39;handle_turn&#39;, &#39;speak&#39;. If they are" in server.get("/").text
    with serving_database(url, map=ROOT / "examples/map.toml") as server:
        assert "1,050<small> ms" in server.get("/").text
        assert server.report()["metrics"]["wait_ms"]["p50"] == 1_050
        for query in ({}, {"search": "shop"}):
            assert [call["id"] for call in server.json("/api/calls", **query)["calls"]] == ["c"]
        assert len(server.json("/api/call", id="c")["turns"]) == 1


def test_explain_names_a_slower_tool_though_totals_have_no_path(table, app, clock, cli, tmp_path):
    (url, store), rng = table, random.Random(0)
    clock.set_to_now(-1_000)
    for number in range(120):
        with otelvoice.turn(conversation=f"c{number}") as turn:
            turn.endpoint(silence_ms=400)
            work(turn, clock, "asr_final", 50)
            work(turn, clock, "tool", rng.uniform(50, 100) + 500 * (number > 70))
            work(turn, clock, "llm", 400, first=rng.uniform(200, 300))
            work(turn, clock, "tts", 200, first=100)
    expected = cli.json("explain", app.save(tmp_path / "spans.jsonl"))
    store()
    with serving_database(url) as server:
        assert server.json("/api/explain", since="all") == expected
    assert list(expected["path_ms"]) == ["tool"]


def test_in_a_browser_from_the_overview_to_a_call(table, app, clock, tmp_path, visit):
    url, store = table
    clock.set_to_now(-600)
    run = recorded_run(app, clock, tmp_path)
    store()
    expect.set_options(timeout=60_000)
    with serving_database(url, recordings=(run / "recordings",)) as server:
        page = visit(server.url + "/?paused=1")
        expect(page.locator("#worst")).to_contain_text("TimeoutError: no token in 3 s")
        expect(page.locator("#wait-chart canvas")).to_be_visible()
        page.get_by_label("Find a call").fill("blue bicycle")
        page.get_by_role("button", name="Find").click()
        page.get_by_role("link", name="call/1").click()
        page.wait_for_load_state()
        check_call_page(page)
        page.close()


@pytest.fixture
def endless(engine, table, clock):
    """A table that takes hours to read, and a count of the queries that are reading it."""
    client, url = engine
    plain_turn(clock)
    table[1]()
    client.command(
        "CREATE OR REPLACE VIEW otel.endless AS SELECT * FROM (SELECT * FROM otel.otel_traces "
        "WHERE cityHash64(SpanId) NOT IN (SELECT number FROM numbers(1e15) "
        "WHERE cityHash64(number) = 0) LIMIT 1000)"  # so that no filter spares the work
    )
    ours = "Settings['log_comment'] LIKE 'otelvoice%'"
    running = f"SELECT count() FROM system.processes WHERE elapsed > 0.3 AND {ours}"
    return f"{url}&table=endless", lambda: int(client.command(running))


def test_a_slow_database_turns_the_status_red_and_its_query_is_stopped(endless):
    url, running = endless
    with serving_database(f"{url}&timeout=1") as server:
        assert status_of(server) == ("bad", "The database is too slow")
        assert "did not answer within 1 s" in server.get("/").text
    wait_until(lambda: not running())


@pytest.mark.parametrize("path", ["/", "/api/report?by=conversation_id", "/api/calls?search=x"])
def test_a_query_for_a_client_that_has_left_stops(endless, path):
    url, running = endless
    with serving_database(url + PATIENT) as server:
        with socket.create_connection(("127.0.0.1", int(server.url.rpartition(":")[2]))) as client:
            client.sendall(f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
            wait_until(running)
        wait_until(lambda: not running())


def assert_red(server, title, cause):
    assert status_of(server) == ("bad", title)
    assert server.total("otelvoice_problem", kind="database") == 1
    for path in ("/", "/calls", "/call?id=a", "/api/explain", "/api/calls", "/report"):
        reply = server.get(path)
        assert (reply.status_code, cause in reply.text, SECRET in reply.text) == (503, True, False)
        assert "api" in path or "report" in path or 'data-status="bad"' in reply.text


def test_a_database_that_is_down_turns_the_status_red_and_spans_are_refused():
    url = f"clickhouse://me:{SECRET}@127.0.0.1:{free_port()}/otel"
    with serving(url, stderr=subprocess.PIPE, text=True) as server:
        assert_red(server, "The database cannot be read", "Connection refused")
        refusal = server.post(b"\n" * 2_000_000)
        assert refusal.status_code == 403
        assert "only reads ClickHouse" in Status.FromString(refusal.content).message
        assert requests.get(f"{server.url}/healthz", timeout=60).ok
    with server.process.stderr as log:
        said = log.read()
    assert ("Connection refused" in said, SECRET in said) == (True, False)


def test_a_missing_table_turns_the_status_red(engine):
    with serving_database(f"{engine[1]}&table=missing{PATIENT}") as server:
        assert_red(server, "The database cannot be read", "missing")


def test_a_database_that_takes_a_connection_and_never_answers_turns_the_status_red():
    is_over = threading.Event()
    with http_server(lambda *_: is_over.wait()) as silent:
        url = silent.replace("http://", f"clickhouse://me:{SECRET}@") + "/otel?timeout=0.5"
        try:
            with serving_database(url) as server:
                assert status_of(server) == ("bad", "The database is too slow")
        finally:
            is_over.set()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "give --data DIR"),
        (["--source", "clickhouse://db/otel", "--data", "data"], "--data cannot be used"),
        (["--source", "clickhouse://db/otel", "--retention", "7d"], "--retention cannot be used"),
        (["--source", f"postgres://me:{SECRET}@db/otel"], "has the form"),
        (["--source", f"clickhouse://me:12/{SECRET}@127.0.0.1/otel"], "%2F"),
        (["--source", f"clickhouse://me:12?{SECRET}=1@127.0.0.1/otel"], "%3F"),
        (["--source", "clickhouse://127.0.0.1/otel?timeout=soon"], "timeout takes a positive"),
    ],
)
def test_wrong_arguments(cli, arguments, words):
    line = cli.error("serve", "--port", 0, *arguments)
    assert (words in line, SECRET in line) == (True, False)
