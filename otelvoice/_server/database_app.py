"""The routes of a server that only reads a database."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from prometheus_client import CollectorRegistry, Gauge, generate_latest
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from otelvoice._server.app import PROMETHEUS, Problems, with_dashboard
from otelvoice._server.auth import Auth
from otelvoice._server.dashboard.api import Api
from otelvoice._server.dashboard.database.source import DatabaseTurns
from otelvoice._server.receive.http import refuse
from otelvoice._server.receive.signals import SIGNALS
from otelvoice._server.refusal import Refused
from otelvoice._server.settings import Settings
from otelvoice._server.threads import in_threads
from otelvoice.analysis._sources.call_recordings import Recordings

_READ_ONLY = (
    "this server only reads ClickHouse, since it was started with --source, so it stores nothing. "
    "Send spans to the OpenTelemetry Collector that writes the table"
)


def make_database_app(source: DatabaseTurns, settings: Settings) -> ASGIApp:
    recordings = Recordings(settings.recordings)
    api = Api(source, settings.budget, recordings)

    registry = CollectorRegistry()
    registry.register(Problems(api))
    about = "1 on a server that reads a database, and so counts no turns"
    Gauge("otelvoice_reads_database", about, registry=registry).set(1)

    def metrics(_: Request) -> Response:
        return Response(generate_latest(registry), media_type=PROMETHEUS)

    async def healthz(_: Request) -> Response:
        """A restart cannot cure the database, so its state is in `/api/health` instead."""
        return JSONResponse({"status": "ok"})

    async def receive(request: Request) -> Response:
        return await refuse(request, Refused(403, _READ_ONLY))  # an exporter does not try again

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        yield
        source.close()

    routes = [
        *(Route(f"/v1/{signal.name}", receive, methods=["POST"]) for signal in SIGNALS),
        Route("/healthz", healthz),
        Route("/metrics", in_threads(metrics, 2)),
    ]
    return Auth(with_dashboard(routes, source, api, settings, recordings, lifespan), settings)
