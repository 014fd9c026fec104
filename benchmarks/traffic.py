"""Calls for the other benchmarks: a few hundred turns, traced for real, to be copied many times."""

import random
import sys
from pathlib import Path

from opentelemetry import trace

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from otelvoice._tracing import clock as clock_module

from support.app import App, FakeClock
from support.server import varied_calls


def sample_spans(calls):
    app, clock = App(), FakeClock()
    trace._TRACER_PROVIDER = app.provider
    real = clock_module.perf_counter_ns, clock_module.time_ns
    clock_module.perf_counter_ns, clock_module.time_ns = lambda: clock.monotonic, lambda: clock.wall
    varied_calls(clock, random.Random(0), calls)
    clock_module.perf_counter_ns, clock_module.time_ns = real
    return app.spans
