"""A traced app whose every delay is known."""

import time

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import otelvoice
from otelvoice._assembly.assembler import Assembler
from otelvoice._configure.provider import UnseededIds
from otelvoice._model.build import build_record
from otelvoice.exporters import OTLPJsonLinesExporter
from otelvoice.exporters._sdk import from_sdk

EPOCH_MS = 1_800_000_000_000


class FakeClock:
    def __init__(self):
        self.monotonic = 5 * 10**9
        self.wall = EPOCH_MS * 10**6

    def sleep(self, ms):
        self.monotonic += round(ms * 10**6)
        self.wall += round(ms * 10**6)

    def set_to_now(self, seconds_later=0):
        self.wall = time.time_ns() + round(seconds_later * 10**9)

    def items(self, *delays, item="x"):
        for delay in delays:
            self.sleep(delay)
            yield item


class App:
    def __init__(self):
        self._memory = InMemorySpanExporter()
        resource = Resource.create({"service.name": "shop"})
        self.provider = TracerProvider(
            resource=resource, shutdown_on_exit=False, id_generator=UnseededIds()
        )
        self.provider.add_span_processor(SimpleSpanProcessor(self._memory))
        self.clear = self._memory.clear

    @property
    def spans(self):
        return list(self._memory.get_finished_spans())

    def span(self, name):
        (span,) = (span for span in self.spans if span.name == name)
        return span

    def record(self):
        (record,) = records_of(self.spans)
        return record

    def save(self, path):
        OTLPJsonLinesExporter(path).export(self.spans)
        return path


def records_of(sdk_spans):
    assembler = Assembler()
    for span in sdk_spans:
        assembler.add(from_sdk(span))
    return [build_record(turn).to_dict() for turn in assembler.turns()]


def work(turn, clock, kind, ms, *, first=None, **options):
    """A stage that lasts `ms`, with its first output after `first`."""
    with turn.stage(kind, **options) as stage:
        if first is not None:
            clock.sleep(first)
            stage.first()
        clock.sleep(ms - (first or 0))
    return stage


def plain_turn(clock, id="q", *, ttft=300, **labels):
    """Waits 900 ms plus `ttft`: 500 endpoint, 100 ASR, 50 retrieval, 200 to audio, 50 to play."""
    with otelvoice.turn(id, **labels) as turn:
        turn.endpoint(silence_ms=500)
        work(turn, clock, "asr_final", 100)
        work(turn, clock, "retrieve", 50)
        work(turn, clock, "llm", ttft + 80, first=ttft)
        work(turn, clock, "tts", 170, first=120)
        turn.mark("playback_start")
    clock.sleep(3000)
    return turn
