"""Refuses a request with a Host header that is not allowed, or without the token."""

import base64
import hmac
from collections.abc import Callable
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from otelvoice._server.refusal import Refused, sender_of
from otelvoice._server.settings import Settings

_OPEN_PATHS = ("/healthz",)


class Auth:
    def __init__(
        self,
        app: ASGIApp,
        settings: Settings,
        on_refused_spans: Callable[[Refused, str], None] | None = None,
    ) -> None:
        self._app, self._settings, self._on_refused_spans = app, settings, on_refused_spans

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        if scope["type"] != "lifespan" and (refusal := self._refusal(scope)):
            if self._on_refused_spans and scope["path"] == "/v1/traces":
                self._on_refused_spans(refusal, sender_of(scope))
            challenge = {"WWW-Authenticate": 'Basic realm="otelvoice"'}
            app = PlainTextResponse(
                f"{refusal}\n", refusal.status, challenge if refusal.status == 401 else None
            )
        await app(scope, receive, send)

    def _refusal(self, scope: Scope) -> Refused | None:
        headers, hosts = Headers(scope=scope), self._settings.hosts
        # Stop DNS rebinding, in which a web page has its own name resolve to this machine.
        if hosts is not None and _name(headers.get("host", "")) not in hosts:
            return Refused(403, "this Host is not allowed: see --allow-host")
        if scope["path"] in _OPEN_PATHS:
            return None
        return token_refusal(headers.get("authorization", ""), self._settings.token)


def token_refusal(authorization: str, token: str | None) -> Refused | None:
    if token and not hmac.compare_digest(_credential(authorization), token.encode()):
        return Refused(401, "give the token: as a bearer token, or as the password")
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
        return value.strip().encode("latin-1", "replace")
    try:
        return base64.b64decode(value).partition(b":")[2] if scheme.lower() == "basic" else b""
    except ValueError:
        return b""
