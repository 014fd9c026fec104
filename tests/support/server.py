"""A real `otelvoice serve`, and calls to send it."""

import sys
from contextlib import contextmanager
from dataclasses import dataclass

import requests
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from prometheus_client.parser import text_string_to_metric_families

import otelvoice

from support.app import work
from support.programs import free_port, is_listening, running, wait_until

PROTOBUF, JSON = "application/x-protobuf", "application/json"


@dataclass
class Server:
    url: str
    process: object
    grpc_url: str = ""

    def post(self, body, kind=PROTOBUF, signal="traces", **headers):
        headers = {"Content-Type": kind} | {k.replace("_", "-"): v for k, v in headers.items()}
        return requests.post(f"{self.url}/v1/{signal}", body, headers=headers, timeout=30)

    def send(self, spans):
        assert self.post(encode_spans(spans).SerializeToString()).status_code == 200

    def get(self, path, **options):
        return requests.get(self.url + path, timeout=60, **options)

    def report(self, query=""):
        return self.get(f"/api/report?{query}").json()

    def json(self, path, **query):
        reply = self.get(path, params=query)
        assert reply.ok, reply.text
        return reply.json()

    def metrics(self):
        families = text_string_to_metric_families(self.get("/metrics").text)
        return [sample for family in families for sample in family.samples]

    def total(self, name, **labels):
        found = (s for s in self.metrics() if s.name == name and labels.items() <= s.labels.items())
        return sum(sample.value for sample in found)


@contextmanager
def serving(data, *arguments, grpc=False, **options):
    """`data` is a folder or a database's URL."""
    flag = "--source" if str(data).startswith("clickhouse") else "--data"
    port, grpc_port = free_port(), free_port()
    arguments += ("--grpc-port", grpc_port) * grpc
    command = [sys.executable, "-m", "otelvoice", "serve", flag, data, "--port", port]
    with running([*command, *arguments], port, **options) as process:
        wait_until(lambda: not grpc or is_listening(grpc_port))
        yield Server(f"http://127.0.0.1:{port}", process, f"http://127.0.0.1:{grpc_port}")


def varied_calls(clock, rng, calls, turns=5, slow_ms=0):
    """With every kind of turn and label that a metric counts."""
    for call in range(calls):
        labels = {"language": ("en", "ko")[call % 2], "Tier": call % 3}
        name, pace = f"call-{rng.random()}", rng.uniform(0.7, 1.3)
        for _ in range(turns):
            kind = rng.random()
            with otelvoice.turn(conversation=name, **labels) as turn:
                work(turn, clock, "asr.partial", 30)
                turn.endpoint(silence_ms=rng.uniform(300, 500))
                work(turn, clock, "asr_final", rng.uniform(40, 140))
                first = pace * rng.uniform(150, 450) + slow_ms
                work(turn, clock, "llm", first + 60, first=first)
                if kind < 0.05:
                    continue
                turn.set(cache="audio_hit" if kind > 0.7 else "generated")
                turn.set(fallback="voice" if kind < 0.15 else None)
                work(turn, clock, "tts", 200, first=rng.uniform(60, 190), audio_ms=2000)
                if kind < 0.9:
                    turn.mark("playback_start", estimated=kind > 0.8)
            if kind >= 0.9:  # these come after the turn's own span
                turn.mark("playback_start")
                clock.sleep(900)
                turn.mark("barge_in", ago_ms=180)
                turn.mark("playback_stop")
                turn.set(interrupted=True)
            clock.sleep(4000)
