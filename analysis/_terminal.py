"""A report, laid out on one screen."""

import math

from otelvoice._model.record import DURATION_FIELDS, STAGES, STATUSES
from otelvoice.analysis._report import Group, Metric, Report, Summary
from otelvoice.analysis._table import Cell, Style, milliseconds
from otelvoice.analysis._verdict import LimitVerdict, RateVerdict, Verdict

_GROUPS_SHOWN = 12
_PROBLEMS_SHOWN = _NOTES_SHOWN = 3
_LONGEST_LABEL = 28
_ASIDES = ("llm_ttft_ms", "tts_ttfa_ms", "tool_ms", "barge_in_ms", "waited_ms")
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
        _budget(report.budget, style) if report.budget else [],
        _turns(report, style) + _caveats(report, style),
    ]
    return _join(sections)


def render_check(report: Report, style: Style) -> str:
    assert report.budget
    return _join([_budget(report.budget, style), _turns(report, style)])


def _join(sections: list[list[str]]) -> str:
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def _headline(summary: Summary, style: Style) -> list[str]:
    wait, heard = summary.metrics["wait_ms"], summary.metrics["heard_ms"]
    if not wait.n:
        why = "no turn gives a total" if summary.turns["answered"] else "no turn was answered"
        return [style.paint(f"The wait is unknown: {why}.", "bad")]
    figures = zip(("p50", "p95", "p99"), (wait.p50, wait.p95, wait.p99), strict=True)
    line = "   ".join(f"{name} {_mark(wait)}{milliseconds(ms)} ms" for name, ms in figures)
    if heard.n == wait.n:
        meaning = "speech end to the start of playback (heard_ms)"
    elif heard.n:
        meaning = f"speech end to playback, or to first audio in {_count(wait.n - heard.n, 'turn')}"
    else:
        meaning = "speech end to first audio (e2e_ms); playback was not measured"
    return [style.paint(f"Wait   {line}", "bold"), style.paint(f"       {meaning}", "dim")]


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
        lines.append(f"and {_count(len(groups) - _GROUPS_SHOWN, 'smaller group')}: --json has all")
    return lines


def _budget(verdict: Verdict, style: Style) -> list[str]:
    rows = [_limit_row(limit) for limit in verdict.limits]
    rows += [_rate_row(rate) for rate in verdict.rates if rate.count or not verdict.limits]
    overruns = sum(limit.over_ms > 0 for limit in verdict.limits) + sum(
        r.over for r in verdict.rates
    )
    basis = " (this rests on estimates)" if any(limit.estimated for limit in verdict.limits) else ""
    if verdict.within:
        outcome = style.paint(f"Within budget{basis}.", "good")
    else:
        outcome = style.paint(f"Over budget on {_count(overruns, 'limit')}{basis}.", "bad")
    return [*style.table(["Budget", "", "turns", "measured", "limit", ""], rows, "<<>>><"), outcome]


def _limit_row(limit: LimitVerdict) -> list[Cell]:
    # Rounded up, so that an overrun never reads as 0.
    over = milliseconds(max(limit.over_ms, 0.1))
    return [
        limit.metric,
        "max" if limit.percentile == 100 else f"p{limit.percentile:g}",
        f"{limit.n:,}",
        f"{'~' if limit.estimated else ''}{milliseconds(limit.measured_ms)} ms",
        f"{milliseconds(limit.limit_ms)} ms",
        (f"OVER by {over} ms", "bad") if limit.over_ms else ("ok", "good"),
    ]


def _rate_row(rate: RateVerdict) -> list[Cell]:
    measured = f"{rate.count / rate.out_of:.1%}" if rate.out_of else "-"
    outcome: Cell = ("OVER", "bad") if rate.over else ("ok", "good")
    return [rate.status, "rate", f"{rate.out_of:,}", measured, f"{rate.limit:.1%}", outcome]


def _turns(summary: Summary, style: Style) -> list[str]:
    turns = summary.turns
    left_out = turns["total"] - turns["answered"]
    calls = f" in {_count(summary.conversations, 'conversation')}" if summary.conversations else ""
    lines = [
        f"{_count(turns['total'], 'turn')}{calls}: {turns['answered']:,} answered, "
        + (f"{left_out:,} left out" if left_out else "none left out")
    ]
    for status in STATUSES[1:]:
        if turns[status]:
            line = f"  {turns[status]:,} {status}: {_WHY_LEFT_OUT[status]}"
            lines.append(
                style.paint(line, "warn" if status in ("no_reply", "incomplete") else None)
            )
    for problem, count in list(summary.problems.items())[:_PROBLEMS_SHOWN]:
        lines.append(style.paint(f"      {count:,}: {problem[:70]}", "dim"))
    return lines


def _caveats(summary: Summary, style: Style) -> list[str]:
    caveats = []
    count = summary.metrics["wait_ms"].n
    if largest := [f"p{p}" for p in (95, 99) if math.ceil(p * count / 100) == count > 0]:
        verb = "are" if len(largest) > 1 else "is"
        caveats.append(
            f"With {_count(count, 'turn')}, {' and '.join(largest)} {verb} just the slowest."
        )
    if 0 < count < summary.turns["answered"]:
        caveats.append(
            f"The wait is unknown in {summary.turns['answered'] - count:,} of the answered."
        )
    if any(summary.metrics[name].estimated for name in ("wait_ms", *STAGES, *_ASIDES)):
        caveats.append("~ rests on estimates: each record names its own in `inferred`.")
    lines = [style.paint(caveat, "dim") for caveat in caveats + list(summary.notes)[:_NOTES_SHOWN]]
    if odd := summary.disagreements:
        theirs, ours = milliseconds(odd.framework_wait_ms), milliseconds(odd.wait_ms)
        warning = (
            f"The framework's own figure differs in {_count(odd.count, 'turn')}; ours is used.",
            f"In {odd.worst_id} it says {theirs} ms, and its spans say {ours} ms.",
        )
        lines += [style.paint(line, "warn") for line in warning]
    return lines


def _mark(metric: Metric) -> str:
    return "~" if metric.estimated else ""


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _shorten(text: str) -> str:
    half = (_LONGEST_LABEL - 3) // 2
    return text if len(text) <= _LONGEST_LABEL else f"{text[:half]}...{text[-half:]}"
