"""Receive spans over OTLP, and serve a live dashboard and metrics."""

import os
import socket
from argparse import Namespace
from ipaddress import ip_address
from typing import TYPE_CHECKING

from otelvoice._cli.arguments import Parser, budget_of
from otelvoice._cli.output import say
from otelvoice._support.errors import UserError
from otelvoice._support.extras import needs_extra

if TYPE_CHECKING:
    from otelvoice._server.settings import Settings

_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")


def add_arguments(parser: Parser) -> None:
    parser.file("--data", "the folder to store spans in", "DIR", required=True)
    parser.value("--port", "PORT", "the port to listen on", 4318)
    address = "the address to listen on; any but loopback needs a token"
    parser.value("--host", "HOST", address, "127.0.0.1")
    token = "the token that clients must send; set OTELVOICE_TOKEN instead to keep it out of `ps`"
    parser.value("--token", "TOKEN", token)
    parser.repeated("--allow-host", "NAME", "also answer to this host name, as behind a proxy")
    parser.add_budget()
    parser.add_map()
    parser.value("--retention", "TIME", "delete spans after this long, such as 7d")
    parser.value("--max-gb", "GB", "delete the oldest spans to stay under this size", type=float)


def run(options: Namespace) -> int:
    with needs_extra("server"):
        import uvicorn

        from otelvoice._server.app import make_app
        from otelvoice._server.store.store import Store

    host = options.host.strip("[]").lower()
    try:
        family, *_, address = socket.getaddrinfo(host, options.port, type=socket.SOCK_STREAM)[0]
    except (OSError, UnicodeError, OverflowError) as error:
        raise UserError(f"cannot listen on {host}, port {options.port}: {error}") from None
    settings = _settings(options, host, ip_address(address[0]).is_loopback)
    try:
        listener = socket.create_server(
            (str(address[0]), options.port), family=family, backlog=2_048
        )
    except (OSError, OverflowError) as error:
        raise UserError(f"cannot listen on {host}, port {options.port}: {error}") from None
    app = make_app(Store(settings), settings)
    url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
    say(f"the dashboard is at {url}/. In your app, set OTEL_EXPORTER_OTLP_ENDPOINT={url}")
    config = uvicorn.Config(
        app, log_level="warning", proxy_headers=False, ws="none", timeout_graceful_shutdown=5
    )
    uvicorn.Server(config).run([listener])
    return 0


def _settings(options: Namespace, host: str, is_loopback: bool) -> "Settings":
    from otelvoice._server.settings import Settings
    from otelvoice.analysis._turns.times import seconds_in

    token = (options.token or os.environ.get("OTELVOICE_TOKEN", "")).strip() or None
    if not (token or is_loopback):
        raise UserError(
            f"other machines can reach {host}, so the server needs a token: set OTELVOICE_TOKEN"
        )
    retention_s = options.retention and seconds_in(options.retention)
    if options.retention is not None and not retention_s:
        raise UserError(f"--retention takes a time such as 12h or 7d, not {options.retention!r}")
    if options.max_gb is not None and not options.max_gb >= 0.2:
        raise UserError("--max-gb must be 0.2 or more")
    names = frozenset((*_LOOPBACK_NAMES, host, *(name.lower() for name in options.allow_host)))
    return Settings(
        options.data.absolute(),
        budget_of(options),
        options.map,
        retention_s,
        options.max_gb and options.max_gb * 1e9,
        token,
        names if is_loopback or options.allow_host else None,
    )
