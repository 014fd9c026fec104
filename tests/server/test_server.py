"""`otelvoice serve`, as a process, with real exporters and a real collector."""

import gzip
import json
import os
import random
import resource
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from google.rpc.status_pb2 import Status
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from support.app import EPOCH_MS, plain_turn
from support.programs import ROOT, wait_until
from support.server import JSON, serving, varied_calls
from support.stored import DATA, unzipped


@pytest.fixture
def server(tmp_path):
    with serving(tmp_path / "data") as server:
        yield server


def indexer_of(server):
    assert server.metrics()  # it is up
    children = psutil.Process(server.process.pid).children()
    return next(child for child in children if "spawn_main" in str(child.cmdline()))


def batches(spans, size):
    return [spans[start : start + size] for start in range(0, len(spans), size)]


def test_every_dialect_in_any_order_across_a_kill_gives_the_report_of_the_files(
    app, clock, cli, tmp_path
):
    rng, data, files = random.Random(0), tmp_path / "data", tmp_path / "files"
    varied_calls(clock, rng, 12)
    spans = app.spans
    rng.shuffle(spans)
    app.save(files / "own.jsonl")
    requests_ = [(encode_spans(part).SerializeToString(),) for part in batches(spans, 40)]
    for call in ("pipecat-seed1", "livekit-seed1"):
        shutil.copy(DATA / call / "spans.jsonl.gz", files / f"{call}.gz")
        requests_ += [(line, JSON) for line in unzipped(f"{call}/spans.jsonl.gz").splitlines()]
    rng.shuffle(requests_)
    half = len(requests_) // 2
    with serving(data) as server:
        assert server.report()["turns"]["total"] == 0
        assert {server.post(*request).status_code for request in requests_[:half]} == {200}
        assert server.report() == cli.report(data)
        assert "another `otelvoice serve`" in cli.error("serve", "--data", data, "--port", 0)
    with (data / "spans/0000000000000000.pb").open("ab") as log:
        log.write(b"\0\0\1\0\ntorn")
    with serving(data) as server:
        assert {server.post(*request).status_code for request in requests_[3:]} == {200}
        assert server.report() == cli.report(files) == cli.report(data)
        query = f"by=language&where=tier=1&where=tier=2&since={EPOCH_MS + 20_000}"
        flags = [f"--{pair}" for pair in query.split("&")]
        assert server.report(query) == cli.report(files, *flags)
        assert server.report("by=conversation") == cli.report(files, "--by", "conversation")
        assert server.report("where=language=fr")["metrics"]["wait_ms"]["p95"] is None
        assert server.get("/api/report?language=fr").status_code == 400
    shutil.rmtree(data / ".index")
    with serving(data) as server:
        assert server.report() == cli.report(files)
        assert server.total("voice_turns_total") == 0


def test_a_span_that_got_a_200_survives_a_kill_in_mid_flow(app, clock, cli, tmp_path):
    bodies, acknowledged = {}, []
    for number in range(300):
        plain_turn(clock, number)
        bodies[str(number)] = encode_spans(app.spans).SerializeToString()
        app.clear()
    with serving(tmp_path) as server:
        indexer = indexer_of(server)

        def send(id):
            if server.post(bodies[id]).ok:
                acknowledged.append(id)
            if len(acknowledged) >= 100:
                server.process.kill()

        with ThreadPoolExecutor(8) as pool:
            for id in bodies:
                pool.submit(send, id)
        wait_until(lambda: not indexer.is_running() or indexer.status() == psutil.STATUS_ZOMBIE)
    assert 100 <= len(acknowledged) < 300
    with serving(tmp_path) as server:
        assert server.report() == cli.report(tmp_path)
    assert set(acknowledged) <= {record["id"] for record in cli.records(tmp_path)}


def test_a_full_disk_gets_503_and_loses_nothing(app, clock, cli, tmp_path, server):
    plain_turn(clock)
    server.send(app.spans)
    size = (tmp_path / "data/spans/0000000000000000.pb").stat().st_size
    resource.prlimit(
        server.process.pid, resource.RLIMIT_FSIZE, (size + 100, resource.RLIM_INFINITY)
    )
    app.clear()
    plain_turn(clock)
    refused = server.post(encode_spans(app.spans).SerializeToString())
    assert (refused.status_code, refused.headers["Retry-After"]) == (503, "2")
    assert server.get("/healthz").status_code == 503
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    server.send(app.spans)
    assert server.report()["turns"]["answered"] == 2
    assert (cli("report", tmp_path / "data").err, server.get("/healthz").status_code) == ("", 200)


def test_a_stuck_indexer_gives_429_and_a_dead_one_is_replaced(app, clock, server):
    indexer = indexer_of(server)
    indexer.send_signal(signal.SIGSTOP)
    plain_turn(clock)
    request = encode_spans(app.spans)
    request.resource_spans[0].scope_spans[0].spans[0].trace_state = "x" * 25 * 2**20
    replies = [server.post(request.SerializeToString()) for _ in range(4)]
    assert server.total("otelvoice_index_stalled_seconds") > 1
    indexer.kill()
    assert [reply.status_code for reply in replies] == [200, 200, 200, 429]
    assert "Retry-After" in replies[-1].headers
    assert server.report()["turns"]["answered"] == 1


def test_the_protocol(app, clock, tmp_path, server):
    plain_turn(clock)
    request = encode_spans(app.spans)
    request.resource_spans[0].scope_spans[0].spans.add(name="no ids")
    reply = server.post(gzip.compress(request.SerializeToString()), Content_Encoding="gzip")
    assert ExportTraceServiceResponse.FromString(reply.content).partial_success.rejected_spans == 1
    app.clear()
    plain_turn(clock)
    document = json.loads(app.save(tmp_path / "spans.jsonl").read_text())
    document["resourceSpans"][0]["scopeSpans"][0]["spans"] += [{"traceId": "xyz"}, 7]
    reply = server.post(json.dumps(document, indent=1), f"{JSON}; charset=utf-8")
    assert reply.json()["partialSuccess"]["rejectedSpans"] == "2"
    assert (server.post(b"{}", JSON).json(), server.post(b"").content) == ({}, b"")
    assert "not an OTLP" in Status.FromString(server.post(b"\xff\xff").content).message
    bomb = gzip.compress(bytes(33 * 2**20))
    for status, reply in (
        (400, server.post(b"[" * 100_000, JSON)),
        (400, server.post(b'{"resourceSpans": 1}', JSON)),
        (400, server.post(b"plain", Content_Encoding="gzip")),
        (413, server.post(bomb, Content_Encoding="gzip")),
        (415, server.post(b"{}", "text/plain")),
        (405, server.get("/v1/traces")),
        (403, server.get("/api/report", headers={"Host": "shop.example"})),
        (404, server.get("/api/perfetto?key=../../x")),
    ):
        assert reply.status_code == status
    assert server.report()["turns"] | {"total": 2, "answered": 2} == server.report()["turns"]


def test_beyond_loopback_it_demands_a_token(cli, tmp_path):
    assert "needs a token" in cli.error("serve", "--data", tmp_path, "--host", "0.0.0.0")
    with serving(tmp_path, "--host=0.0.0.0", env=os.environ | {"OTELVOICE_TOKEN": "s3"}) as server:
        for path in (
            "/",
            "/api/report",
            "/metrics",
            "/api/calls",
            "/api/recording?id=a",
            "/call.js",
        ):
            assert server.get(path, auth=("", "wrong")).status_code == 401
        assert server.post(b"").status_code == 401
        assert server.post(b"", Authorization="Bearer s3").status_code == 200
        assert server.get("/", auth=("", "s3"), headers={"Host": "shop.example"}).ok


def test_a_store_of_format_1_opens(cli, tmp_path):
    shutil.copytree(ROOT / "tests/store-1", tmp_path, dirs_exist_ok=True)
    with serving(tmp_path) as server:
        wait = server.report()["metrics"]["heard_ms"]
    assert (wait["n"], wait["p50"], wait["max"]) == (2, 1200, 1400)


def test_a_later_format_is_refused(cli, tmp_path):
    (tmp_path / ".otelvoice-store").write_text('{"format": 2}')
    assert "upgrade" in cli.error("serve", "--data", tmp_path, "--port", 0)


def test_retention_removes_old_spans_from_the_files_and_the_report(app, clock, cli, tmp_path):
    with serving(tmp_path, "--retention", "6s") as server:
        assert server.metrics()  # the indexer is up
        plain_turn(clock, "old")
        plain_turn(clock, "split")
        *early, last = app.spans
        server.send(early)
        wait_until(lambda: len(list(tmp_path.glob("spans/*.pb"))) == 2)
        assert server.report()["turns"]["total"] == 2

        def is_trimmed():
            server.send([last])
            return server.report()["turns"]["total"] == 1

        wait_until(is_trimmed)
        assert server.report() == cli.report(tmp_path)
        assert server.report()["turns"]["incomplete"] == 1
