"""Runs a route's work in a thread, and stops it if the client leaves."""

import asyncio
from collections.abc import Awaitable, Callable
from threading import Event

from anyio import CapacityLimiter, to_thread
from starlette.requests import Request
from starlette.responses import Response

from otelvoice._server.refusal import Refused
from otelvoice._support.cancelling import abandoned, stop_if_abandoned
from otelvoice._support.encoding import encode_json
from otelvoice._support.errors import UserError

_MOST_WAITING = 32
_CLIENT_LEFT = 499  # as nginx logs it; nobody receives it
_HEADERS = {
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


def in_threads(
    answer: Callable[[Request], Response], threads: int
) -> Callable[[Request], Awaitable[Response]]:
    """Each route has its own few threads, so a large report holds up no other route."""
    limiter = CapacityLimiter(threads)

    def work(request: Request, has_left: Event) -> Response:
        abandoned.set(has_left)
        try:
            stop_if_abandoned()
            return answer(request)
        except Exception:
            if has_left.is_set():  # SQLite raises an error of its own when it is stopped
                return Response(status_code=_CLIENT_LEFT)
            raise

    async def endpoint(request: Request) -> Response:
        has_left = Event()
        watcher = asyncio.create_task(_watch(request, has_left))
        try:
            if limiter.statistics().tasks_waiting >= _MOST_WAITING:
                raise Refused(429, "too many requests are waiting")
            response = await to_thread.run_sync(work, request, has_left, limiter=limiter)
        except (UserError, Refused) as error:
            refusal = error if isinstance(error, Refused) else Refused(400, str(error))
            body = encode_json({"error": str(error)})
            response = Response(body, refusal.status, refusal.headers, "application/json")
        finally:
            watcher.cancel()
        for name, value in _HEADERS.items():
            response.headers.setdefault(name, value)
        return response

    return endpoint


async def _watch(request: Request, has_left: Event) -> None:
    while (await request.receive())["type"] != "http.disconnect":
        pass
    has_left.set()
