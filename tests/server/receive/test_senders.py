"""What real senders send to `otelvoice serve`: gRPC, zstd, other signals and broken text."""

import json
import os
import resource
import socket
import subprocess

import grpc
import pytest
from google.protobuf.json_format import MessageToJson
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.proto.collector.logs.v1 import logs_service_pb2 as logs
from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2 as metrics
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2_grpc import MetricsServiceStub
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

import otelvoice
from otelvoice.analysis._sources.compression import zstd_module

from support.app import plain_turn, work
from support.programs import ROOT, collector, require, run_app, wait_until
from support.server import JSON, serving

TEN_TURNS = "otelvoice.configure()\nfor n in range(10): one_turn(n)"
EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"


@pytest.fixture
def server(tmp_path):
    with (
        (tmp_path / "log").open("w") as log,
        serving(tmp_path / "data", grpc=True, stderr=log) as server,
    ):
        yield server


def channel_to(server):
    return grpc.insecure_channel(server.grpc_url.removeprefix("http://"))


def export(server, body, **options):
    """The reply, or the error."""
    with channel_to(server) as channel:
        try:
            reply = channel.unary_unary(EXPORT)(body, timeout=60, **options)
        except grpc.RpcError as error:
            return error
    return ExportTraceServiceResponse.FromString(reply)


def one_request(app, clock):
    app.clear()
    plain_turn(clock)
    return encode_spans(app.spans)


def test_the_official_exporters_and_a_collector(tmp_path, server):
    run_app(tmp_path, TEN_TURNS, OTEL_EXPORTER_OTLP_ENDPOINT=server.url)
    over_grpc = {"OTEL_EXPORTER_OTLP_PROTOCOL": "grpc", "OTEL_EXPORTER_OTLP_COMPRESSION": "gzip"}
    run_app(tmp_path, TEN_TURNS, OTEL_EXPORTER_OTLP_ENDPOINT=server.grpc_url, **over_grpc)
    require((ROOT / "tests/node/node_modules").exists(), "`npm install --prefix tests/node`")
    subprocess.run(["node", ROOT / "tests/node/send.js", server.url, server.grpc_url], check=True)
    report = server.report()
    assert (report["turns"]["answered"], report["metrics"]["e2e_ms"]["max"]) == (26, 900)
    with collector(server.url) as (urls, _):
        run_app(tmp_path, TEN_TURNS, OTEL_EXPORTER_OTLP_ENDPOINT=urls["http/protobuf"])
        wait_until(lambda: server.report()["turns"]["answered"] == 36)


def test_grpc_has_the_limits_and_the_retry_codes_of_http(app, clock, cli, tmp_path, server):
    request = one_request(app, clock)
    request.resource_spans[0].scope_spans[0].spans.add(name="no ids")
    assert export(server, request.SerializeToString()).partial_success.rejected_spans == 1
    assert not export(server, b"").HasField("partial_success")
    assert export(server, b"\xff\xff").code() == grpc.StatusCode.INVALID_ARGUMENT

    large = one_request(app, clock)
    span = large.resource_spans[0].scope_spans[0].spans[0]
    span.trace_state = "x" * 33 * 2**20
    for compression in (grpc.Compression.NoCompression, grpc.Compression.Gzip):
        refused = export(server, large.SerializeToString(), compression=compression)
        assert refused.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
        assert not refused.trailing_metadata()  # so it is not sent again
    wait_until(lambda: server.total("otelvoice_requests_total", code="413") == 2)

    span.trace_state = "x" * 5 * 2**20  # over gRPC's own default limit
    limit = resource.RLIMIT_FSIZE
    resource.prlimit(server.process.pid, limit, (2**20, resource.RLIM_INFINITY))
    refused = export(server, large.SerializeToString())
    status = Status.FromString(dict(refused.trailing_metadata())["grpc-status-details-bin"])
    assert refused.code() == grpc.StatusCode.UNAVAILABLE
    assert RetryInfo.FromString(status.details[0].value).retry_delay.seconds == 2
    resource.prlimit(server.process.pid, limit, (resource.RLIM_INFINITY,) * 2)
    assert not export(server, large.SerializeToString()).HasField("partial_success")
    server.process.kill()
    assert cli.report(tmp_path / "data")["turns"]["answered"] == 2


def test_a_wrong_token_is_refused_counted_and_shown(app, clock, tmp_path):
    body, log = one_request(app, clock).SerializeToString(), tmp_path / "log"
    options = {"grpc": True, "env": os.environ | {"OTELVOICE_TOKEN": "s3"}}
    with log.open("w") as file, serving(tmp_path / "data", stderr=file, **options) as server:
        for metadata in ([], [("authorization", "Bearer wrong")]):
            assert export(server, body, metadata=metadata).code() == grpc.StatusCode.UNAUTHENTICATED
        assert server.post(body, Authorization="Bearer wrong").status_code == 401
        for protocol, url in (("grpc", server.grpc_url), ("http/protobuf", server.url)):
            settings = {"ENDPOINT": url, "PROTOCOL": protocol}
            settings["HEADERS"] = "Authorization=Bearer%20s3"
            run_app(
                tmp_path, TEN_TURNS, **{f"OTEL_EXPORTER_OTLP_{k}": v for k, v in settings.items()}
            )
        token = {"auth": ("", "s3")}
        assert server.get("/api/report", **token).json()["turns"]["answered"] == 20
        assert 'otelvoice_requests_total{code="401"} 3.0' in server.get("/metrics", **token).text
        assert "wrong or missing token (3)" in server.get("/api/health", **token).text
    assert log.read_text().count("wrong or missing token") == 1


@pytest.mark.parametrize("same_as_http", [False, True])
def test_a_grpc_port_that_is_taken_is_one_clear_error(cli, tmp_path, same_as_http):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        if same_as_http:
            taken.close()
        flags = "--port", port * same_as_http, "--grpc-port", port
        assert f"port {port}" in cli.error("serve", "--data", tmp_path, *flags)


def test_zstd(app, clock, server):
    body, compress = one_request(app, clock).SerializeToString(), zstd_module().compress
    for status, packed in (
        (200, compress(body[:200]) + compress(body[200:])),
        (400, compress(body)[:-5]),
        (400, body),
        (413, compress(bytes(2**28))),
    ):
        assert server.post(packed, Content_Encoding="zstd").status_code == status
    assert server.report()["turns"]["answered"] == 1


def test_metrics_and_logs_are_declined_as_otlp_asks_and_logged_once(tmp_path, server):
    two_points = {"metrics": [{"gauge": {"data_points": [{}, {}]}}, {"name": "empty"}]}
    points = metrics.ExportMetricsServiceRequest(resource_metrics=[{"scope_metrics": [two_points]}])
    lines = logs.ExportLogsServiceRequest(resource_logs=[{"scope_logs": [{"log_records": [{}]}]}])
    reply = server.post(lines.SerializeToString(), signal="logs")
    assert logs.ExportLogsServiceResponse.FromString(reply.content).partial_success.error_message
    reply = server.post(MessageToJson(points), JSON, signal="metrics")
    assert (reply.status_code, reply.json()["partialSuccess"]["rejectedDataPoints"]) == (200, "2")
    with channel_to(server) as channel:
        assert MetricsServiceStub(channel).Export(points).partial_success.rejected_data_points == 2
    assert server.post(b"{}", JSON, signal="logs").json() == {}
    assert server.post(b"\xff", signal="logs").status_code == 400
    log = (tmp_path / "log").read_text()
    assert (log.count("drops metrics"), log.count("drops logs")) == (1, 1)
    assert server.total("otelvoice_requests_total") == 0


@pytest.mark.parametrize(
    ("as_json", "half"),
    [(True, rb"\ud83d"), (True, b"\xf0\x9f\x98???"), (False, b"\xed\xa0\xbd???")],
)
def test_half_an_emoji_costs_only_itself(app, clock, cli, tmp_path, server, as_json, half):
    for name in ("Zo######", "지우", "Zoë"):
        with otelvoice.turn(name=name) as turn:
            turn.endpoint(silence_ms=300)
            work(turn, clock, "tts", 200, first=100)
    file = app.save(tmp_path / "spans")
    whole = file.read_bytes() if as_json else encode_spans(app.spans).SerializeToString()
    file.write_bytes(body := whole.replace(b"######", half))
    assert server.post(body, *[JSON] * as_json).status_code == 200
    reports = [server.report("by=name")]
    if not half.startswith(b"\xf0"):  # a text file that is not UTF-8 is taken to be Windows-1252
        reports.append(cli.report(file, "--by", "name"))
    for report in reports:
        names = sorted(group["by"]["name"] for group in report["groups"])
        assert (report["turns"]["answered"], len(names)) == (3, 3)
        assert {"지우", "Zoë"} < set(names)
    assert "half an emoji" in json.dumps(server.json("/api/health"))
