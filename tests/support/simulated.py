"""Turns drawn from known distributions."""

import numpy as np

from otelvoice._model.record import STAGES, Record
from otelvoice.analysis._results.compare import compare as compare_tables
from otelvoice.analysis._turns.table import TurnTable

# The means add up to 1,000 ms, and the variances to 150 ms squared.
MEANS = {"endpoint": 400, "asr_final": 100, "llm_first_token": 300, "first_audio_after_token": 200}
SPREADS = np.array([50, 20, 120, 72.1])


def simulate(rng, calls, turns=1, *, call_spread=0, extra=0, stage="llm_first_token"):
    """`extra` is added to `stage`: one number, or one for each turn."""
    times = rng.normal(list(MEANS.values()), SPREADS, (calls * turns, len(MEANS)))
    times[:, 0] += np.repeat(rng.normal(0, call_spread, calls), turns)
    times[:, list(MEANS).index(stage)] += extra
    return [
        Record(
            id=f"q{number}",
            conversation_id=f"call{number // turns}",
            e2e_ms=sum(row),
            stages=dict.fromkeys(STAGES) | dict(zip(MEANS, row, strict=True)),
        )
        for number, row in enumerate(times.round(3).tolist())
    ]


def compare(a, b, pair_by=()):
    return compare_tables(TurnTable.of(a), TurnTable.of(b), pair_by)


def as_rows(records):
    """For a file, where a negative stage would be refused."""
    rows = [record.to_dict() for record in records]
    for row in rows:
        row["stages"] = {name: ms and abs(ms) for name, ms in row["stages"].items()}
        row["e2e_ms"] = row["e2e_ms"] and sum(filter(None, row["stages"].values()))
    return rows
