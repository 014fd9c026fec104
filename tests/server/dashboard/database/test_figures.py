"""The dashboard on ClickHouse gives what the same spans give in files."""

import random
import shutil
import time
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import pytest
from opentelemetry import trace

import otelvoice
from otelvoice._server.dashboard.database import source
from otelvoice._support.settings import settings
from otelvoice._tracing import clock as clock_module
from otelvoice.analysis._results.budget import Limit, load_budget
from otelvoice.analysis._results.overview import overview_of
from otelvoice.analysis._sources.clickhouse.connection import Connection
from otelvoice.analysis._sources.query import Query
from otelvoice.analysis._turns.selection import Selection
from otelvoice.analysis._turns.traffic import Traffic
from otelvoice.exporters import OTLPJsonLinesExporter
from otelvoice.exporters._sdk import from_sdk

from support.app import App, FakeClock, plain_turn, work
from support.clickhouse import insert, make_table
from support.database_server import PATIENT, serving_database
from support.server import varied_calls
from support.stored import DATA, stored_spans

ODD = "it's'); DROP TABLE otel_traces; -- {x:String} %s \\ <b>é"
START_MS = 1_700_000_000_000
END_MS = START_MS + 1_800_000  # of the calls that `varied_calls` makes, nearly
OWN = f"since={START_MS - 60_000}&until={END_MS}"
FRAMEWORKS = ("pipecat-seed1", "livekit-seed1", "calls/livekit-two-calls", "calls/pipecat-cancel")


def troubled_call(clock, name, gives_up):
    for number, said in enumerate(("Où est mon VÉLO bleu ?", "Hello? Anyone?")):
        labels = {"language": "fr", "phone": "+15550100"}
        with suppress(TimeoutError), otelvoice.turn(f"{name}{number}", conversation=name) as turn:
            turn.set(**labels)
            turn.endpoint(silence_ms=500)
            with patch.object(settings, "transcripts", True):
                turn.transcript(said)
            with turn.stage("llm") as llm:
                clock.sleep(3_000 + len(name) if number else 300)
                if number:
                    gives_up and turn.mark("gave_up")
                    raise TimeoutError("no token in 3 s")
                llm.first()
            work(turn, clock, "tts", 400, first=100)
        clock.sleep(2_000)


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    app, clock, files = App(), FakeClock(), tmp_path_factory.mktemp("files")
    clock.wall = START_MS * 10**6
    with pytest.MonkeyPatch.context() as patched:
        patched.setattr(trace, "_TRACER_PROVIDER", app.provider)
        patched.setattr(clock_module, "perf_counter_ns", lambda: clock.monotonic)
        patched.setattr(clock_module, "time_ns", lambda: clock.wall)
        varied_calls(clock, random.Random(4), 50)
        varied_calls(clock, random.Random(5), 30, slow_ms=400)
        whole = len(app.spans)
        troubled_call(clock, "left", gives_up=True)
        troubled_call(clock, ODD, gives_up=False)
        for number in range(3):
            plain_turn(clock, f"lone{number}" if number else None, ttft=number + 99, language=ODD)
    kept = [s for n, s in enumerate(app.spans) if n % 211 or n >= whole]  # some are lost
    OTLPJsonLinesExporter(files / "own.jsonl").export(kept)
    spans = list(map(from_sdk, kept))
    for number, call in enumerate(FRAMEWORKS):
        shutil.copy(next((DATA / call).glob("spans.jsonl*")), files / f"{number}.jsonl")
        spans += stored_spans(call)
    client, url = make_table(tmp_path_factory.mktemp("clickhouse"))
    insert(client, spans)
    insert(client, spans[::3])
    with serving_database(url + PATIENT) as server:
        yield SimpleNamespace(files=files, url=url + PATIENT, server=server)
    client.close()


def comparable(value):
    """The table keeps each label as text, and the database adds up in another order."""
    if isinstance(value, dict):
        return {
            key: sorted(item)
            if key in ("attributes", "labels") and isinstance(item, dict)
            else comparable(item)
            for key, item in value.items()
            if item != 0  # a stage that took no time in a period may be left out
        }
    if isinstance(value, list | tuple):
        return list(map(comparable, value))
    if hasattr(value, "to_dict"):
        return comparable(value.to_dict())
    return pytest.approx(value, rel=0, abs=1e-6) if isinstance(value, float) else value


@pytest.mark.parametrize(
    ("selection", "budget"),
    [
        (Selection(), load_budget(Path("call-centre"))),
        (Selection(["language=ko", "tier=1", "tier=2"]), None),
        (Selection((), START_MS + 300_000, START_MS + 900_000), None),
        (Selection(["framework=livekit"]), None),
        (Selection(["status=no_reply"]), load_budget(Path("sub-second"))),
        (Selection([f"language={ODD}"]), None),
        (
            Selection(),
            replace(load_budget(Path("sub-second")), limits=(Limit("path.llm", 95, 300),)),
        ),
    ],
)
def test_the_overview(stored, monkeypatch, selection, budget):
    now = time.time()
    monkeypatch.setattr(source, "time", SimpleNamespace(time=lambda: now))
    monkeypatch.setattr(source, "LATE_SPAN_TIMEOUT_S", -1e9)  # whatever the date is
    turns = Query([stored.files], print, selection).table()
    by = sorted({"language"} & turns.label_keys())
    expected = overview_of(
        Traffic.of(turns),
        selection,
        by,
        budget,
        now * 1000,
    )
    database = source.DatabaseTurns(stored.url, None, budget)
    with database.reading() as reading:
        found = reading.overview(selection, ["LANGUAGE"], budget)
    database.close()
    assert comparable(asdict(found)) == comparable(asdict(expected))


@pytest.mark.parametrize(
    "query", [OWN, f"{OWN}&where=language=ko", "since=all&where=framework=pipecat"]
)
def test_explain_and_the_report(stored, cli, query):
    flags = [f"--{pair}" for pair in query.split("&") if pair != "since=all"]
    found = stored.server.json(f"/api/explain?{query}")
    assert found == cli.json("explain", stored.files, *flags)
    assert found["stages"][:1] == ["llm_first_token"] or "pipecat" in query
    assert stored.server.report(query) == cli.report(stored.files, *flags)


def test_explain_on_a_sample_still_counts_every_turn(stored, monkeypatch):
    whole = stored.server.json(f"/api/explain?{OWN}")
    monkeypatch.setattr(source, "MOST_EXPLAINED", 250)
    found = stored.server.json(f"/api/explain?{OWN}")
    assert (found["turns"], found["stages"][0]) == (whole["turns"], "llm_first_token")
    assert 150 < found["turns_searched"] < 350


@pytest.mark.parametrize("sort", ["start", "length", "turns", "worst", "failures"])
def test_the_list_of_calls(stored, cli, sort):
    found = stored.server.json("/api/calls", since="all", sort=sort, limit=30)
    expected = cli.json("show", stored.files, "--sort", sort, "--limit", 30)
    assert comparable(found) == comparable(expected)


def test_a_call_that_began_before_the_time_is_listed_whole(stored, cli):
    when = {"since": START_MS + 300_000, "until": START_MS + 400_000, "where": "cache=audio_hit"}
    every = {call["id"]: call for call in cli.json("show", stored.files, "--limit", 999)["calls"]}
    wanted = cli.records(stored.files, *(f"--{name}={value}" for name, value in when.items()))
    pages = [
        stored.server.json("/api/calls", **when, order="asc", limit=3, page=n) for n in (1, 2, 9)
    ]
    found = [call for page in pages for call in page["calls"]]
    assert [call["id"] for call in found] == list(
        dict.fromkeys(r["conversation_id"] for r in wanted)
    )
    for call in found:
        assert call | {"labels": None} == every[call["id"]] | {"labels": None}


@pytest.mark.parametrize(
    "search",
    [
        *("vélo BLEU", "bleu où", "+1 555 0100", "timeouterror no token", "left1", "lone"),
        *("tier=2", "ko", "livekit", ODD, "DROP TABLE", "nobody said this", "*", "%"),
    ],
)
def test_a_search(stored, cli, search):
    found = stored.server.json("/api/calls", search=search, sort="worst", limit=20)
    expected = cli.json("show", stored.files, f"--search={search}")
    if search == ODD:  # a call's whole id lists only that call
        expected |= {"calls": expected["calls"][:1], "total": 1}
    assert comparable(found) == comparable(expected)
    assert bool(found["total"]) == (search not in ("nobody said this", "*", "%"))


def test_each_kind_of_call_opens_and_is_found_by_a_turn_s_ids(stored, cli):
    records, server = cli.records(stored.files), stored.server
    calls = {}
    for record in records:
        calls.setdefault(record["conversation_id"] or record["id"], []).append(record)
    own = [id for id in calls if id.startswith("call-0.")]
    for id in calls.keys() - own[1:]:
        assert comparable(server.json("/api/call", id=id)["turns"]) == comparable(calls[id])
    for id in (ODD, next(r["conversation_id"] for r in records if "framework" in r["attributes"])):
        last = calls[id][-1]
        assert server.json("/api/calls", search=last["span_id"])["calls"][0]["id"] == id
        key = "{trace_id}-{span_id}-{position}".format(**last)
        for path, query in (
            *((page, {"id": id}) for page in ("/call", "/call.html")),
            ("/api/perfetto", {"call": id}),
            ("/api/turn", {"key": key}),
        ):
            assert server.get(path, params=query).status_code == 200
    assert server.get("/api/call?id=ko").status_code == 404


def test_users_text_is_in_no_query_and_few_spans_cross_the_wire(stored, monkeypatch):
    query, stream, spans = Connection._query, Connection.stream, []

    def checked(connection, sql):
        assert "DROP TABLE" not in sql
        assert not sql.startswith(("INSERT", "CREATE")) or "otelvoice_" in sql[:40]
        return query(connection, sql)

    def counted(connection, sql):
        for row in stream(connection, sql):
            spans.append(len(row) == 14)
            yield row

    monkeypatch.setattr(Connection, "_query", checked)
    monkeypatch.setattr(Connection, "stream", counted)
    odd = {"where": [f"language={ODD}", f"{ODD}=1"], "by": ODD, "since": "all"}
    assert "has the label" in stored.server.get("/", params=odd).text
    assert "<b>é" not in stored.server.get("/calls", params={"search": f"{ODD} x"}).text
    with serving_database(f"{stored.url}&fetch_spans=2000") as fresh:  # too few for every path
        spans.clear()
        fresh.json(f"/api/explain?{OWN}")
        assert 0 < sum(spans) < 1_000  # of 3,300: a turn in ten changed after its end
        spans.clear()
        fresh.json(f"/api/explain?{OWN}")
        assert not sum(spans)


@pytest.mark.parametrize(
    ("path", "words"),
    [
        ("/?since=2001-01-01&until=2001-02-01", "The latest began at 20"),
        (f"/?{OWN}&where=langauge=ko", "did you mean language?"),
        (f"/api/report?{OWN}&where=langauge=ko", "did you mean language?"),
        (f"/?{OWN}&where=tier=9", "Its values are 0, 1, 2."),
        (f"/?{OWN}&by=colour", "do not have the label"),
        ("/calls?since=2001-01-01&until=2001-02-01", "Look in everything stored"),
        ("/call?id=nobody", "Search for it"),
        (f"/report?{OWN}", "turns"),
    ],
)
def test_what_cannot_be_shown_says_why(stored, path, words):
    assert words in stored.server.get(path).text


def test_more_spans_than_may_be_fetched_cut_the_time_short_and_say_so(stored, cli):
    with serving_database(f"{stored.url}&fetch_spans=250") as server:
        page = server.get(f"/?{OWN}").text
        since = page.partition("Only the turns since ")[2][:19].replace(" ", "T")
        window = f"--since={since}", f"--until={END_MS}"
        total = cli.report(stored.files, *window)["turns"]["total"]
        assert total < 300
        assert f"{total} turns" in page or f"{total - 1} turns" in page  # `since` is cut to seconds
        refusal = server.get(f"/api/explain?{OWN}")
        assert (refusal.status_code, "raise fetch_spans" in refusal.text) == (400, True)


@pytest.mark.parametrize("text", ["\\N", "a\0b\n\t\\", "$x$ ' $x$ {p1:String} %(p1)s", "😀\u0130"])
def test_any_text_is_only_text(stored, text):
    labelled = {"where": f"{text}={text}", "since": "0001-01-01", "until": "9999-01-01"}
    assert stored.server.json("/api/calls", search=f"{text} zzz")["total"] == 0
    assert stored.server.json("/api/explain", **labelled)["turns"]["total"] == 0
    for path, name, value in (("/api/call", "id", text), ("/api/turn", "key", f"{text}-a-0")):
        assert stored.server.get(path, params={name: value}).status_code == 404
