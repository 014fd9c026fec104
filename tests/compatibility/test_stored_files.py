"""What a release stored still opens, whole, and gives the figures that it gave then."""

import json
import shutil

import pytest

from otelvoice import analysis

from support.cli import read_lines
from support.server import JSON, serving

WORDING = ("problems", "notes")  # sentences, which may be put better


def as_far_as(old, new):
    """`new` without the keys that `old` lacks: a later release may add fields."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: as_far_as(old[key], new[key]) for key in old.keys() & new.keys()}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(as_far_as, old, new))
    return new


def assert_same_records(old, new):
    old = [{key: value for key, value in each.items() if key not in WORDING} for each in old]
    assert as_far_as(old, new) == old


def assert_same_figures(old, new):
    old = {key: old[key] for key in ("turns", "conversations", "metrics", "shares")}
    assert as_far_as(old, new) == old


@pytest.mark.parametrize("path", ["run", "run/spans.jsonl", "run/turns.jsonl", "records.jsonl"])
def test_spans_and_records(stored, path):
    expected = read_lines(stored / "records.jsonl")
    assert len({record["status"] for record in expected}) == 5
    assert_same_records(expected, analysis.records(stored / path))


def test_records_as_csv(stored):
    expected = json.loads((stored / "budgets/loose.json").read_text())
    assert_same_figures(expected, analysis.report(stored / "records.csv"))


def test_a_map(stored):
    found = analysis.records(stored / "own-spans.jsonl", map=stored / "map.toml")
    assert_same_records(read_lines(stored / "own-records.jsonl"), found)


@pytest.mark.parametrize("file", ["", "spans.jsonl", "turns.jsonl"])
@pytest.mark.parametrize("framework", ["pipecat", "livekit"])
def test_a_framework_traced_by_otelvoice_run(stored, framework, file):
    """Only the waits are held: a better reading of the same spans may move time between stages."""
    latest = {r["span_id"]: r for r in read_lines(stored / framework / "turns.jsonl")}
    old = sorted(latest.values(), key=lambda record: record["start_unix_ms"])
    new = analysis.records(stored / framework / file)
    assert [record["status"] for record in new] == [record["status"] for record in old]
    waits = [record["heard_ms"] for record in old]
    assert [record["heard_ms"] for record in new] == pytest.approx(waits, abs=20)
    assert sum(wait is not None for wait in waits) >= 5


@pytest.mark.parametrize(("name", "within"), [("loose", True), ("strict", False)])
def test_budgets(stored, name, within):
    expected = json.loads((stored / f"budgets/{name}.json").read_text())["budget"]
    found = analysis.check(stored / "run", stored / f"budgets/{name}.toml")
    assert (as_far_as(expected, found), found["within"]) == (expected, within)


def test_the_store_of_a_server_that_was_killed(stored, tmp_path):
    expected = json.loads((stored / "store.json").read_text())
    store = shutil.copytree(stored / "store", tmp_path / "store")
    assert_same_figures(expected, analysis.report(store))
    with serving(store) as server:
        assert_same_figures(expected, server.report())
        for line in (stored / "run/spans.jsonl").read_bytes().splitlines():  # it has these already
            assert server.post(line, JSON).status_code == 200
        assert_same_figures(expected, server.report())
