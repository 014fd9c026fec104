"""A recording's findings, laid out for a terminal."""

from otelvoice._support.numbers import counted, milliseconds
from otelvoice.analysis._recordings.findings import Findings, TraceFit
from otelvoice.analysis._turns.statistics import Sample
from otelvoice.analysis._turns.times import utc_text
from otelvoice.analysis._views.report import join_sections
from otelvoice.analysis._views.terminal import Cell, Style


def render_findings(found: Findings, style: Style) -> str:
    sections = [
        [style.paint(_headline(found), "bold")],
        _turns(found, style),
        _barge_ins(found, style),
        [style.paint(line) for line in fit_lines(found.trace)],
        [style.paint(line, "dim") for line in remarks(found)],
    ]
    return join_sections(sections)


def _headline(found: Findings) -> str:
    waits = [turn.heard_ms for turn in found.turns if turn.heard_ms is not None]
    call = f"{found.recording}, {found.duration_s:,.1f} s"
    if not waits:
        return f"{call}: the wait is unknown, as no turn was answered."
    sample, mark = Sample(waits), "~" * any(t.inferred for t in found.turns)
    median, worst = (mark + milliseconds(sample.percentile(percent)) for percent in (50, 100))
    return f"{call}: waits of {median} ms at the median, and {worst} ms at worst."


def _turns(found: Findings, style: Style) -> list[str]:
    rows: list[list[Cell]] = []
    for turn in found.turns:
        row: list[Cell] = [f"{turn.speech_end_s:.2f}"]
        if turn.reply_start_s is None:
            row += [("no reply", "bad"), f"over {milliseconds(turn.waited_ms)}"]
        else:
            row += [f"{turn.reply_start_s:.2f}", _figure(turn.heard_ms, "heard_ms", turn.inferred)]
        if found.trace:
            unseen = _figure(turn.unseen_ms, "unseen_ms", turn.inferred)
            row += [milliseconds(turn.traced_ms), unseen, turn.traced_id or "-"]
        rows.append(row)
    header = ["Speech end (s)", "reply (s)", "heard (ms)"]
    header += ["in the spans", "unseen", "turn"] if found.trace else []
    return style.table(header, rows, ">>>>><"[: len(header)]) if rows else []


def _barge_ins(found: Findings, style: Style) -> list[str]:
    rows: list[list[Cell]] = [
        [
            f"{barge_in.start_s:.2f}",
            ("talked on", "bad")
            if barge_in.barge_in_ms is None
            else _figure(barge_in.barge_in_ms, "barge_in_ms", barge_in.inferred),
            'for a brief sound, perhaps an "mm-hm"' * barge_in.brief,
        ]
        for barge_in in found.barge_ins
    ]
    return style.table(["Barge-in (s)", "agent stopped (ms)", ""], rows, ">><") if rows else []


def fit_lines(fit: TraceFit | None) -> list[str]:
    if fit is None:
        return []
    lines = [
        f"The spans miss {milliseconds(fit.unseen_p50_ms)} ms of the wait, at the median.",
        f"That is {fit.unseen_is}.",
        f"{counted(fit.matched, 'turn')} line up, to {milliseconds(fit.residual_ms)} ms. The "
        f"recording starts at {utc_text(fit.recording_start_unix_ms)} UTC, "
        f"and drifts by {round(fit.drift, 4) + 0:+.2%}.",
    ]
    return (
        lines + ["The spans stop at first audio, so it includes playback."] * fit.includes_playback
    )


def remarks(found: Findings) -> list[str]:
    kinds = (
        (found.overlaps, "The agent began before the caller had finished"),
        (
            found.brief_sounds,
            'Brief sounds (a cough, an "mm-hm", or one unanswered word) are no turns',
        ),
        (found.unfinished, "The recording ends too soon to show a reply to the speech"),
    )
    lines = []
    for stretches, remark in kinds:
        if stretches:
            times = ", ".join(f"{stretch.start_s:.1f}" for stretch in stretches[:6])
            lines.append(f"{remark}: at {times}{', …' * (len(stretches) > 6)} s.")
    if found.echo_delay_ms is not None:
        lines.append(f"The agent's echo, {found.echo_delay_ms:.0f} ms late, was left out.")
    if any(item.inferred for items in (found.turns, found.barge_ins) for item in items):
        lines.append(
            "~ is an estimate: the sound faded into noise, or the agent may have finished."
        )
    return lines


def _figure(ms: float | None, name: str, inferred: list[str]) -> str:
    return "~" * (name in inferred) + milliseconds(ms)
