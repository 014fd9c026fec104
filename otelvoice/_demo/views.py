"""What the demo prints at its end."""

import shlex

from otelvoice._demo.eager_results import EagerResults
from otelvoice._demo.levers import LeverResults
from otelvoice._demo.results import BUDGET_MS, Results
from otelvoice._support.numbers import milliseconds, signed
from otelvoice.analysis._turns.table import TurnTable
from otelvoice.analysis._views.layout import Cell, Table, View
from otelvoice.analysis._views.wording import name_of, range_text

_MILESTONES = ("asr_ms", "retrieve_ms", "llm_first_ms", "llm_done_ms", "first_audio_ms")


def demo_view(results: Results) -> View:
    report, out, right = results.report, results.out, results.retrieved_right
    modes = TurnTable.of(results.serial), TurnTable.of(results.overlap)
    medians = [
        [name_of(field), *(milliseconds(turns.sample(field).percentile(50)) for turns in modes)]
        for field in _MILESTONES
    ]
    budget: list[list[Cell]] = []
    for stage, limit in BUDGET_MS.items():
        measured = results.measured_p50_ms[stage]
        over = f"OVER by {milliseconds(measured - limit)} ms"
        outcome: Cell = (over, "bad") if stage in report["over_budget"] else ("ok", "good")
        budget.append([name_of(stage), milliseconds(measured), milliseconds(limit), outcome])
    answer = (
        f"In overlap mode, the first audio comes {milliseconds(report['e2e_p50_ms'])} ms after the "
        f"caller stops speaking at the median, and {milliseconds(report['e2e_p95_ms'])} ms at p95."
    )
    details = []
    if right:
        details.append(
            f"Retrieval found the right paragraph in {sum(right)} of {len(right)} turns."
        )
    if report["total_mb"] is not None:
        details.append(f"Peak memory was {report['total_mb']:,.0f} MB.")
    return [
        [(answer, "bold"), "Serial mode speaks once the LLM is done. Overlap starts sooner."],
        Table(["Median time (ms)", "serial", "overlap"], medians, "<>>"),
        Table(["Stage in overlap mode (ms)", "median", "budget", ""], budget, "<>><"),
        details,
        *(_eager_view(results.eager) if results.eager else []),
        [
            f"To see one turn, open {out / 'trace.json'} at https://ui.perfetto.dev",
            "For the full report, run:",
            f"  otelvoice report {shlex.quote(str(out))} --by mode",
        ],
    ]


def _eager_view(results: EagerResults) -> View:
    rows = [
        [
            name,
            str(mode.turns),
            milliseconds(mode.e2e_p50_ms),
            milliseconds(mode.e2e_p95_ms),
            _percent(mode.word_error_rate),
            "{} of {}".format(*mode.facts_held) if mode.facts_held[1] else "not checked",
        ]
        for name, mode in results.modes.items()
    ]
    header = ["Wait to first audio (ms)", "turns", "p50", "p95", "misheard words", "right answers"]
    count = results.modes["eager"].turns
    verdict: Cell = ("The eager agent meets its target.", "good")
    if results.misses:
        verdict = (f"The eager agent misses its target: {'; '.join(results.misses)}.", "bad")
    return [
        Table(header, rows, "<>>>>>"),
        [
            verdict,
            "It holds its audio until the turn is over, so playback starts after "
            f"{milliseconds(results.heard_p50_ms)} ms at the median, and "
            f"{milliseconds(results.heard_p95_ms)} ms at p95.",
            f"Callers cut off: {results.cut_off} of {count}. "
            f"Replies with a gap in them: {results.replies_with_gaps} of {count}.",
            f"It discarded {milliseconds(results.discarded_ms)} ms of work, "
            f"in {results.turns_with_discarded_work} of {count} turns.",
        ],
    ]


def levers_view(results: LeverResults) -> View:
    waits = [
        [
            each.lever,
            milliseconds(each.p50_ms),
            signed(each.change.change) if each.change else "",
            range_text(each.change.interval, signed) if each.change else "",
            each.verdict or "",
            _percent(each.word_error_rate),
            f"{each.llm_calls} of {each.turns}",
        ]
        for each in results.levers
        if each.metric != "barge_in_ms"
    ]
    stops = [
        [each.lever, str(each.turns), milliseconds(each.p50_ms), milliseconds(each.max_ms)]
        for each in results.levers
        if each.metric == "barge_in_ms"
    ]
    header = ["Median wait (ms)", "wait", "change", "95% interval", "", "misheard", "LLM ran"]
    rates = results.tts_character_error_rate
    return [
        Table(header, waits, "<>>><>>"),
        [
            'Each of the seven levers after "none" is added to the row above, and compared with '
            "it. levers.json says what the others are compared with.",
            '"Misheard" is the share of words that transcription got wrong.',
        ],
        Table(["Interruption to silence (ms)", "turns", "median", "worst"], stops, "<>>>"),
        [
            f"Transcribing the agent's speech, Whisper got {_percent(rates['whole'])} of the "
            f"characters wrong in whole sentences, and {_percent(rates['chunked'])} in chunks."
        ],
    ]


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"
