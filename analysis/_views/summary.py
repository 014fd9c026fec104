"""The sentences that sum up a set of turns: the wait, its cause, and what the figures rest on."""

from otelvoice._model.coverage import OWED_AN_ANSWER
from otelvoice._support.numbers import counted, milliseconds
from otelvoice.analysis._results.report import Report
from otelvoice.analysis._turns.extents import extents_in
from otelvoice.analysis._views.layout import Cell
from otelvoice.analysis._views.wording import (
    figure,
    left_out,
    name_in_sentence,
    name_of,
    sentence,
    series,
)

_PROBLEMS_SHOWN, _LONGEST_PROBLEM = 3, 200


def how_long_callers_wait(report: Report) -> Cell:
    wait, turns = report.metrics["wait_ms"], report.turns
    if not wait.n:
        may_be_answered = turns["answered"] or turns["incomplete"]
        why = "no turn has the times that it needs" if may_be_answered else "no turn was answered"
        return f"The wait is unknown: {why}.", "bad"
    p50, p95 = (figure(ms, wait.estimated) for ms in (wait.p50, wait.p95))
    text = f"Callers wait {p50} ms for an answer at the median (p50), and {p95} ms at p95"
    if turns["no_reply"]:
        owed = sum(turns[status] for status in OWED_AN_ANSWER)
        text += f"; {turns['no_reply']:,} of {owed:,} turns got no answer at all"
    return f"{text}.", "bold"


def where_the_time_goes(report: Report) -> str:
    """Some turn must have a wait."""
    stage = report.largest_stage or "unattributed"
    if not report.has_stages:
        return "These turns have no stages, so they do not show where the time goes."
    if report.overrun:
        spent = (
            f"{milliseconds(ms)} ms on {name_in_sentence(kind)}"
            for kind, ms in report.overrun.evidence_ms.items()
        )
        return f"The slower half of turns spend on average {series(spent)}."
    name = stage_name(report, stage)
    return f"The largest part of the wait is {name} ({report.shares[stage]:.0%})."


def stage_name(report: Report, stage: str) -> str:
    """In turns that a caller joined to spans, the time that no stage has is mostly outside them."""
    transport, rest = (report.metrics[key] for key in ("transport_ms", "unattributed"))
    is_outside = 2 * transport.n * (transport.mean or 0) > rest.n * (rest.mean or 0)
    return "time outside the spans" if stage == "unattributed" and is_outside else name_of(stage)


def what_to_try(report: Report) -> list[Cell]:
    return [
        f"Try the change to `{best.setting}` at the end of this report: it would save about "
        f"{milliseconds(round(best.gain_ms, -1))} ms a turn."
        for best in report.advice[:1]
    ]


def how_often_it_cuts_in(report: Report) -> list[Cell]:
    if (found := report.cut_off) is None:
        return []
    if not found.count:
        return ["The agent cut no caller off."]
    count = f"{'about ' * bool(found.estimated)}{found.count:,} of {counted(found.out_of, 'turn')}"
    text = f"The agent cut the caller off in {count} ({found.rate:.0%}): they had not finished."
    return [(text, "warn")]


def basis(report: Report) -> list[Cell]:
    """Which turns the figures are from, and which were left out."""
    answered, timed = report.turns["answered"], report.metrics["wait_ms"].n
    calls = min(report.conversations, report.few_calls or answered)
    turns = counted(answered, "answered turn") + f" in {counted(calls, 'call')}" * bool(calls)
    lines: list[Cell] = [(sentence(report.doubt), "bad")] if report.doubt else []
    lines += [extent.note for extent in extents_in(report.notes)]
    if report.few_calls:
        lines.append(f"Based on only {turns}. Other calls may differ.")
    elif answered:
        lines.append(f"Based on {turns}.")
    if 0 < timed < answered:
        lines.append(f"The wait is unknown in {answered - timed:,} of them.")
    lines += left_out(report.turns)
    for problem, count in list(report.problems.items())[:_PROBLEMS_SHOWN]:
        lines.append((f"In {count:,} of those, {problem[:_LONGEST_PROBLEM]}.", "warn"))
    return lines
