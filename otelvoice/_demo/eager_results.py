"""The eager mode beside the other two, and whether it meets its target."""

from collections.abc import Sequence
from dataclasses import dataclass

from otelvoice._demo.quality import facts_held, word_error_rate
from otelvoice._demo.queries import Query
from otelvoice._model.record import Record
from otelvoice._support.numbers import milliseconds
from otelvoice.analysis._turns.table import TurnTable
from otelvoice.analysis._views.layout import Cell
from otelvoice.analysis._views.terminal import Style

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
    misses: list[str]  # of the target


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
        f"p50 is over {_MAX_OF_SERIAL} of serial's": share is None or share > _MAX_OF_SERIAL,
        f"p95 is not under {_P95_MS:,} ms": (eager.e2e_p95_ms or _P95_MS) >= _P95_MS,
        "a caller was cut off, or got no answer": any(r.status != "answered" for r in turns),
        "too many replies have gaps": with_gaps > _MAX_WITH_GAPS * len(turns),
        "fewer answers hold their fact than serial's": facts < serial.facts_held[0],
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


def render_eager(results: EagerResults, style: Style) -> list[str]:
    rows: list[list[Cell]] = [
        [
            name,
            str(mode.turns),
            milliseconds(mode.e2e_p50_ms),
            milliseconds(mode.e2e_p95_ms),
            "-" if mode.word_error_rate is None else f"{mode.word_error_rate:.1%}",
            "{} of {}".format(*mode.facts_held) if mode.facts_held[1] else "-",
        ]
        for name, mode in results.modes.items()
    ]
    header = ["Speech end to first audio (ms)", "turns", "p50", "p95", "ASR word errors", "facts"]
    count, heard = results.modes["eager"].turns, (results.heard_p50_ms, results.heard_p95_ms)
    outcome = (
        f"misses its target: {'; '.join(results.misses)}" if results.misses else "meets its target"
    )
    unchecked = " Its facts were not checked." * (not results.modes["eager"].facts_held[1])
    return [
        *style.table(header, rows, "<>>>>>"),
        "",
        "Eager plays nothing before the endpoint: it is heard at p50 {} ms, p95 {} ms.".format(
            *map(milliseconds, heard)
        ),
        f"Of {count} callers, {results.cut_off} were cut off, "
        f"and {results.replies_with_gaps} heard a gap.",
        f"It threw away {milliseconds(results.discarded_ms)} ms of work, "
        f"in {results.turns_with_discarded_work} of {count} turns.",
        style.paint(f"Eager {outcome}.{unchecked}", "bad" if results.misses else "good"),
    ]
