"""The dashboard's pages. Each says what went wrong, and what to do, in place of what it lacks."""

import time
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any

from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from otelvoice._server.dashboard.changes import Explainer
from otelvoice._server.dashboard.health import health, unknown_health, with_change
from otelvoice._server.dashboard.overview import overview_values, time_parameter, wait_limit
from otelvoice._server.dashboard.parameters import LISTING, SELECTION, Parameters
from otelvoice._server.dashboard.source import Reading, Source, SourceFault
from otelvoice._server.refusal import Refused
from otelvoice._support.errors import UserError
from otelvoice._support.numbers import counted
from otelvoice.analysis._results.budget import Budget
from otelvoice.analysis._results.call import MOST_TURNS, call_detail
from otelvoice.analysis._results.report import build_report
from otelvoice.analysis._sources.call_recordings import Recordings
from otelvoice.analysis._turns.labels import FIELDS, field_named, spelled
from otelvoice.analysis._turns.selection import NoTurns
from otelvoice.analysis._turns.table import TurnTable
from otelvoice.analysis._turns.times import utc_text
from otelvoice.analysis._views import wording
from otelvoice.analysis._views.html.call_page import CALL_SCRIPTS, call_file, call_values, colour_of
from otelvoice.analysis._views.html.page import report_page
from otelvoice.analysis._views.html.scripts import script_of
from otelvoice.analysis._views.perfetto import timeline
from otelvoice.analysis._views.report import GROUPS_ON_A_PAGE
from otelvoice.analysis._views.templating import FOLDER, compile_templates, render

TEMPLATES = Path(__file__).with_name("templates")
_SCRIPTS = {
    "dashboard": (
        *(FOLDER / "uplot.min.js", TEMPLATES / "idiomorph.min.js"),
        *(TEMPLATES / "charts.js", TEMPLATES / "dashboard.js"),
    ),
    "call": CALL_SCRIPTS,
}
_PRESETS = {"15m": "15 min", "1h": "1 h", "6h": "6 h", "24h": "24 h", "7d": "7 days"}
_CALLS_A_PAGE = 50
_NEWS_FOR_MS = 3_600_000  # a change colours the status for this long
_HELPERS = {
    **{
        name: getattr(wording, name)
        for name in ("figure", "length_text", "name_of", "share_text", "wait_of")
    },
    "colour": colour_of,
    "counted": counted,
    "spelled": spelled,
    "time_parameter": time_parameter,
    "when": lambda unix_ms: (utc_text(unix_ms) or "")[5:19],
    "call_url": lambda id, **more: Parameters((("id", id),)).changed(**more).url("call"),
}

Values = dict[str, Any]


class Pages:
    def __init__(self, source: Source, budget: Budget | None, recordings: Recordings) -> None:
        self._source, self._budget, self._recordings = source, budget, recordings
        self._explainer = Explainer(source)
        compile_templates(TEMPLATES)

    def script(self, request: Request) -> Response:
        if (files := _SCRIPTS.get(request.path_params["name"])) is None:
            raise Refused(404, "there is no such script")
        forever = {"Cache-Control": "private, max-age=31536000"}  # its address has its digest
        return Response(script_of(*files).text, headers=forever, media_type="text/javascript")

    def overview(self, request: Request) -> Response:
        return self._page(request, "overview", (*SELECTION, "by"), self._overview)

    def calls(self, request: Request) -> Response:
        return self._page(request, "calls", (*SELECTION, *LISTING), self._calls)

    def call(self, request: Request) -> Response:
        return self._page(request, "call", ("id", "page", "turn"), self._call)

    def missing(self, request: Request) -> Response:
        def refuse(*_: object) -> Values:
            raise Refused(404, f"there is no page at {request.url.path}")

        return self._page(request, "call", request.query_params.keys(), refuse)

    def call_file(self, request: Request) -> Response:
        id = Parameters.strict(request.query_params, ["id"]).get("id") or ""
        with self._source.reading() as reading:
            turns, details = reading.with_spans(reading.call(id))
        if not turns:
            raise no_such_call(id)
        call = call_detail(turns, details, self._recordings.of_call(id, turns[0][0].time))
        download = {"Content-Disposition": 'attachment; filename="call.html"'}
        return HTMLResponse(call_file(call, timeline(turns, details)), headers=download)

    def report(self, request: Request) -> Response:
        parameters = Parameters.strict(request.query_params, (*SELECTION, "by"))
        selection, by = parameters.selection(self._source.default_since), parameters.by()
        with self._source.reading() as reading:
            turns = reading.measures(selection, by)
            if not turns.counts()["total"]:
                raise UserError("no turn matches, so there is no report")
            result = build_report(turns, by, self._budget, most_groups=GROUPS_ON_A_PAGE)
            listed = turns if isinstance(turns, TurnTable) else TurnTable.of([])
            return HTMLResponse(report_page(result, listed).html())

    def _page(
        self,
        request: Request,
        name: str,
        known: Collection[str],
        fill: Callable[[Reading, Parameters, Values], object],
    ) -> Response:
        parameters, status = Parameters.of(request.query_params, (*known, "paused")), 200
        values: Values = {"health": None, "error": None, "notes": []}
        values |= {"is_empty": False, "is_unread": False}
        try:
            with self._source.reading() as reading:
                if name != "call":
                    values["health"] = health(reading, self._budget, time.time() * 1000)
                try:
                    fill(reading, parameters, values)
                finally:
                    values["notes"] += reading.notes
        except SourceFault as fault:
            values |= {"health": unknown_health(fault), "is_unread": True}
            status = fault.status
        except (UserError, Refused) as error:
            values |= {"error": _in_a_sentence(str(error)), "is_empty": isinstance(error, NoTurns)}
            status = error.status if isinstance(error, Refused) else 200
        script = "call" if name == "call" else "dashboard"
        default = self._source.default_since
        html = render(
            TEMPLATES / f"{name}.html",
            **_HELPERS | values,
            page=name,
            parameters=parameters,
            known_parameters=known,
            presets=_PRESETS | {"all": "All"},
            default_since=default or "all",
            script_url=f"{script}.js?{script_of(*_SCRIPTS[script]).digest[:12]}",
            root="../" * (request.url.path.count("/") - 1),
            endpoint=str(request.base_url).rstrip("/"),
            now_ms=time.time() * 1000,
        )
        return HTMLResponse(html, status)

    def _overview(self, reading: Reading, parameters: Parameters, values: Values) -> None:
        selection, by = parameters.selection(self._source.default_since), parameters.by()
        if selection.since_ms >= selection.until_ms:
            raise UserError("the time ends before it begins")
        search = self._explainer.begin(parameters.only(*SELECTION), selection, reading)
        overview = reading.overview(selection, by, self._budget)
        found = search()
        is_recent = time.time() * 1000 - (found.since_unix_ms or 0) < _NEWS_FOR_MS
        if found.is_worse and not found.is_over and is_recent and not parameters.get("until"):
            values["health"] = with_change(values["health"], "Something has got worse")
        values |= overview_values(overview, found, parameters, self._budget)
        listed = [label.key.lower() for label in overview.labels]
        values["notes"] = _not_listed(by, listed)

    def _calls(self, reading: Reading, parameters: Parameters, values: Values) -> None:
        search, paging = parameters.search(), parameters.paging(_CALLS_A_PAGE)
        selection = parameters.selection(None if search else self._source.default_since)
        listed = reading.calls(selection, search, paging)
        labels = (
            [list(call.labels.items()) for call in listed.calls] if len(listed.calls) > 3 else [[]]
        )
        shared = [pair for pair in labels[0] if all(pair in others for others in labels)]
        values |= {"listed": listed, "paging": paging, "shared": shared}
        values["limit_ms"] = wait_limit(self._budget)
        values["has_recording"] = lambda call: self._recordings.of_call(call.id, call.start_unix_ms)

    def _call(self, reading: Reading, parameters: Parameters, values: Values) -> None:
        id = parameters.get("id") or ""
        if not (turns := list(reading.call(id))):
            raise no_such_call(id)
        # A link from a list names a turn by its time, as it does not know the turn's number.
        times = [f"{record.time or 0:.0f}" for record, _ in turns]
        named = times.index(turn) + 1 if (turn := parameters.get("turn")) in times else None
        pages = -(-len(turns) // MOST_TURNS)
        page = min(parameters.number("page", ((named or 1) - 1) // MOST_TURNS + 1), pages)
        recording, own = self._recordings.of_call(id, turns[0][0].time), parameters.only("id")
        shown = slice((page - 1) * MOST_TURNS, page * MOST_TURNS)
        turns[shown], details = reading.with_spans(turns[shown])
        call = call_detail(turns, details, recording, page)
        values |= call_values(
            call,
            own.url("api/recording") if recording else None,
            own.url("api/perfetto").replace("?id=", "?call="),
            wait_limit(self._budget),
            lambda key, value: Parameters(()).with_label(key, value).url("calls"),
            named,
        )
        worst_page = ((call.worst_number or 1) - 1) // MOST_TURNS + 1
        values |= {"save_url": own.url("call.html"), "pages": pages, "page_number": page}
        values["worst_url"] = "" if worst_page == page else own.changed(page=worst_page).url("call")


def no_such_call(id: str) -> Refused:
    return Refused(
        404, f"no stored call has the id {id!r}" if id else "give a call's id, as in ?id=ID"
    )


def _in_a_sentence(why: str) -> str:
    why = why.replace("--where", "a filter")
    return why and why[0].upper() + why[1:] + "." * (why[-1] not in ".?")


def _not_listed(by: Sequence[str], listed: Sequence[str]) -> list[str]:
    return [
        f"Turns are not grouped by {key} here. The list of calls has the figures of each call."
        if field_named(key) in FIELDS and field_named(key) != "service"
        else f"These turns do not have the label {key!r}, so they cannot be grouped by it."
        for key in by
        if field_named(key) not in listed
    ]
