"""The routes."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

from anyio import CapacityLimiter, to_thread
from prometheus_client import generate_latest
from starlette.applications import Starlette
from starlette.datastructures import QueryParams
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from otelvoice._server.auth import Auth
from otelvoice._server.dashboard.overview import overview
from otelvoice._server.dashboard.parameters import keys_in, selection_in
from otelvoice._server.receive.accept import Receiver
from otelvoice._server.receive.http import HttpTransport
from otelvoice._server.refusal import Refused
from otelvoice._server.settings import Settings
from otelvoice._server.store.store import Store
from otelvoice._support.encoding import encode_json
from otelvoice._support.errors import UserError
from otelvoice.analysis._results.report import build_report
from otelvoice.analysis._turns.selection import NoTurns
from otelvoice.analysis._turns.table import Turn, TurnTable
from otelvoice.analysis._views.html.data import turn_row
from otelvoice.analysis._views.perfetto import timeline
from otelvoice.exporters._perfetto.details import Details

MOST_REPORTED = 1_000_000  # turns, which take 400 MB while the report is made

_CATCH_UP_S = 45
_MOST_WAITING = 32
_JSON = "application/json"
_PROMETHEUS = "text/plain; version=0.0.4; charset=utf-8"
_HEADERS = {
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
    "X-TurnTable-Options": "DENY",
}


def make_app(store: Store, settings: Settings) -> ASGIApp:
    receiver = Receiver(store)

    def page(parameters: QueryParams) -> Response:
        return Response(overview(store, settings.budget, parameters), media_type="text/html")

    def report(parameters: QueryParams) -> Response:
        selection = selection_in(parameters)
        if not store.catch_up(_CATCH_UP_S):
            raise Refused(503, "the index is behind the stored spans, so a report would be wrong")
        with store.reading() as index:
            turns, has_more = index.window(selection, MOST_REPORTED)
            if has_more:
                raise UserError(f"that is over {MOST_REPORTED:,} turns: give since or until")
            try:
                turns = selection.pick(turns) if turns else turns
            except NoTurns:
                turns = TurnTable.of([])
            by, budget = (keys_in(parameters), settings.budget) if turns else ([], None)
            return Response(encode_json(build_report(turns, by, budget)), media_type=_JSON)

    def find(parameters: QueryParams) -> tuple[Turn, Details]:
        with suppress(ValueError):
            trace_id, span_id, position = parameters.get("key", "").split("-")
            if found := store.turn(trace_id, span_id, int(position)):
                return found
        raise Refused(404, "no stored turn has that key, which is TRACE_ID-SPAN_ID-POSITION")

    def turn(parameters: QueryParams) -> Response:
        return Response(encode_json(turn_row(find(parameters)[0])), media_type=_JSON)

    def perfetto(parameters: QueryParams) -> Response:
        found, details = find(parameters)
        download = {"Content-Disposition": 'attachment; filename="turn.json"'}
        return Response(timeline([found], details), headers=download, media_type=_JSON)

    def metrics(_: QueryParams) -> Response:
        store.catch_up(1)
        return Response(store.metrics() + generate_latest(receiver), media_type=_PROMETHEUS)

    async def health(_: Request) -> Response:
        return JSONResponse({"status": store.fault or "ok"}, 503 if store.fault else 200)

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        async def maintain() -> None:
            while True:
                await asyncio.sleep(0.5)
                await to_thread.run_sync(store.maintain)

        task = asyncio.create_task(maintain())
        yield
        task.cancel()
        store.close()

    routes = [
        Route("/v1/traces", HttpTransport(receiver).receive, methods=["POST"]),
        Route("/healthz", health),
        Route("/", _in_threads(page, 2)),
        Route("/api/report", _in_threads(report, 1)),
        Route("/api/turn", _in_threads(turn, 2)),
        Route("/api/perfetto", _in_threads(perfetto, 2)),
        Route("/metrics", _in_threads(metrics, 2)),
    ]
    return Auth(Starlette(routes=routes, lifespan=lifespan), settings)


def _in_threads(
    answer: Callable[[QueryParams], Response], threads: int
) -> Callable[[Request], Awaitable[Response]]:
    """Each route has its own few threads, so a large report holds up no other route."""
    limiter = CapacityLimiter(threads)

    async def endpoint(request: Request) -> Response:
        try:
            if limiter.statistics().tasks_waiting >= _MOST_WAITING:
                raise Refused(429, "too many requests are waiting")
            response = await to_thread.run_sync(answer, request.query_params, limiter=limiter)
        except (UserError, Refused) as error:
            refusal = error if isinstance(error, Refused) else Refused(400, str(error))
            body = encode_json({"error": str(error)})
            response = Response(body, refusal.status, refusal.headers, _JSON)
        response.headers.update(_HEADERS)
        return response

    return endpoint
