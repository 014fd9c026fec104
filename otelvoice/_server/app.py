"""The routes."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from functools import partial

from anyio import to_thread
from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Lifespan

from otelvoice._server.auth import Auth, token_refusal
from otelvoice._server.dashboard.api import Api
from otelvoice._server.dashboard.health import KINDS
from otelvoice._server.dashboard.pages import Pages
from otelvoice._server.dashboard.source import Source
from otelvoice._server.dashboard.stored import StoredTurns
from otelvoice._server.receive.http import HttpTransport
from otelvoice._server.receive.receiver import Receiver
from otelvoice._server.receive.signals import SIGNALS, TRACES
from otelvoice._server.settings import Settings
from otelvoice._server.store.folder import Folder
from otelvoice._server.store.store import Store
from otelvoice._server.threads import in_threads
from otelvoice.analysis._sources.call_recordings import Recordings

PROMETHEUS = "text/plain; version=0.0.4; charset=utf-8"
_UNHEALTHY_AFTER_S = 60  # of a stuck indexer; a restart is the cure, so this is slow to ask for one


def make_app(store: Store, settings: Settings) -> ASGIApp:
    receiver = Receiver(store)
    source = StoredTurns(store, receiver.troubles.lately)
    recordings = Recordings([*settings.recordings, Folder(settings.data).recordings])
    api = Api(source, settings.budget, recordings)

    def metrics(_: Request) -> Response:
        store.catch_up(1)
        ours = generate_latest(receiver) + generate_latest(Problems(api))
        return Response(store.metrics() + ours, media_type=PROMETHEUS)

    async def healthz(_: Request) -> Response:
        fault = store.fault or (store.stalled_s > _UNHEALTHY_AFTER_S and "the indexer is stuck")
        return JSONResponse({"status": fault or "ok"}, 503 if fault else 200)

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        async def maintain() -> None:
            while True:
                await asyncio.sleep(0.5)
                await to_thread.run_sync(store.maintain)

        task = asyncio.create_task(maintain())
        async with _grpc(receiver, settings):
            yield
        task.cancel()
        store.close()

    http = HttpTransport(receiver)
    routes = [
        *(Route(f"/v1/{s.name}", partial(http.receive, s), methods=["POST"]) for s in SIGNALS),
        Route("/healthz", healthz),
        Route("/metrics", in_threads(metrics, 2)),
    ]
    return Auth(
        with_dashboard(routes, source, api, settings, recordings, lifespan),
        settings,
        partial(receiver.count_refusal, TRACES),
    )


def _grpc(receiver: Receiver, settings: Settings) -> AbstractAsyncContextManager[None]:
    if not settings.grpc_address:
        return nullcontext()
    from otelvoice._server.receive.grpc import GrpcTransport  # gRPC starts threads of its own

    transport = GrpcTransport(receiver, partial(token_refusal, token=settings.token))
    return transport.listening(settings.grpc_address)


def with_dashboard(
    routes: list[Route],
    source: Source,
    api: Api,
    settings: Settings,
    recordings: Recordings,
    lifespan: Lifespan[Starlette] | None = None,
) -> Starlette:
    pages = Pages(source, settings.budget, recordings)
    for path, answer, threads in (
        ("/", pages.overview, 2),
        ("/calls", pages.calls, 2),
        ("/call", pages.call, 2),
        ("/call.html", pages.call_file, 1),
        ("/report", pages.report, 1),
        ("/{name}.js", pages.script, 2),
        ("/api/report", api.report, 1),
        ("/api/explain", api.explain, 2),
        ("/api/health", api.health, 2),
        ("/api/calls", api.calls, 2),
        ("/api/call", api.call, 2),
        ("/api/recording", api.recording, 2),
        ("/api/turn", api.turn, 2),
        ("/api/perfetto", api.perfetto, 2),
    ):
        routes.append(Route(path, in_threads(answer, threads)))
    missing = in_threads(pages.missing, 1)

    async def not_found(request: Request, _: Exception) -> Response:
        if "text/html" in request.headers.get("accept", ""):
            return await missing(request)
        return JSONResponse({"error": "there is no such route"}, 404)

    return Starlette(routes=routes, lifespan=lifespan, exception_handlers={404: not_found})


class Problems(Collector):
    """What turns the page's status red, so that an alert can say the same."""

    def __init__(self, api: Api) -> None:
        self._api = api

    def collect(self) -> Iterator[Metric]:
        about = "1 while the dashboard's status is red for this reason"
        family = GaugeMetricFamily("otelvoice_problem", about, labels=["kind"])
        found = {each.kind for each in self._api.health_now().problems if each.status == "bad"}
        for kind in KINDS:
            family.add_metric([kind], kind in found)
        yield family
