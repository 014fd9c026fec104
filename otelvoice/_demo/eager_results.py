"""The eager mode beside the other two, and whether it meets its target."""

from collections.abc import Sequence
from dataclasses import dataclass

from otelvoice._demo.quality import facts_held, word_error_rate
from otelvoice._demo.queries import Query
from otelvoice._model.record import Record
from otelvoice.analysis._turns.table import TurnTable

# The target
_MAX_OF_SERIAL, _P95_MS, _MAX_WITH_GAPS = 0.4, 1_000, 0.1


@dataclass(frozen=True)
class ModeResult:
    turns: int
    e2e_p50_ms: float | None
    e2e_p95_ms: float | None
    word_error_rate: float | None
    facts_held: tuple[int, int]


@dataclass(frozen=True)
class EagerResults:
    modes: dict[str, ModeResult]
    share_of_serial: float | None
    heard_p50_ms: float | None
    heard_p95_ms: float | None
    cut_off: int
    replies_with_gaps: int
    turns_with_discarded_work: int
    discarded_ms: float
    misses: list[str]  # each way in which it misses its target


def eager_results(records: Sequence[Record], queries: Sequence[Query]) -> EagerResults:
    by_mode = {
        mode: [record for record in records if record.attributes["mode"] == mode]
        for mode in ("serial", "overlap", "eager")
    }
    modes = {mode: _mode_result(turns, queries) for mode, turns in by_mode.items()}
    turns, eager, serial = by_mode["eager"], modes["eager"], modes["serial"]
    share = (
        eager.e2e_p50_ms and serial.e2e_p50_ms and round(eager.e2e_p50_ms / serial.e2e_p50_ms, 3)
    )
    cut_off = sum(bool(record.attributes.get("cut_off")) for record in turns)
    with_gaps = sum(bool(record.attributes.get("gaps")) for record in turns)
    in_serial = {record.id for record in by_mode["serial"]}
    facts, _ = facts_held([record for record in turns if record.id in in_serial], queries)
    conditions = {
        f"its p50 is over {_MAX_OF_SERIAL} of serial's": share is None or share > _MAX_OF_SERIAL,
        f"its p95 is not under {_P95_MS:,} ms": (eager.e2e_p95_ms or _P95_MS) >= _P95_MS,
        "a caller was cut off, or got no answer": any(r.status != "answered" for r in turns),
        "too many replies have gaps": with_gaps > _MAX_WITH_GAPS * len(turns),
        "fewer of its answers are right than serial's": facts < serial.facts_held[0],
    }
    heard = TurnTable.of(turns).sample("heard_ms")
    discarded = [record.discarded_ms for record in turns if record.discarded_ms is not None]
    return EagerResults(
        modes,
        share,
        heard.percentile(50),
        heard.percentile(95),
        cut_off,
        with_gaps,
        len(discarded),
        round(sum(discarded), 3),
        [miss for miss, is_so in conditions.items() if is_so],
    )


def _mode_result(turns: list[Record], queries: Sequence[Query]) -> ModeResult:
    p50, p95 = TurnTable.of(turns).sample("e2e_ms").percentiles((50, 95))
    errors, facts = word_error_rate(turns, queries), facts_held(turns, queries)
    return ModeResult(len(turns), p50, p95, errors, facts)
