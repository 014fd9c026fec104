"""A run of calls, in words: the usual report, and what only a caller can tell."""

from dataclasses import replace

from otelvoice._caller import notes
from otelvoice._caller.join import Join
from otelvoice._caller.summary import Summary
from otelvoice._support.numbers import counted, milliseconds
from otelvoice.analysis._results.report import Report
from otelvoice.analysis._views.layout import Cell, View
from otelvoice.analysis._views.report import report_view

_DISAGREEMENTS_SHOWN = 3
_CONSOLE_CANNOT_PAUSE = (
    "LiveKit's console cannot pause audio, so with resume_false_interruption on, "
    "the agent stops later here than in a room."
)


def call_view(report: Report, summary: Summary) -> View:
    others = {note: count for note, count in report.notes.items() if note not in notes.ALL}
    opening, *rest = report_view(replace(report, notes=others))
    return [opening, findings(report, summary), *rest]


def findings(report: Report, summary: Summary) -> list[Cell]:
    lines = _manners(summary) + (_joined(summary.join, report) if summary.join else [])
    if summary.protocol == "livekit" and summary.talked_on.out_of:
        lines.append((_CONSOLE_CANNOT_PAUSE, "dim"))
    for reason, count in summary.failures.items():
        lines.append((f"{counted(count, 'call')} failed: {reason}", "bad"))
    if not summary.agent_made_sound:
        doubt = f"If it answers real callers, {summary.protocol} may be the wrong --protocol."
        lines.append((f"The agent never made a sound. {doubt}", "warn"))
    for note in notes.WARNINGS:
        if count := report.notes.get(note, 0):
            lines.append((f"In {counted(count, 'turn')}: {note[0].lower()}{note[1:]}", "warn"))
    return lines


def _manners(summary: Summary) -> list[Cell]:
    tried = (
        (summary.cut_off, "cut the caller off in", "pause"),
        (summary.talked_on, "talked on through", "interruption"),
        (summary.stopped_for_cough, "stopped speaking for", "cough"),
    )
    return [
        (
            f"The agent {did} {tally.count:,} of {counted(tally.out_of, what)}.",
            "warn" if tally.count else "good",
        )
        for tally, did, what in tried
        if tally.out_of
    ]


def _joined(join: Join, report: Report) -> list[Cell]:
    lines: list[Cell] = []
    text = f"The agent's spans were found for {join.joined:,} of {counted(join.turns, 'turn')}."
    if (unseen := report.metrics["transport_ms"].p50) is not None:
        text += (
            f" They cannot see {milliseconds(unseen)} ms of the wait at the median, which is spent "
            "in the network and in audio buffers."
        )
    lines.append(text if join.joined == join.turns else (text, "warn"))
    if join.only_in_spans:
        extra = counted(join.only_in_spans, "more answer")
        lines.append((f"The spans have {extra}, to nothing that the caller had finished.", "warn"))
    if join.disagreements:
        lines.append(
            (f"The two sides disagree on {counted(len(join.disagreements), 'turn')}:", "warn")
        )
    for each in join.disagreements[:_DISAGREEMENTS_SHOWN]:
        heard = _wait(each.caller_wait_ms, each.caller_status)
        traced = _wait(each.agent_wait_ms, each.agent_status)
        where = f"In {each.id} of call {each.conversation_id}"
        lines.append((f"{where}, the caller had {heard}, and the spans show {traced}.", "warn"))
    return lines


def _wait(ms: float | None, status: str) -> str:
    return f"no answer ({status})" if ms is None else f"a wait of {milliseconds(ms)} ms"
