"""The front page: a report on the stored turns, what changed lately, and who waits longest."""

import time
from collections.abc import Iterator
from pathlib import Path

from starlette.datastructures import QueryParams

from otelvoice._server.dashboard.changes import latest_turns
from otelvoice._server.dashboard.parameters import keys_in, selection_in
from otelvoice._server.store.store import Store
from otelvoice._support.errors import UserError
from otelvoice.analysis._results.budget import Budget
from otelvoice.analysis._results.insights import slowest_labels
from otelvoice.analysis._results.report import build_report
from otelvoice.analysis._turns.table import TurnTable
from otelvoice.analysis._turns.times import utc_text
from otelvoice.analysis._views.html.page import Page, report_page
from otelvoice.analysis._views.layout import Cell, Table, Tone
from otelvoice.analysis._views.wording import figure, name_of

MOST_SHOWN = 30_000  # turns, so that the page comes within a second

_TEMPLATE = Path(__file__).with_suffix(".html")
_LISTED = 150
_CATCH_UP_S, _STALE_AFTER_S = 0.15, 60
_FILTERS = (  # each parameter, with its title and an example
    ("since", "Since", "15m"),
    ("until", "Until", "2026-03-01T09:30"),
    ("where", "Where", "language=en"),
    ("by", "Group by", "service"),
)
_NO_TURNS = (
    "No finished turn is stored for this time. To send spans here, set your app's "
    "OTEL_EXPORTER_OTLP_ENDPOINT to this server's address."
)


def overview(store: Store, budget: Budget | None, parameters: QueryParams) -> bytes:
    store.catch_up(_CATCH_UP_S)
    try:
        page, lately = _page(store, budget, parameters)
    except UserError as error:
        why = str(error).rstrip(".")
        page, lately = Page(("No turns to show.", "warn"), [[f"{why[:1].upper()}{why[1:]}."]]), None
    page.data["live"] = True
    filters, freshness = list(_filters(parameters)), _freshness(store)
    return page.html(_TEMPLATE, filters=filters, freshness=freshness, lately=lately)


def _page(store: Store, budget: Budget | None, parameters: QueryParams) -> tuple[Page, Cell | None]:
    selection, by = selection_in(parameters), keys_in(parameters)
    with store.reading() as index:
        window, has_more = index.window(selection, MOST_SHOWN, settled=True)
        if not window:
            raise UserError(_NO_TURNS)
        turns, warnings = selection.pick(window), []
        if has_more:
            start = utc_text(window["time"][0])
            warnings.append(
                f"This page has only the latest {MOST_SHOWN:,} turns, since {start} UTC."
            )
        try:
            report = build_report(turns, by, budget)
        except UserError as error:
            report, budget = build_report(turns, by), None
            warnings.append(f"The budget was not checked: {error}.")
        page = report_page(report, turns, _LISTED)
        page.answer.append([(warning, "warn") for warning in warnings])
        page.details.append(_who_waits_longest(turns))
        return page, latest_turns(turns.timed, budget)


def _filters(parameters: QueryParams) -> Iterator[tuple[str, str, str, str]]:
    """A box for each value given, and an empty one to add a `where` or a first value."""
    for name, title, example in _FILTERS:
        given = list(filter(None, parameters.getlist(name)))
        for value in [*given, ""] if name == "where" or not given else given:
            yield name, title, example, value


def _freshness(store: Store) -> tuple[str, Tone]:
    tone: Tone = "warn"
    text = "No span has arrived since the server started."
    if store.last_received is not None:
        age = time.time() - store.last_received
        text = f"The last span arrived {age:,.0f} s ago."
        tone = "dim" if age < _STALE_AFTER_S else "warn"
    if (behind_mb := store.behind_bytes / 2**20) > 4:
        text, tone = f"{text} {behind_mb:,.0f} MB of spans are not yet in these figures.", "warn"
    if store.fault:
        text, tone = f"{text} The server {store.fault}.", "bad"
    return text, tone


def _who_waits_longest(turns: TurnTable) -> Table:
    rows = [
        [
            f"{group.key}={group.value}",
            f"{group.turns:,}",
            *(figure(ms, group.estimated) for ms in (group.p50_ms, group.p95_ms)),
            name_of(group.largest_stage or "-"),
        ]
        for group in slowest_labels(turns)
    ]
    header = ["Who waits longest", "turns", "wait p50 (ms)", "p95", "largest part"]
    return Table(header, rows, "<>>><")
