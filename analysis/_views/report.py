"""A report, laid out on one screen."""

import math

from otelvoice._model.record import DURATION_FIELDS, STAGES, STATUSES
from otelvoice._support.numbers import counted, milliseconds, signed
from otelvoice.analysis._results.report import Group, Metric, Report, Summary
from otelvoice.analysis._results.verdict import LimitVerdict, RateVerdict, Verdict
from otelvoice.analysis._views.terminal import Cell, Style, Tone, interval_text

BUDGET_HEADER = ["Budget", "", "turns", "measured", "limit", ""]

_GROUPS_SHOWN = 12
_SEGMENT_NAMES = ("endpoint and ASR", "to LLM", "to first token", "to sound")
_PROBLEMS_SHOWN = _NOTES_SHOWN = 3
_LONGEST_LABEL = 28
_ASIDES = ("llm_ttft_ms", "tts_ttfa_ms", "tool_ms", "discarded_ms", "barge_in_ms", "waited_ms")
_WHY_LEFT_OUT = {
    "no_reply": "the caller got no answer",
    "superseded": "the caller went on speaking",
    "unprompted": "the agent spoke first",
    "incomplete": "spans missing or times impossible",
}


def render_report(report: Report, style: Style) -> str:
    sections = [
        _headline(report, style),
        _stages(report, style),
        _groups(report.groups, style),
        [style.paint(line) for line in explanations(report)],
        _budget(report, style) if report.budget else [],
        _turns(report, style) + [style.paint(*caveat) for caveat in caveats(report)],
    ]
    return join_sections(sections)


def render_check(report: Report, style: Style) -> str:
    assert report.budget
    return join_sections([_budget(report, style), _turns(report, style)])


def join_sections(sections: list[list[str]]) -> str:
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def _headline(summary: Summary, style: Style) -> list[str]:
    wait = summary.metrics["wait_ms"]
    if not wait.n:
        why = "no turn gives a total" if summary.turns["answered"] else "no turn was answered"
        return [style.paint(f"The wait is unknown: {why}.", "bad")]
    figures = zip(("p50", "p95", "p99"), (wait.p50, wait.p95, wait.p99), strict=True)
    line = "   ".join(f"{name} {_mark(wait)}{milliseconds(ms)} ms" for name, ms in figures)
    ends = zip(
        ("p50", "p95", "p99"),
        (wait.p50_interval, wait.p95_interval, wait.p99_interval),
        strict=True,
    )
    intervals = ",  ".join(f"{name} {interval_text(interval)}" for name, interval in ends)
    return [
        style.paint(f"Wait   {line}", "bold"),
        style.paint(f"95%:   {intervals}", "dim"),
        style.paint(f"       {meaning_of_wait(summary)}", "dim"),
    ]


def meaning_of_wait(summary: Summary) -> str:
    wait, heard = summary.metrics["wait_ms"].n, summary.metrics["heard_ms"].n
    if heard == wait:
        return "speech end to the start of playback (heard_ms)"
    if heard:
        return f"speech end to playback, or to first audio in {counted(wait - heard, 'turn')}"
    return "speech end to first audio (e2e_ms); playback was not measured"


def explanations(report: Report) -> list[str]:
    lines = []
    segments = zip(_SEGMENT_NAMES, report.segments.values(), strict=True)
    known = [f"{name} {milliseconds(metric.p50)}" for name, metric in segments if metric.n]
    if len(known) > 1:
        lines.append(f"Medians: {', '.join(known)}")
    if (tail := report.tail) and tail.extra_ms > 0:
        large = [
            (kind, ms) for kind, ms in tail.extra_by_kind_ms.items() if ms > tail.extra_ms / 20
        ]
        parts = ", ".join(f"{kind} {signed(ms)}" for kind, ms in large[:3])
        lines.append(f"Slowest 5%: {signed(tail.extra_ms)} ms on the median turn ({parts})")
        worst = (
            f"{_shorten(turn.id or '?')} {milliseconds(turn.wait_ms)}" for turn in tail.worst[:3]
        )
        lines.append(f"Worst turns: {', '.join(worst)}")
    for pattern in report.patterns:
        ms, where = milliseconds(pattern.ms), f", mostly in {pattern.mostly}" * bool(pattern.mostly)
        if pattern.name == "slow_first_turn":
            lines.append(f"The first turn is slow: {ms} ms more than later ones{where}.")
        else:
            lines.append(f"The wait grows over a call: {ms} ms more each turn{where}.")
    return lines


def advice_lines(report: Report) -> list[str]:
    if not (advice := report.advice):
        return []
    evidence = ", ".join(f"{kind} {milliseconds(ms)} ms" for kind, ms in advice.evidence_ms.items())
    return [
        f"Look at {advice.stage}. Slower turns spend {evidence}.",
        f"Try: {'; '.join(advice.levers)}.",
    ]


def _stages(summary: Summary, style: Style) -> list[str]:
    metrics = summary.metrics
    stages = [name for name in STAGES if metrics[name].n]
    if not metrics["unattributed"].max and "unattributed" in stages:
        stages.remove("unattributed")
    asides = [name for name in (_ASIDES if stages else DURATION_FIELDS) if metrics[name].n]
    if summary.disagreements:
        asides.append("framework_wait_ms")
    if metrics["perceived_ms"].mean not in (None, metrics["heard_ms"].mean) and stages:
        asides.insert(0, "perceived_ms")
    rows: list[list[Cell]] = []
    for name in stages:
        share = summary.shares.get(name)
        shown: list[Cell] = (
            ["", ""] if share is None else [f"{share:.0%}", (style.bar(share), "accent")]
        )
        rows.append([name, *_figures(metrics[name]), *shown])
    for name in asides:
        rows.append([(text, "dim") for text in (name, *_figures(metrics[name]), "", "")])
    header = ["Stage (ms)", "turns", "p50", "p95", "p99", "share", ""]
    lines = style.table(header, rows, "<>>>>><") if rows else []
    if stages and asides:
        lines.insert(1 + len(stages), "")
    return lines


def _figures(metric: Metric) -> list[str]:
    percentiles = (metric.p50, metric.p95, metric.p99)
    return [f"{metric.n:,}", *(_mark(metric) + milliseconds(ms) for ms in percentiles)]


def _groups(groups: list[Group], style: Style) -> list[str]:
    if not groups:
        return []
    rows = [
        [
            *(_shorten("(none)" if value is None else value) for value in group.by.values()),
            f"{group.share_of_turns:.0%}",
            *_figures(group.metrics["wait_ms"]),
            f"{group.turns['total'] - group.turns['answered']:,}",
            max(group.shares, key=group.shares.__getitem__, default="-"),
        ]
        for group in groups[:_GROUPS_SHOWN]
    ]
    keys = list(groups[0].by)
    header = [*keys, "share", "turns", "p50", "p95", "p99", "left out", "largest stage"]
    lines = style.table(header, rows, "<" * len(keys) + ">>>>>><")
    if len(groups) > _GROUPS_SHOWN:
        lines.append(f"and {counted(len(groups) - _GROUPS_SHOWN, 'smaller group')}: --json has all")
    return lines


def _budget(report: Report, style: Style) -> list[str]:
    assert report.budget
    table = style.table(BUDGET_HEADER, budget_rows(report.budget), "<<>>><")
    return [*table, style.paint(*budget_outcome(report.budget)), *advice_lines(report)]


def budget_rows(verdict: Verdict, *, all_rates: bool = False) -> list[list[Cell]]:
    rows = [_limit_row(limit) for limit in verdict.limits]
    rows += [_rate_row(r) for r in verdict.rates if all_rates or r.count or not verdict.limits]
    for limit in verdict.skipped:
        name, ms = f"p{limit.percent:g}", f"{milliseconds(limit.ms)} ms"
        rows.append([limit.metric, name, "0", "-", ms, ("skipped: not measured", "dim")])
    return rows


def budget_outcome(verdict: Verdict) -> tuple[str, Tone]:
    basis = " (this rests on estimates)" if any(limit.estimated for limit in verdict.limits) else ""
    if verdict.within is None:
        return f"Too few turns to tell, with {verdict.confidence:.0%} confidence{basis}.", "warn"
    if verdict.within:
        return f"Within budget{basis}.", "good"
    over = sum(limit.within is False for limit in verdict.limits) + sum(
        r.over for r in verdict.rates
    )
    return f"Over budget on {counted(over, 'limit')}{basis}.", "bad"


def _limit_row(limit: LimitVerdict) -> list[Cell]:
    # Rounded up, so that an overrun never reads as 0.
    over = milliseconds(max(limit.over_ms, 0.1))
    outcomes: dict[bool | None, Cell] = {
        True: ("ok", "good"),
        False: (f"OVER by {over} ms", "bad"),
        None: ("too few to tell", "warn"),
    }
    return [
        limit.metric,
        "max" if limit.percentile == 100 else f"p{limit.percentile:g}",
        f"{limit.n:,}",
        f"{'~' if limit.estimated else ''}{milliseconds(limit.measured_ms)} ms",
        f"{milliseconds(limit.limit_ms)} ms",
        outcomes[limit.within],
    ]


def _rate_row(rate: RateVerdict) -> list[Cell]:
    measured = f"{rate.count / rate.out_of:.1%}" if rate.out_of else "-"
    outcome: Cell = ("OVER", "bad") if rate.over else ("ok", "good")
    return [rate.status, "rate", f"{rate.out_of:,}", measured, f"{rate.limit:.1%}", outcome]


def turn_counts(summary: Summary) -> str:
    total, answered = summary.turns["total"], summary.turns["answered"]
    calls = f" in {counted(summary.conversations, 'conversation')}" if summary.conversations else ""
    left_out = f"{total - answered:,}" if total > answered else "none"
    return f"{counted(total, 'turn')}{calls}: {answered:,} answered, {left_out} left out"


def _turns(summary: Summary, style: Style) -> list[str]:
    turns, lines = summary.turns, [turn_counts(summary)]
    for status in STATUSES[1:]:
        if turns[status]:
            line = f"  {turns[status]:,} {status}: {_WHY_LEFT_OUT[status]}"
            lines.append(
                style.paint(line, "warn" if status in ("no_reply", "incomplete") else None)
            )
    for problem, count in list(summary.problems.items())[:_PROBLEMS_SHOWN]:
        lines.append(style.paint(f"      {count:,}: {problem[:70]}", "dim"))
    return lines


def caveats(summary: Report) -> list[tuple[str, Tone]]:
    said = []
    count = summary.metrics["wait_ms"].n
    if largest := [f"p{p}" for p in (95, 99) if math.ceil(p * count / 100) == count > 0]:
        verb = "are" if len(largest) > 1 else "is"
        said.append(
            f"With {counted(count, 'turn')}, {' and '.join(largest)} {verb} just the slowest."
        )
    if summary.few_calls:
        said.append(f"Few calls ({summary.few_calls}): other calls may lie outside the intervals.")
    if 0 < count < summary.turns["answered"]:
        said.append(
            f"The wait is unknown in {summary.turns['answered'] - count:,} of the answered."
        )
    if any(summary.metrics[name].estimated for name in ("wait_ms", *STAGES, *_ASIDES)):
        said.append("~ rests on estimates: each record names its own in `inferred`.")
    said += list(summary.notes)[:_NOTES_SHOWN]
    lines: list[tuple[str, Tone]] = [(caveat, "dim") for caveat in said]
    if odd := summary.disagreements:
        theirs, ours = milliseconds(odd.framework_wait_ms), milliseconds(odd.wait_ms)
        warning = (
            f"The framework's own figure differs in {counted(odd.count, 'turn')}; ours is used.",
            f"In {odd.worst_id} it says {theirs} ms, and its spans say {ours} ms.",
        )
        lines += [(line, "warn") for line in warning]
    return lines


def _mark(metric: Metric) -> str:
    return "~" if metric.estimated else ""


def _shorten(text: str) -> str:
    half = (_LONGEST_LABEL - 3) // 2
    return text if len(text) <= _LONGEST_LABEL else f"{text[:half]}...{text[-half:]}"
