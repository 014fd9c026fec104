"""What was found in a recording, in words."""

from otelvoice._support.numbers import counted, milliseconds
from otelvoice.analysis._recordings.findings import Findings, TraceFit
from otelvoice.analysis._recordings.folder import FolderFindings
from otelvoice.analysis._turns.times import utc_text
from otelvoice.analysis._views.layout import Cell, Table, View
from otelvoice.analysis._views.wording import figure, series

_TIMES_LISTED = 6
_ESTIMATES = (
    "~ marks an estimate: noise or another sound hid the edge of a word, or the agent may have "
    "stopped only because it had finished."
)


def findings_view(found: Findings) -> View:
    doubts: list[Cell] = [(doubt, "warn") for doubt in found.doubts]
    opening = [_headline(found), *doubts, *what_the_spans_miss(found.trace)]
    return [opening, _turns(found), _interruptions(found), remarks(found)]


def folder_view(found: FolderFindings) -> View:
    calls, mark = counted(len(found.calls), "recorded call"), found.estimated
    opening: list[Cell] = [(f"The wait is unknown: no turn in {calls} was answered.", "bad")]
    if found.heard_p50_ms is not None:
        p50, p95 = figure(found.heard_p50_ms, mark), figure(found.heard_p95_ms, mark)
        opening = [
            (f"In {calls}, callers wait {p50} ms at the median, and {p95} ms at p95.", "bold")
        ]
    fits = [call.trace for call in found.calls if call.trace]
    if fits:
        p50, p95 = figure(found.unseen_p50_ms, mark), figure(found.unseen_p95_ms, mark)
        opening += [
            f"The spans miss {p50} ms of the wait at the median, and {p95} ms at p95.",
            _what_is_missed(max(fits, key=lambda fit: fit.includes_playback)),
        ]
    header = ["Recording", "answered", "no answer", "wait p50 (ms)", "worst"]
    header += ["turns matched", "missed p50 (ms)"] * bool(fits)
    rows = [_row_of_call(call)[: len(header)] for call in found.calls]
    faults: list[Cell] = [(f"Left out {f.recording}: {f.why}.", "warn") for f in found.unusable]
    faults += [(f"In {fault.recording}, {fault.why}.", "warn") for fault in found.unmatched]
    faults += [(_ESTIMATES, "dim")] * mark
    return [opening, Table(header, rows, "<>>>>>>"[: len(header)]), faults]


def _row_of_call(call: Findings) -> list[Cell]:
    waits, fit = call.waits(), call.trace
    return [
        call.recording,
        f"{len(waits):,}",
        f"{len(call.turns) - len(waits):,}",
        *(figure(ms, waits.estimated) for ms in waits.percentiles((50, 100))),
        f"{fit.matched:,}" if fit else "none",
        figure(fit.unseen_p50_ms if fit else None, waits.estimated),
    ]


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
    has_sounds = any(turn.perceived_ms != turn.heard_ms for turn in found.turns)
    for turn in found.turns:
        row: list[Cell] = [f"{turn.speech_end_s:.2f}"]
        if turn.reply_start_s is None:
            row += [("no answer", "bad"), f"over {milliseconds(turn.waited_ms)}"]
        else:
            row += [f"{turn.reply_start_s:.2f}", figure(turn.heard_ms, "heard_ms" in turn.inferred)]
        if has_sounds:
            row.append(milliseconds(turn.perceived_ms))
        if found.trace:
            unseen = figure(turn.unseen_ms, "unseen_ms" in turn.inferred)
            row += [milliseconds(turn.traced_ms), unseen, turn.traced_id or "-"]
        rows.append(row)
    header = ["Caller stops (s)", "agent starts (s)", "wait (ms)"]
    header += ["to any sound (ms)"] * has_sounds
    header += ["in spans (ms)", "missed (ms)", "turn"] if found.trace else []
    return Table(header, rows, ">" * (len(header) - 1) + ("<" if found.trace else ">"))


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
    missed = f"The spans miss {milliseconds(fit.unseen_p50_ms)} ms of the wait at the median."
    return [missed, _what_is_missed(fit)]


def _what_is_missed(fit: TraceFit) -> str:
    playback = " The spans stop at the first audio, so it includes playback."
    return f"That is {fit.unseen_is}.{playback * fit.includes_playback}"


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
        lines.append(_ESTIMATES)
    return [(line, "dim") for line in lines]
