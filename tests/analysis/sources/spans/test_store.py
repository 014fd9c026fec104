"""Spans read in columns must give what the assembler gives, which takes them one at a time."""

import json
import random
from contextlib import suppress

import numpy as np
import pytest
from google.protobuf.json_format import ParseDict
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

import otelvoice
from otelvoice._assembly.assembler import Assembler
from otelvoice._frameworks import dialects
from otelvoice._model.build import build_record
from otelvoice.analysis._sources.files.otlp_json import otlp_spans, single_spans
from otelvoice.analysis._sources.loader import TurnLoader
from otelvoice.analysis._sources.spans import own_turns, store
from otelvoice.analysis._turns import facts_rows, lockstep, turn_store
from otelvoice.analysis._turns.table import COLUMNS, TurnTable

from support.app import plain_turn, work
from support.random_turns import perform, steps
from support.server import varied_calls
from support.stored import DATA, unzipped

CALLS = sorted(path.parent.name for path in DATA.glob("*-seed*/spans.jsonl.gz"))
SHARED_FIXTURES = [HealthCheck.function_scoped_fixture, HealthCheck.too_slow]
forms = st.sampled_from(["json", "protobuf", "snake_case"])
shares = st.sampled_from([0, 0.02, 0.2])


@pytest.fixture(autouse=True)
def as_if_large(monkeypatch):
    monkeypatch.setattr(store, "_SPANS_WORTH_PROCESSES", 0)
    monkeypatch.setattr(store, "_SPANS_A_BATCH", 50)
    monkeypatch.setattr(turn_store, "_TURNS_REMEMBERED", 0)
    for module in (lockstep, facts_rows):
        monkeypatch.setattr(module, "FEWEST_TURNS", 2)


def requests_in(content):
    """One for each span."""
    return [each for line in content.splitlines() for each in single_spans(json.loads(line))]


def traced(app, tmp_path):
    (tmp_path / "traced").unlink(missing_ok=True)
    requests = requests_in(app.save(tmp_path / "traced").read_bytes())
    app.clear()
    return requests


def span_in(request):
    return request["resourceSpans"][0]["scopeSpans"][0]["spans"][0]


def damaged(requests, rng, share):
    """With that share of the spans lost, that share repeated, and all or a few out of order."""
    kept = [each for each in requests if rng.random() >= share] or requests
    kept += rng.sample(kept, round(share * len(kept)))
    spread = rng.choice([0, 10, len(kept)])
    return [kept[n] for n in sorted(range(len(kept)), key=lambda n: n + rng.uniform(0, spread))]


def saved(requests, form, path):
    groups = [request["resourceSpans"][0] for request in requests]
    batches = [groups[start : start + 7] for start in range(0, len(groups), 7)]
    if form == "protobuf":
        path.write_bytes(b"".join(map(as_protobuf, batches)))
    else:  # lines in snake case are not decoded in columns
        key = "resourceSpans" if form == "json" else "resource_spans"
        path.write_text("".join(json.dumps({key: batch}) + "\n" for batch in batches))
    return path


def as_protobuf(groups):
    message = ParseDict({"resourceSpans": groups}, TracesData())
    for group, given_group in zip(message.resource_spans, groups, strict=True):
        span, given_span = group.scope_spans[0].spans[0], given_group["scopeSpans"][0]["spans"][0]
        span.trace_id = bytes.fromhex(given_span["traceId"])
        span.span_id = bytes.fromhex(given_span["spanId"])
        span.parent_span_id = bytes.fromhex(given_span.get("parentSpanId", ""))
    return message.SerializeToString()


def loaded(path):
    loader = TurnLoader(pytest.fail)
    loader.add_paths([path])
    return loader.store().table()


def assert_as_the_long_way(requests, form, folder):
    assembler = Assembler(dialects())
    for request in requests:
        assembler.add(*otlp_spans(request))
    expected = {
        (facts.trace_id, facts.span_id, facts.position): build_record(facts)
        for facts in assembler.turns()
    }
    table = loaded(saved(requests, form, folder / "spans"))
    records = table.records()
    assert [expected.pop((r.trace_id, r.span_id, r.position)) for r in records] == records
    assert not expected
    long_way = TurnTable.of(records)
    for name in COLUMNS:
        np.testing.assert_array_equal(table[name], long_way[name], name)
    return records


@settings(max_examples=40, suppress_health_check=SHARED_FIXTURES)
@given(steps, st.integers(), shares, forms)
def test_any_turns_of_our_own(app, clock, tmp_path, script, seed, share, form):
    rng = random.Random(seed)
    for number in range(12):
        # Some keep the script's delays, which make instants coincide.
        delays = [(call, n, ms * rng.choice([1, rng.uniform(0, 3)])) for call, n, ms in script]
        tier = rng.choice([1, 1, 1.0, True, "", "gold", 2**62, 0.1 * number])
        call = rng.choice([None, f"call {number % 3}"])
        perform(delays, clock, conversation=call, tier=tier, user=f"é{number}")
    assert_as_the_long_way(damaged(traced(app, tmp_path), rng, share), form, tmp_path)


@settings(max_examples=12, suppress_health_check=SHARED_FIXTURES)
@given(st.integers(), shares, forms)
def test_usual_turns_with_late_spans_and_failures(app, clock, tmp_path, seed, share, form):
    rng = random.Random(seed)
    varied_calls(clock, rng, 8)
    for number in range(8):
        with suppress(OSError), otelvoice.turn(f"q{number}") as turn:
            turn.endpoint(silence_ms=300)
            work(turn, clock, "tool", rng.uniform(1, 90), tool=f"look up {number % 2}")
            with turn.stage("llm", model="small"):
                raise OSError(f"no route to {number % 3}")
    spans = damaged(traced(app, tmp_path), rng, share)
    records = assert_as_the_long_way(spans, form, tmp_path)
    assert share or "llm: OSError: no route to 2" in {record.what_failed for record in records}


@settings(max_examples=25, suppress_health_check=SHARED_FIXTURES)
@given(st.sampled_from(CALLS), st.integers(), shares, forms)
@example("livekit-seed1", 0, 0, "json")
@example("pipecat-seed1", 0, 0, "protobuf")
def test_the_frameworks_calls(tmp_path, call, seed, share, form):
    rng, requests = random.Random(seed), []
    for number in range(3):
        for request in requests_in(unzipped(f"{call}/spans.jsonl.gz")):
            span = span_in(request)
            span["traceId"] = f"{number}{span['traceId'][1:]}"
            span["endTimeUnixNano"] = int(span["endTimeUnixNano"]) + number * rng.randrange(10**7)
            if rng.random() < share:
                span["status"] = {"code": 2, "message": f"fault {number}"}
            requests.append(request)
    assert_as_the_long_way(damaged(requests, rng, share), form, tmp_path)


def test_a_turn_that_lost_a_child_is_incomplete_among_whole_ones(app, clock, tmp_path):
    for number in range(40):
        plain_turn(clock, f"q{number}", ttft=300 + number)
    requests = traced(app, tmp_path)
    requests.remove([each for each in requests if span_in(each)["name"] == "retrieve"][25])
    table = loaded(saved(requests, "json", tmp_path / "spans"))
    (lost,) = table.with_status("incomplete").records()
    assert (lost.id, lost.problems) == ("q25", ["1 of 5 child spans missing"])
    assert table.answered["wait_ms"].tolist() == [1200 + n for n in range(40) if n != 25]


def counted_records(monkeypatch, module):
    calls = []
    monkeypatch.setattr(module, "build_record", lambda f: calls.append(1) or build_record(f))
    return calls


def test_our_turns_are_worked_out_together(app, clock, tmp_path, monkeypatch):
    """A rule that cannot run on arrays changes no result, so only this would show it."""
    varied_calls(clock, random.Random(0), 20)
    calls, requests = counted_records(monkeypatch, own_turns), copies(traced(app, tmp_path), 10)
    assert len(loaded(saved(requests, "json", tmp_path / "spans"))) == 1_000
    assert len(calls) < 100


@pytest.mark.parametrize("call", ["pipecat-seed1", "livekit-seed1"])
def test_a_frameworks_turns_are_worked_out_together(tmp_path, monkeypatch, call):
    requests = copies(requests_in(unzipped(f"{call}/spans.jsonl.gz")), 10)
    calls = counted_records(monkeypatch, facts_rows)
    assert len(loaded(saved(requests, "json", tmp_path / "spans"))) >= 5 * len(calls) > 0


def copies(requests, count):
    every = json.loads(json.dumps(requests * count))
    for number, request in enumerate(every):
        span = span_in(request)
        span["traceId"] = f"{number // len(requests):02}{span['traceId'][2:]}"
    return every
