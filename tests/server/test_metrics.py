"""Metrics from the app and from the server, and what ships for Prometheus and Grafana."""

import json
import random
import shutil
import subprocess
from collections import Counter

import pytest
import requests
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader

from otelvoice._model.metrics import MOST_LABEL_SETS
from otelvoice.exporters._metrics import MetricsExporter

from support.app import plain_turn, records_of
from support.programs import ROOT, free_port, require, run_app, running, wait_until
from support.server import serving, varied_calls

DEPLOY = ROOT / "otelvoice/_server/deploy"


def from_the_library(*batches):
    reader = InMemoryMetricReader()
    provider = MeterProvider([reader], shutdown_on_exit=False)
    exporter = MetricsExporter(lambda: provider)
    for spans in batches:
        exporter.export(spans)
        exporter.force_flush()
    metrics = reader.get_metrics_data().resource_metrics[0].scope_metrics[0].metrics
    return {metric.name: metric for metric in metrics}


def test_the_library_and_the_server_count_each_turn_once_and_alike(app, clock, tmp_path):
    varied_calls(clock, random.Random(2), 10)
    records, spans = records_of(app.spans), app.spans
    metrics = from_the_library(spans, spans)
    answered = [record for record in records if record["status"] == "answered"]

    def summed(name, **labels):
        points = metrics[name].data.data_points
        return sum(p.sum for p in points if labels.items() <= p.attributes.items())

    assert summed("voice.wait", total="heard") == pytest.approx(
        sum(record["heard_ms"] for record in answered) / 1000
    )
    assert summed("voice.llm.response.duration") == pytest.approx(
        sum(record["llm_ttft_ms"] + 60 for record in answered) / 1000, abs=1e-3
    )
    assert summed("voice.tts.real_time_factor") == pytest.approx(0.1 * len(answered))
    assert summed("voice.asr.partial.duration") == pytest.approx(0.03 * len(records))
    turns = metrics["voice.turns"].data.data_points
    assert {(p.attributes["language"], p.attributes["status"]): p.value for p in turns} == Counter(
        (record["attributes"]["language"], record["status"]) for record in records
    )
    with serving(tmp_path) as server:
        for part in (spans[::2], spans, spans):
            server.send(part)
        wait_until(lambda: server.total("voice_turns_total") == len(records))
        served = {(s.name, *sorted(s.labels.items())): s.value for s in server.metrics()}
    assert len(metrics) == 13
    for name, metric in metrics.items():
        name = name.replace(".", "_") + "_seconds" * (metric.unit == "s")
        for point in metric.data.data_points:
            labels = dict(point.attributes)
            if hasattr(point, "value"):
                assert served[(f"{name}_total", *sorted(labels.items()))] == point.value
                continue
            for place, bound in enumerate(point.explicit_bounds):
                key = f"{name}_bucket", *sorted((labels | {"le": str(float(bound))}).items())
                assert served[key] == sum(point.bucket_counts[: place + 1])


def test_label_sets_are_bounded(app, clock):
    for number in range(200):
        plain_turn(clock, language=f"{number}" * 100)
    points = from_the_library(app.spans)["voice.turns"].data.data_points
    assert (len(points), sum(point.value for point in points)) == (MOST_LABEL_SETS + 1, 200)


def test_configure_feeds_the_apps_meter_provider_or_one_that_is_asked_for(tmp_path):
    code = """
        from opentelemetry import metrics
        from opentelemetry.sdk.metrics import MeterProvider, export
        otelvoice.configure()
        reader = export.InMemoryMetricReader()
        metrics.set_meter_provider(MeterProvider([reader]))
        one_turn()
        otelvoice.shutdown()
        print(reader.get_metrics_data().to_json())
    """
    assert '"voice.wait"' in run_app(tmp_path, code)[0]
    code = "otelvoice.configure(); one_turn()"
    assert '"voice.wait"' in run_app(tmp_path, code, OTEL_METRICS_EXPORTER="console")[0]


def test_the_alert_rules():
    promtool = require(shutil.which("promtool"), "promtool")
    result = subprocess.run(
        [promtool, "test", "rules", ROOT / "tests/server/alerts.yml"], capture_output=True
    )
    assert result.returncode == 0, result.stdout.decode() + result.stderr.decode()


def test_every_grafana_query_has_an_answer_in_a_real_prometheus(app, clock, tmp_path):
    prometheus, port, rng = (
        require(shutil.which("prometheus"), "prometheus"),
        free_port(),
        random.Random(3),
    )
    panels = json.loads((DEPLOY / "grafana.json").read_text())["panels"]
    queries = {target["expr"] for panel in panels for target in panel["targets"]}
    for variable, value in {"$service": ".*", "$language": ".*", "$__rate_interval": "1m"}.items():
        queries = {query.replace(variable, value) for query in queries}
    with serving(tmp_path / "data", "--budget", "sub-second") as server:
        scraped = {"job_name": "otelvoice", "static_configs": [{"targets": [server.url[7:]]}]}
        configuration = {
            "global": {"scrape_interval": "500ms", "evaluation_interval": "500ms"},
            "rule_files": [str(DEPLOY / "alerts.yml")],
            "scrape_configs": [scraped],
        }
        (tmp_path / "prometheus.yml").write_text(json.dumps(configuration))
        command = [prometheus, f"--web.listen-address=127.0.0.1:{port}", "--storage.tsdb.path=tsdb"]

        def has_numbers(query):
            reply = requests.get(f"http://127.0.0.1:{port}/api/v1/query", {"query": query})
            found = reply.json()["data"]["result"] if reply.status_code != 503 else []
            return found and all(float(series["value"][1]) >= 0 for series in found)

        def all_answered():
            varied_calls(clock, rng, 4)
            server.send(app.spans)
            app.clear()
            return all(map(has_numbers, queries))

        with running([*command, "--config.file=prometheus.yml"], port, cwd=tmp_path):
            wait_until(all_answered)
        checked = subprocess.run(
            ["promtool", "check", "metrics"], input=server.get("/metrics").content
        )
    assert (len(queries), checked.returncode) == (18, 0)
