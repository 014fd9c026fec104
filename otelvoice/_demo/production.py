"""The reference agent behind a collector, a dashboard and alerts. Halfway, one stage slows down."""

import logging
import math
import os
import signal
import time
from dataclasses import replace
from itertools import cycle
from pathlib import Path

import httpx2

import otelvoice
from otelvoice._agent.interfaces import Knowledge
from otelvoice._demo.harness import Harness
from otelvoice._demo.models import Models
from otelvoice._demo.run import Say
from otelvoice._demo.services import Services, running_services
from otelvoice._model.record import STAGES

_DELAY_S = 2.0
_HEADROOM = 1.5  # the budget is this many times the slower of two trial turns
_TURNS_A_CALL = 2
_ALERT_TIMEOUT_S = 30


class _SlowedKnowledge:
    def __init__(self, knowledge: Knowledge) -> None:
        self._knowledge = knowledge
        self.delay_s = 0.0

    def search(self, question: str, count: int) -> list[str]:
        time.sleep(self.delay_s)
        return self._knowledge.search(question, count)


def run_production(out: Path, models: Models, turns: int, stay: bool, say: Say) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so SIGTERM stops the services too
    agent, queries = models.agent, models.asked[:turns]
    knowledge = _SlowedKnowledge(agent.knowledge)
    harness = Harness(replace(agent, knowledge=knowledge), queries, out / "replies")
    say("timing two turns, to set a budget that suits this machine")
    otelvoice.configure(service="bicycle-shop")
    trials = [harness.run(query.wav, "overlap")["e2e_ms"] for query in queries[:2]]
    limit_ms = math.ceil(max(trials) * _HEADROOM / 100) * 100
    (out / "budget.toml").write_text(f"[p95]\ne2e_ms = {limit_ms}\n")
    with running_services(out, out / "budget.toml") as services:
        print(f"Dashboard:  {services.dashboard}/\nAlerts:     {services.prometheus}/alerts")
        print(
            f"Collector:  {services.collector}, process {services.collector_process.pid}",
            flush=True,
        )
        os.environ["OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"] = f"{services.collector}/v1/traces"
        os.environ["OTEL_EXPORTER_OTLP_TRACES_PROTOCOL"] = "http/protobuf"
        logging.getLogger("opentelemetry.exporter").setLevel(
            logging.CRITICAL
        )  # it logs every retry
        otelvoice.configure()
        try:
            for number, query in zip(range(turns), cycle(queries), strict=False):
                if number == turns // 2:
                    knowledge.delay_s = max(_DELAY_S, limit_ms / 1000)
                    say(f"from now on, retrieval takes {knowledge.delay_s:g} s longer")
                call = f"call-{number // _TURNS_A_CALL + 1}"
                record = harness.run(query.wav, "overlap", call)
                say(f"[{number + 1:2}/{turns}] {call} {record['e2e_ms'] or math.nan:5,.0f} ms")
        finally:
            otelvoice.shutdown()
        print(f"The alert says: {_alert(services)}")
        print(f"The dashboard says: {_dashboard_sentence(services)}", flush=True)
        if stay:
            say("everything keeps running until you press Ctrl-C")
            while True:
                time.sleep(3_600)


def _get(url: str) -> httpx2.Response:
    return httpx2.get(url, timeout=10, trust_env=False)  # a proxy cannot reach our loopback


def _alert(services: Services) -> str:
    deadline = time.monotonic() + _ALERT_TIMEOUT_S
    while time.monotonic() < deadline:
        for alert in _get(f"{services.prometheus}/api/v1/alerts").json()["data"]["alerts"]:
            about = alert["annotations"]
            # An alert can fire just before Prometheus knows which stage rose.
            if alert["state"] == "firing" and about.get("stage") in STAGES:
                return f"{about['summary']}. The stage that rose most: {about['stage']}."
        time.sleep(0.5)
    is_down = services.collector_process.poll() is not None
    return "nothing, because the collector was stopped." if is_down else "nothing."


def _dashboard_sentence(services: Services) -> str:
    change, health = (_get(f"{services.dashboard}/api/{r}").json() for r in ("explain", "health"))
    problems = [problem["text"] for problem in health["problems"]]
    return " ".join([change["text"]] * change["changed"] + problems) or health["title"]
