"""The routes under `/api`."""

import time
from contextlib import suppress

from starlette.requests import Request
from starlette.responses import FileResponse, Response

from otelvoice._server.dashboard.changes import explained
from otelvoice._server.dashboard.health import Health, health, unknown_health
from otelvoice._server.dashboard.pages import no_such_call
from otelvoice._server.dashboard.parameters import LISTING, SELECTION, Parameters
from otelvoice._server.dashboard.source import Source, SourceFault
from otelvoice._server.refusal import Refused
from otelvoice._support.encoding import encode_json
from otelvoice.analysis._results.budget import Budget
from otelvoice.analysis._results.report import build_report
from otelvoice.analysis._sources.call_recordings import Recordings
from otelvoice.analysis._turns.table import Turn
from otelvoice.analysis._views.html.data import turn_row
from otelvoice.analysis._views.perfetto import timeline
from otelvoice.exporters._perfetto.details import Details

JSON = "application/json"
_CALLS_A_PAGE = 100


class Api:
    def __init__(self, source: Source, budget: Budget | None, recordings: Recordings) -> None:
        self._source, self._budget, self._recordings = source, budget, recordings

    def report(self, request: Request) -> Response:
        parameters = Parameters.strict(request.query_params, (*SELECTION, "by"))
        selection, by = parameters.selection(self._source.default_since), parameters.by()
        with self._source.reading(exact=True) as reading:
            turns = reading.measures(selection, by)
            by, budget = (by, self._budget) if turns.counts()["total"] else ([], None)
            return _json(build_report(turns, by, budget))

    def explain(self, request: Request) -> Response:
        parameters = Parameters.strict(request.query_params, SELECTION)
        selection = parameters.selection(self._source.default_since)
        with self._source.reading(exact=True) as reading:
            return _json(explained(reading.traffic(selection)))

    def health(self, request: Request) -> Response:
        Parameters.strict(request.query_params, ())
        return _json(self.health_now())

    def health_now(self) -> Health:
        try:
            with self._source.reading() as reading:
                return health(reading, self._budget, time.time() * 1000)
        except SourceFault as fault:
            return unknown_health(fault)

    def calls(self, request: Request) -> Response:
        parameters = Parameters.strict(request.query_params, (*SELECTION, *LISTING))
        search, paging = parameters.search(), parameters.paging(_CALLS_A_PAGE)
        selection = parameters.selection(None if search else self._source.default_since)
        with self._source.reading(exact=True) as reading:
            return _json(reading.calls(selection, search, paging))

    def call(self, request: Request) -> Response:
        id = Parameters.strict(request.query_params, ["id"]).get("id") or ""
        with self._source.reading(exact=True) as reading:
            turns = reading.call(id)
        if not turns:
            raise no_such_call(id)
        return _json({"id": id, "turns": [record for record, _ in turns]})

    def recording(self, request: Request) -> Response:
        id = Parameters.strict(request.query_params, ["id"]).get("id") or ""
        with self._source.reading() as reading:
            turns = reading.call(id)
        if not (found := turns and self._recordings.of_call(id, turns[0][0].time)):
            raise Refused(404, f"no stored call with the id {id!r} has a recording")
        return FileResponse(found.path, media_type=found.media_type)

    def turn(self, request: Request) -> Response:
        return _json(turn_row(self._turn(request)[0]))

    def perfetto(self, request: Request) -> Response:
        if (id := request.query_params.get("call")) is None:
            turn, details = self._turn(request)
            turns, name = [turn], "turn"
        else:
            with self._source.reading() as reading:
                found, details = reading.with_spans(reading.call(id))
            turns, name = list(found), "call"
            if not turns:
                raise no_such_call(id)
        download = {"Content-Disposition": f'attachment; filename="{name}.json"'}
        return Response(timeline(turns, details), headers=download, media_type=JSON)

    def _turn(self, request: Request) -> tuple[Turn, Details]:
        with suppress(ValueError):
            trace_id, span_id, position = request.query_params.get("key", "").split("-")
            with self._source.reading() as reading:
                if found := reading.turn(trace_id, span_id, int(position)):
                    return found
        raise Refused(404, "no stored turn has that key, which is TRACE_ID-SPAN_ID-POSITION")


def _json(result: object) -> Response:
    return Response(encode_json(result), media_type=JSON)
