"""A Parquet file of records must give the same in columns as it does row by row."""

import math
import random

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from otelvoice import analysis
from otelvoice._support.errors import UserError
from otelvoice.analysis._sources.loader import TurnLoader
from otelvoice.analysis._sources.tables import own, turns
from otelvoice.analysis._turns import lockstep
from otelvoice.analysis._turns.table import COLUMNS

from support.server import varied_calls
from support.stored import DATA

ODD_NUMBERS = [None, math.nan, math.inf, 0.0, -1.0, 1e7, 1e300]


@pytest.fixture
def records(app, clock, tmp_path, monkeypatch):
    monkeypatch.setattr(lockstep, "FEWEST_TURNS", 2)
    varied_calls(clock, random.Random(0), 12)
    return analysis.records(
        [app.save(tmp_path / "spans.jsonl"), DATA / "pipecat-seed1/spans.jsonl.gz"]
    )


def loaded(paths, rows_worth_arrays):
    warnings = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(turns, "_ROWS_WORTH_ARRAYS", rows_worth_arrays)
        loader = TurnLoader(warnings.append)
        loader.add_paths(paths)
    return loader.store().table(), warnings


def assert_as_row_by_row(*paths):
    (table, warnings), (expected, expected_warnings) = loaded(paths, 1), loaded(paths, math.inf)
    assert (table.records(), warnings) == (expected.records(), expected_warnings)
    for name in COLUMNS:
        np.testing.assert_array_equal(table[name], expected[name], name)
    return table


def flat(records):
    return pl.DataFrame(analysis.table(records))


def saved(frame, path):
    frame.write_parquet(path) if isinstance(frame, pl.DataFrame) else frame.to_parquet(path)
    return path


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(), st.sampled_from([1, 0.8, 0.3]), st.sampled_from([0, 0.01, 0.1]))
def test_flat_columns_with_some_left_out_and_odd_cells(records, tmp_path, seed, kept, odd):
    rng, columns = random.Random(seed), {}
    for name, cells in analysis.table(records).items():
        if name in ("format", "position", "id", "speech_end_unix_ms") or rng.random() < kept:
            is_number = own.is_number(name) and "unix" not in name
            choices = ODD_NUMBERS if is_number else [None, ""] if name in ("text", "id") else []
            columns[name] = [rng.choice(choices or [c]) if rng.random() < odd else c for c in cells]
    columns["Region"] = [rng.choice(["eu", "", None]) for _ in records]
    columns["score"] = [rng.choice([0.5, 2.0, math.nan]) for _ in records]
    assert_as_row_by_row(saved(pl.DataFrame(columns), tmp_path / "turns"))


@pytest.mark.parametrize("form", ["flat", "nested", "pandas", "no ids", "categories"])
def test_each_form_is_read_in_columns(records, tmp_path, monkeypatch, form):
    frame = {
        "flat": lambda: flat(records),
        "nested": lambda: pd.DataFrame(records),
        "pandas": lambda: pd.DataFrame(analysis.table(records)),
        "no ids": lambda: flat(records).select("e2e_ms", "first_audio_ms", "llm_first_ms"),
        "categories": lambda: flat(records).cast({pl.String: pl.Categorical}),
    }[form]()
    assert_as_row_by_row(saved(frame, tmp_path / "turns"))
    twenty = pl.concat([frame] * 20) if isinstance(frame, pl.DataFrame) else pd.concat([frame] * 20)
    parsed, parse = [], own.parse_record
    monkeypatch.setattr(own, "parse_record", lambda fields: parsed.append(1) or parse(fields))
    monkeypatch.setattr(turns, "_ROWS_WORTH_ARRAYS", 1)
    TurnLoader(pytest.fail).add_paths([saved(twenty, tmp_path / "twenty")])
    assert 0 < len(parsed) < len(twenty) / 10


def test_a_turn_that_comes_again_counts_once_at_its_fullest(records, tmp_path):
    whole = flat(records)
    early = whole.head(30).with_columns(
        pl.col("span_id").str.to_uppercase(), status=pl.lit("incomplete")
    )
    paths = [saved(pl.concat([early, whole]), tmp_path / "a"), saved(early, tmp_path / "b")]
    table = assert_as_row_by_row(*paths)
    assert [record.to_dict() for record in table.records()] == records
    for other in (tmp_path / "spans.jsonl", DATA / "format-1/turns.jsonl"):
        assert_as_row_by_row(*paths, other)
        assert_as_row_by_row(other, *paths)


@pytest.mark.parametrize(("column", "cell"), [("status", "lost"), ("id", "Total"), ("e2e_ms", "x")])
def test_a_row_that_is_no_turn_is_named(records, tmp_path, column, cell):
    frame = flat(records).cast({column: pl.String})
    frame[7, column] = cell
    path = saved(frame, tmp_path / "turns")
    assert len(assert_as_row_by_row(path)) == len(records) - 1
    assert "row 8 skipped" in loaded([path], 1)[1][0]


def test_waits_in_seconds_are_refused(tmp_path):
    frame = pl.DataFrame({"id": range(50), "e2e_ms": [1.25] * 50})
    with pytest.raises(UserError, match="e2e_ms"):
        loaded([saved(frame, tmp_path / "turns")], 1)
