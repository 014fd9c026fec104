"""Refuses a request with a Host header that is not allowed, or without the token."""

import base64
import hmac
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from otelvoice._server.settings import Settings

_OPEN_PATHS = ("/healthz",)


class Auth:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app, self._settings = app, settings

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(scope) if scope["type"] != "lifespan" else None
        await (refusal or self._app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> Response | None:
        headers, hosts, token = Headers(scope=scope), self._settings.hosts, self._settings.token
        # Stop DNS rebinding, in which a web page has its own name resolve to this machine.
        if hosts is not None and _name(headers.get("host", "")) not in hosts:
            return PlainTextResponse("this Host is not allowed: see --allow-host\n", 403)
        if token and scope["path"] not in _OPEN_PATHS:
            given = _credential(headers.get("authorization", ""))
            if not hmac.compare_digest(given, token.encode()):
                why = "give the token: as a bearer token, or as the password\n"
                return PlainTextResponse(why, 401, {"WWW-Authenticate": 'Basic realm="otelvoice"'})
        return None


def _name(host: str) -> str | None:
    try:
        parts = urlsplit(f"//{host}")
        return parts.hostname if parts.netloc == host and "@" not in host else None
    except ValueError:
        return None


def _credential(authorization: str) -> bytes:
    scheme, _, value = authorization.partition(" ")
    if scheme.lower() == "bearer":
        return value.strip().encode("latin-1")
    try:
        return base64.b64decode(value).partition(b":")[2] if scheme.lower() == "basic" else b""
    except ValueError:
        return b""
