"""A list of calls, and one call, in words."""

from collections.abc import Mapping
from typing import Any

from otelvoice._support.numbers import counted, milliseconds
from otelvoice.analysis._results.call import CallDetail, PlacedTurn
from otelvoice.analysis._results.calls import CallList, CallSummary
from otelvoice.analysis._results.waterfall import Step
from otelvoice.analysis._turns.labels import spelled
from otelvoice.analysis._turns.times import utc_text
from otelvoice.analysis._views.layout import Cell, Table, View
from otelvoice.analysis._views.wording import (
    ESTIMATE_MARK,
    figure,
    length_text,
    name_of,
    sentence,
    wait_of,
)

_BAR_WIDTH, _LONGEST_CELL = 24, 44
_STATES = {"error": "failed", "unfinished": "never ended"}


def calls_view(result: CallList) -> View:
    rows: list[list[Cell]] = [
        [
            call.id,
            (utc_text(call.start_unix_ms) or "-")[:19],
            length_text(call.length_ms),
            f"{call.turns:,}",
            (wait_of(call.worst), "bad")
            if call.worst and call.no_reply
            else wait_of(call.worst)
            if call.worst
            else "-",
            f"{call.failures:,}",
            _cut(call.found or call.what_failed or labels_text(call.labels)),
        ]
        for call in result.calls
    ]
    header = ["Call", "start (UTC)", "length", "turns", "worst wait", "failures", ""]
    shown = f"{len(rows):,} of " * (len(rows) < result.total) + counted(result.total, "call")
    return [Table(header, rows, "<<>>>><"), [f"These are {shown}. To see one, add --call ID."]]


def call_view(call: CallDetail, opened: PlacedTurn | None) -> View:
    head: list[Cell] = [(f"Call {call.summary.id}: {about(call.summary)}.", "bold")]
    head += [labels_text(call.summary.labels)] * bool(call.summary.labels)
    head += [f"Its recording is {call.recording.path}."] if call.recording else []
    view: View = [head, [line for turn in call.turns for line in _lines(call, turn)]]
    if opened and (table := _steps(opened)):
        which = " is the worst" * (opened.number == call.worst_number)
        view += [[(f"Turn {opened.number}{which}: {wait_of(opened.wait)}.", "bold")], table]
        notes = ["Times are from the end of the caller's speech. # marks the critical path."]
        notes += [ESTIMATE_MARK] * any(step.estimated for step in opened.waterfall.steps)
        view.append([(note, "dim") for note in notes])
    if len(call.turns) < call.summary.turns:
        view.append(
            [f"This has {len(call.turns):,} of its turns. --turn N shows those near another."]
        )
    return view


def about(call: CallSummary) -> str:
    text = counted(call.turns, "turn")
    if call.start_unix_ms:
        start = (utc_text(call.start_unix_ms) or "")[:19]
        text += f" in {length_text(call.length_ms)}, from {start} UTC"
    return text + f"; {call.no_reply:,} got no answer" * bool(call.no_reply)


def labels_text(labels: Mapping[str, Any]) -> str:
    return " ".join(f"{key}={spelled(value)}" for key, value in labels.items())


def clock_text(ms: float) -> str:
    minutes, tenths = divmod(round(ms / 100), 600)
    return f"{minutes}:{tenths / 10:04.1f}"


def step_name(step: Step) -> str:
    kind, _, part = step.kind.partition(".")
    name = "tool" if step.kind == "tool" else name_of(kind) + f" {part}" * bool(part)
    state = _STATES.get(step.state or "", step.state)
    return (step.kind if step.is_detail and name_of(kind) == kind else name) + f" ({state})" * bool(
        state
    )


def remarks(turn: PlacedTurn) -> list[str]:
    return [*map(sentence, turn.record.problems), *turn.record.notes]


def axis_of(turn: PlacedTurn) -> tuple[float, float]:
    """The reply plays on for seconds, and would leave the wait no room."""
    steps = turn.waterfall.steps
    last = max((step.end_ms for step in steps if step.kind != "speaking"), default=0)
    wait = turn.wait.wait_ms
    end = (
        max(wait * 1.04, min(last, wait * 1.25))
        if wait
        else last or max((s.end_ms for s in steps), default=0)
    )
    end = max(end, 1)
    return max(min((0, *(step.start_ms for step in steps))), -end / 2), end


def _lines(call: CallDetail, turn: PlacedTurn) -> list[Cell]:
    record, wait = turn.record, turn.wait
    when = f" at {clock_text(turn.at_ms)}" * call.has_times
    mostly = f", mostly {name_of(wait.mostly)}" if wait.mostly else ""
    title = f"Turn {turn.number}{when}: {wait_of(wait)}{mostly}"
    lines: list[Cell] = [(title, "bad") if record.status == "no_reply" else title]
    said = (("caller", record.text), ("agent", record.reply))
    lines += [f"    {who}: {text}" for who, text in said if text]
    lines += [(f"    failed: {wait.what_failed}", "bad")] if wait.what_failed else []
    return lines + [(f"    {sentence(problem)}", "warn") for problem in record.problems]


def _steps(turn: PlacedTurn) -> Table:
    start, end = axis_of(turn)
    width = (end - start) / _BAR_WIDTH

    def bar(step: Step) -> str:
        cells = []
        for place in range(_BAR_WIDTH):
            low, high = start + place * width, start + (place + 1) * width
            is_critical = any(
                min(b, high) - max(a, low) > min(width, b - a) / 2 for a, b in step.critical
            )
            is_running = (
                step.start_ms < high and step.end_ms >= low + width / 2
            ) or low <= step.start_ms < high
            cells.append("#" if is_critical else "-" if is_running else ".")
        return "".join(cells)

    rows: list[list[Cell]] = [
        [
            _cut(" ".join(filter(None, (step_name(step), step.name)))),
            milliseconds(step.start_ms),
            figure(step.end_ms - step.start_ms, step.estimated)
            if step.end_ms > step.start_ms
            else "",
            (bar(step), "bad") if step.state == "error" else bar(step),
        ]
        for step in turn.waterfall.steps
    ]
    return Table(["Step", "starts (ms)", "takes", ""], rows, "<>><")


def _cut(text: str) -> str:
    return text if len(text) <= _LONGEST_CELL else f"{text[: _LONGEST_CELL - 1]}…"
