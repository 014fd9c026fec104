"""Calls for the other benchmarks: a few hundred turns, traced for real, to be copied many times."""

import os
import random
import re
import sys
from pathlib import Path

import numpy as np
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from otelvoice._tracing import clock as clock_module

from support.app import App, FakeClock
from support.server import varied_calls

os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each child would compile afresh


def sample_spans(calls):
    app, clock = App(), FakeClock()
    trace._TRACER_PROVIDER = app.provider
    real = clock_module.perf_counter_ns, clock_module.time_ns
    clock_module.perf_counter_ns, clock_module.time_ns = lambda: clock.monotonic, lambda: clock.wall
    varied_calls(clock, random.Random(0), calls)
    clock_module.perf_counter_ns, clock_module.time_ns = real
    return app.spans


def copies_of(spans):
    """The same OTLP request again and again, with new ids and later times."""
    template = encode_spans(spans).SerializeToString()

    def places(pattern):
        return np.array([found.end() for found in re.finditer(pattern, template, re.DOTALL)])

    traces = b"|".join({re.escape(s.context.trace_id.to_bytes(16, "big")) for s in spans})
    names = places(b"(?=" + traces + b")|call-0\\.")
    times = places(rb"[\x39\x41\x09](?=.{6}[\xfa\xfb]\x18)")[:, None] + np.arange(8)
    original = np.frombuffer(template, np.uint8)
    for number in range(1, 10**8):
        body = original.copy()
        body[names[:, None] + np.arange(8)] = np.frombuffer(b"%08d" % number, np.uint8)
        later = original[times].view("<u8") + np.uint64(number * 50_000_000)
        body[times] = later.view(np.uint8)
        yield body.tobytes()
