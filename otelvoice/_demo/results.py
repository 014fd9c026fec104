"""The demo's result files. Every wall-clock time in them comes from the exported spans."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import median
from typing import Any

from otelvoice._demo.eager_results import EagerResults
from otelvoice._demo.harness import GAP_S
from otelvoice._model.record import Record
from otelvoice._support.encoding import encode_json
from otelvoice.analysis._recordings.endpoints import Endpoint, Endpoints
from otelvoice.analysis._turns.table import Turn, TurnTable
from otelvoice.analysis._views.perfetto import timeline
from otelvoice.exporters._perfetto.details import Details

# What each stage may take if the whole wait is to be about a second.
BUDGET_MS = {
    "endpoint": 300,
    "asr_final": 150,
    "retrieve": 50,
    "llm_first_token": 300,
    "first_audio_after_token": 200,
}


@dataclass(frozen=True)
class Results:
    out: Path
    serial: list[Record]
    overlap: list[Record]
    measured_p50_ms: dict[str, float]
    report: dict[str, Any]
    eager: EagerResults | None
    retrieved_right: list[bool]  # for each query whose paragraph is known


def write_results(
    out: Path,
    turns: list[Turn],
    endpoints: list[Endpoint],
    memory: dict[str, float | None],
    eager: EagerResults | None,
    retrieved_right: list[bool],
) -> Results:
    all_overlap = [record for record, _ in turns if record.attributes["mode"] == "overlap"]
    serial = [record for record, _ in turns if record.attributes["mode"] == "serial"]
    overlap = [record for record in all_overlap if record.id in {each.id for each in serial}]
    measured = {
        stage: round(median(TurnTable.of(overlap).sample(stage).values.tolist()), 3)
        for stage in BUDGET_MS
    }
    measured["endpoint"] = round(median(endpoint.delay_ms for endpoint in endpoints), 3)
    over_budget = [stage for stage, limit in BUDGET_MS.items() if measured[stage] > limit]
    e2e = TurnTable.of(all_overlap).sample("e2e_ms")
    report: dict[str, Any] = {
        "serial_first_audio_p50_ms": TurnTable.of(serial).sample("first_audio_ms").percentile(50),
        "overlap_first_audio_p50_ms": TurnTable.of(overlap).sample("first_audio_ms").percentile(50),
        "e2e_p50_ms": e2e.percentile(50),
        "e2e_p95_ms": e2e.percentile(95),
        "over_budget": over_budget,
        "total_mb": memory["total_mb"],
    }
    lines = {"serial.jsonl": serial, "overlap.jsonl": overlap}
    if eager:
        report["eager"] = asdict(eager)
        lines["eager.jsonl"] = [r for r, _ in turns if r.attributes["mode"] == "eager"]
    columns = ("id", "endpoint_ms", "first_audio_ms", "e2e_ms")
    documents = {
        "endpoint.json": asdict(Endpoints(GAP_S, endpoints)),
        "e2e.json": {
            "rows": [{name: getattr(record, name) for name in columns} for record in all_overlap],
            "p50_ms": report["e2e_p50_ms"],
            "p95_ms": report["e2e_p95_ms"],
        },
        "budget.json": {
            "budget_ms": BUDGET_MS,
            "measured_p50_ms": measured,
            "over_budget": over_budget,
        },
        "memory.json": memory,
        "report.json": report,
    }
    for name, document in documents.items():
        (out / name).write_text(json.dumps(document, indent=2) + "\n")
    for name, records in lines.items():
        (out / name).write_bytes(b"".join(encode_json(record) + b"\n" for record in records))
    shown = [turn for turn in turns if turn[0] is overlap[0]]
    (out / "trace.json").write_bytes(timeline(shown, Details()))
    return Results(out, serial, overlap, measured, report, eager, retrieved_right)
