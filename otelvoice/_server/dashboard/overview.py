"""The HTML report over the stored turns, with what changed lately and who waits longest."""

import time
from html import escape

import numpy as np
from starlette.datastructures import QueryParams

from otelvoice._model.record import STAGES
from otelvoice._server.dashboard.parameters import keys_in, selection_in
from otelvoice._server.store.store import Store
from otelvoice._support.errors import UserError
from otelvoice._support.numbers import counted, milliseconds
from otelvoice.analysis._results.budget import Budget
from otelvoice.analysis._results.report import build_report
from otelvoice.analysis._results.verdict import judge
from otelvoice.analysis._turns.table import TurnTable
from otelvoice.analysis._turns.times import utc_text
from otelvoice.analysis._views.html.page import Extras, message_page, notes, report_page, table
from otelvoice.analysis._views.terminal import Cell

MOST_SHOWN = 30_000  # turns, so that the page comes within a second

_LISTED = 150
_CATCH_UP_S = 0.15
_LATELY_MS, _FEWEST_LATELY = 60_000, 10
_NOTICEABLE = 0.15  # of the median wait
_MOST_KEYS, _MOST_VALUES, _SLOWEST_LISTED = 12, 50, 5
_FIELDS = (
    ("since", "Since", "15m"),
    ("until", "Until", "2026-03-01T09:30"),
    ("where", "Where", "language=en"),
    ("by", "Group by", "service"),
)


def dashboard(store: Store, budget: Budget | None, parameters: QueryParams) -> bytes:
    store.catch_up(_CATCH_UP_S)
    above = f"<section>{_form(parameters)}{_freshness(store)}</section>"
    try:
        selection = selection_in(parameters)
        with store.reading() as index:
            window, has_more = index.window(selection, MOST_SHOWN, settled=True)
            if not window:
                raise UserError(
                    "No finished turn is stored for this time. Send spans to /v1/traces."
                )
            turns, lines = selection.pick(window), []
            if has_more:
                start = utc_text(window["time"][0])
                lines.append(
                    f"This is from the latest {MOST_SHOWN:,} turns only, since {start} UTC."
                )
            try:
                report = build_report(turns, keys_in(parameters), budget)
            except UserError as error:
                report, budget = build_report(turns, keys_in(parameters)), None
                lines.append(f"No verdict: {error}.")
            more = notes(lines, "warn") + _lately(turns.timed, budget) + _slowest(turns.timed)
            return report_page(report, turns, Extras(above, more, listed=_LISTED, is_live=True))
    except UserError as error:
        return message_page("No turns to show.", str(error), Extras(above, is_live=True))


def _form(parameters: QueryParams) -> str:
    fields = []
    for name, title, example in _FIELDS:
        given = list(filter(None, parameters.getlist(name)))
        for value in [*given, ""] if name == "where" or not given else given:
            box = f'<input name="{name}" value="{escape(value)}" placeholder="{example}">'
            fields.append(f"<label>{title}{box}</label>")
    return f"<form>{''.join(fields)}<button>Show</button></form>"


def _freshness(store: Store) -> str:
    text, tone = "No span has come since the server started.", "warn"
    if store.last_received is not None:
        age = time.time() - store.last_received
        text, tone = f"The last span came {age:,.0f} s ago.", "dim" if age < 60 else "warn"
    if (behind_mb := store.behind_bytes / 2**20) > 4:
        text, tone = f"{text} {behind_mb:,.0f} MB of spans are not yet in these figures.", "warn"
    if store.fault:
        text, tone = f"{text} The server {store.fault}.", "bad"
    return f'<p id="freshness" class="{tone}">{escape(text)}</p>'


def _lately(turns: TurnTable, budget: Budget | None) -> str:
    """The last minute's turns against the earlier ones, which would hide a change for long."""
    times = turns["time"]
    in_a_minute = int((times > times.max(initial=0) - _LATELY_MS).sum())
    count = min(max(in_a_minute, _FEWEST_LATELY), len(turns) // 2)
    if count < 2:
        return ""
    before, now = turns.take(slice(-count)), turns.take(slice(-count, None))

    def median(frame: TurnTable, metric: str) -> float:
        return frame.sample(metric).percentile(50) or 0

    p95 = milliseconds(now.sample("wait_ms").percentile(95))
    lines, tone = [f"In the latest {counted(count, 'answered turn')}, p95 is {p95} ms."], ""
    try:
        over = (
            [limit.metric for limit in judge(now, budget).limits if limit.over_ms] if budget else []
        )
    except UserError:
        over = []
    if over:
        lines, tone = [*lines, f"Over budget: {', '.join(dict.fromkeys(over))}."], "bad"
    known = [stage for stage in STAGES if before.sample(stage) and now.sample(stage)]
    rises = {stage: median(now, stage) - median(before, stage) for stage in known}
    stage = max(rises, key=rises.__getitem__, default=None)
    if stage and rises[stage] > _NOTICEABLE * median(before, "wait_ms"):
        was, has_become = (milliseconds(median(frame, stage)) for frame in (before, now))
        lines.append(f"The median of {stage} has risen from {was} to {has_become} ms.")
    return f'<div id="lately">{notes([" ".join(lines)], tone)}</div>'


def _slowest(turns: TurnTable) -> str:
    found = []
    for key in sorted(turns.label_keys())[:_MOST_KEYS]:
        codes, values = turns.labels(key)
        for code, value in enumerate(values if 1 < len(values) <= _MOST_VALUES else ()):
            members = turns.take(np.flatnonzero(codes == code))
            if value is not None:
                waits = members.sample("wait_ms").percentiles((95, 50))
                found.append((waits, f"{key}={value}", members))
    found.sort(key=lambda group: -(group[0][0] or 0))
    rows: list[list[Cell]] = []
    for (p95, p50), name, members in found[:_SLOWEST_LISTED]:
        stages = members.mean_stages()
        largest = max(stages, key=stages.__getitem__, default="-")
        rows.append([name, f"{len(members):,}", milliseconds(p50), milliseconds(p95), largest])
    return table(["Who waits longest", "turns", "p50", "p95", "largest stage"], rows)
