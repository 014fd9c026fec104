"""What was found in a recording, in words."""

from otelvoice._support.numbers import counted, milliseconds
from otelvoice.analysis._recordings.findings import Findings, TraceFit
from otelvoice.analysis._turns.times import utc_text
from otelvoice.analysis._views.layout import Cell, Table, View
from otelvoice.analysis._views.wording import figure, series

_TIMES_LISTED = 6


def findings_view(found: Findings) -> View:
    opening = [_headline(found), *what_the_spans_miss(found.trace)]
    return [opening, _turns(found), _interruptions(found), remarks(found)]


def _headline(found: Findings) -> Cell:
    call = f"this {found.duration_s:,.0f} s recording"
    if not (waits := found.waits()):
        return f"The wait is unknown: no turn in {call} was answered.", "bad"
    median, worst = (figure(ms, waits.estimated) for ms in waits.percentiles((50, 100)))
    return (
        f"In {call}, the caller waits {median} ms at the median, and {worst} ms at worst.",
        "bold",
    )


def _turns(found: Findings) -> Table:
    rows: list[list[Cell]] = []
    for turn in found.turns:
        row: list[Cell] = [f"{turn.speech_end_s:.2f}"]
        if turn.reply_start_s is None:
            row += [("no answer", "bad"), f"over {milliseconds(turn.waited_ms)}"]
        else:
            row += [f"{turn.reply_start_s:.2f}", figure(turn.heard_ms, "heard_ms" in turn.inferred)]
        if found.trace:
            unseen = figure(turn.unseen_ms, "unseen_ms" in turn.inferred)
            row += [milliseconds(turn.traced_ms), unseen, turn.traced_id or "-"]
        rows.append(row)
    header = ["Caller stops (s)", "agent starts (s)", "wait (ms)"]
    header += ["in spans (ms)", "missed (ms)", "turn"] if found.trace else []
    return Table(header, rows, ">>>>><"[: len(header)])


def _interruptions(found: Findings) -> Table:
    rows: list[list[Cell]] = [
        [
            f"{barge_in.start_s:.2f}",
            ("did not stop", "bad")
            if barge_in.barge_in_ms is None
            else figure(barge_in.barge_in_ms, "barge_in_ms" in barge_in.inferred),
            'a brief sound, perhaps an "mm-hm"' * barge_in.brief,
        ]
        for barge_in in found.barge_ins
    ]
    return Table(["Caller interrupts (s)", "agent stops after (ms)", ""], rows, ">><")


def what_the_spans_miss(fit: TraceFit | None) -> list[Cell]:
    if fit is None:
        return []
    playback = (
        " The spans stop at the first audio, so it includes playback." * fit.includes_playback
    )
    return [
        f"The spans miss {milliseconds(fit.unseen_p50_ms)} ms of the wait at the median.",
        f"That is {fit.unseen_is}.{playback}",
    ]


def remarks(found: Findings) -> list[Cell]:
    lines = []
    if fit := found.trace:
        lines.append(
            f"{counted(fit.matched, 'turn')} match the spans, with a typical error of "
            f"{milliseconds(fit.residual_ms)} ms. The recording starts at "
            f"{utc_text(fit.recording_start_unix_ms)} UTC, and its clock drifts by "
            f"{round(fit.drift, 4) + 0:+.2%} against theirs."
        )
    for stretches, sentence in (
        (found.overlaps, "The agent began to speak before the caller had finished at {}."),
        (found.brief_sounds, 'A brief sound, such as a cough or an "mm-hm", is not a turn: at {}.'),
        (found.unfinished, "The recording ends too soon to show an answer to the speech at {}."),
    ):
        times = [f"{stretch.start_s:.1f} s" for stretch in stretches]
        if (more := len(times) - _TIMES_LISTED) > 0:
            times[_TIMES_LISTED:] = [counted(more, "later time")]
        lines += [sentence.format(series(times))] if times else []
    if (echo_ms := found.echo_delay_ms) is not None:
        lines.append(f"Ignored the agent's echo on the caller's side, {echo_ms:.0f} ms late.")
    if any(item.inferred for items in (found.turns, found.barge_ins) for item in items):
        lines.append(
            "~ marks an estimate: the speech faded into noise, or the agent may have stopped "
            "only because it had finished."
        )
    return [(line, "dim") for line in lines]
