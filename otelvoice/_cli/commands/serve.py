"""Receive spans over OTLP, and serve a live dashboard and metrics."""

import os
import socket
from argparse import Namespace
from collections.abc import Callable
from dataclasses import replace
from importlib import import_module
from ipaddress import ip_address
from pathlib import Path
from typing import TYPE_CHECKING, Any

from otelvoice._cli.arguments import Parser, budget_of, query_of
from otelvoice._cli.output import say
from otelvoice._support.errors import UserError
from otelvoice._support.extras import needs_extra
from otelvoice._support.numbers import counted
from otelvoice._support.process import use_one_thread_for_arithmetic

if TYPE_CHECKING:
    from starlette.types import ASGIApp

    from otelvoice._server.settings import Settings
    from otelvoice._server.store.store import Store

_LOOPBACK_NAMES = ("localhost", "127.0.0.1", "::1")
_FOR_A_STORE = {
    "--data": "data",
    "--import": "traces",
    "--column": "column",
    "--grpc-port": "grpc_port",
    "--retention": "retention",
    "--max-gb": "max_gb",
}


def add_arguments(parser: Parser) -> None:
    parser.file("--data", "the folder to store spans in", "DIR")
    database = "in place of --data: show the spans in this ClickHouse table, and store nothing"
    parser.value("--source", "URL", database)
    take = "first add these files or folders to the store, such as a finished run"
    parser.value("--import", "TRACES", take, nargs="+", action="extend", dest="traces")
    parser.add_recordings()
    parser.value("--port", "PORT", "the port to listen on", 4318)
    grpc = "also receive OTLP over gRPC on this port, which is usually 4317"
    parser.value("--grpc-port", "PORT", grpc, type=int)
    address = "the address to listen on; any but loopback needs a token"
    parser.value("--host", "HOST", address, "127.0.0.1")
    token = "the token that clients must send; set OTELVOICE_TOKEN instead to keep it out of `ps`"
    parser.value("--token", "TOKEN", token)
    parser.repeated("--allow-host", "NAME", "also answer to this host name, as behind a proxy")
    parser.add_budget()
    parser.add_reading()
    parser.value("--retention", "TIME", "delete spans after this long, such as 7d")
    parser.value("--max-gb", "GB", "delete the oldest spans to stay under this size", type=float)


def run(options: Namespace) -> int:
    _check_source(options)
    use_one_thread_for_arithmetic()
    with needs_extra("server"):
        import uvicorn

        import_module("otelvoice._server.app")
        if options.grpc_port is not None:
            import_module("grpc")

    for port in (options.port, options.grpc_port or 0):
        if not 0 <= port < 2**16:
            raise UserError(f"cannot listen on port {port}: ports go from 0 to 65535")
    host = options.host.strip("[]").lower()
    try:
        family, *_, address = socket.getaddrinfo(host, options.port, type=socket.SOCK_STREAM)[0]
    except (OSError, UnicodeError) as error:
        raise UserError(f"cannot listen on {host}, port {options.port}: {error}") from None
    settings = _settings(options, host, ip_address(address[0]).is_loopback)
    with _listener(family, address, host):  # to fail before a long import, if a port is taken
        if options.grpc_port is not None:
            with _listener(family, (address[0], options.grpc_port, *address[2:]), host) as probe:
                settings = replace(settings, grpc_address=_joined(*probe.getsockname()[:2]))
    start = _reading(options.source, settings) if options.source else _storing(options, settings)
    listener = _listener(family, address, host)
    app = start(f"http://{_joined(host, listener.getsockname()[1])}")
    if settings.grpc_address:
        say(f"over gRPC, the endpoint is http://{settings.grpc_address}")
    config = uvicorn.Config(
        app, log_level="warning", proxy_headers=False, ws="none", timeout_graceful_shutdown=5
    )
    uvicorn.Server(config).run([listener])
    return 0


def _check_source(options: Namespace) -> None:
    if not (options.data or options.source):
        raise UserError("give --data DIR to store spans in, or --source URL to read ClickHouse")
    for flag, name in _FOR_A_STORE.items() if options.source else ():
        if getattr(options, name) not in (None, []):
            raise UserError(f"{flag} cannot be used with --source, which only reads the database")


def _storing(options: Namespace, settings: "Settings") -> Callable[[str], "ASGIApp"]:
    from otelvoice._server.app import make_app
    from otelvoice._server.store.store import Store

    store = Store(settings)
    if options.traces:
        _import(store, options)

    def start(url: str) -> "ASGIApp":
        store.start()
        say(f"the dashboard is at {url}/. In your app, set OTEL_EXPORTER_OTLP_ENDPOINT={url}")
        return make_app(store, settings)

    return start


def _reading(database: str, settings: "Settings") -> Callable[[str], "ASGIApp"]:
    from otelvoice._server.dashboard.database.source import DatabaseTurns
    from otelvoice._server.database_app import make_database_app

    source = DatabaseTurns(database, settings.dialect(), settings.budget)
    if fault := source.fault():  # it may be starting too, so this is no reason to stop
        say(f"{fault}. The dashboard will be red until it can be read")

    def start(url: str) -> "ASGIApp":
        say(f"the dashboard is at {url}/. It reads {source.address.name}, and takes no spans")
        return make_database_app(source, settings)

    return start


def _joined(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _listener(family: socket.AddressFamily, address: tuple[Any, ...], host: str) -> socket.socket:
    try:
        return socket.create_server(address, family=family, backlog=2_048)
    except OSError as error:
        raise UserError(f"cannot listen on {host}, port {address[1]}: {error}") from None


def _import(store: "Store", options: Namespace) -> None:
    done = store.take_in(query_of(options, options.traces))
    recordings = f" and {counted(done.recordings, 'recording')}" * bool(done.recordings)
    known = f"; {counted(done.already_stored, 'turn')} had been stored before" * bool(
        done.already_stored
    )
    say(f"imported {counted(done.turns, 'turn')}{recordings}{known}")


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
        (options.data or Path()).absolute(),
        budget_of(options),
        options.map,
        retention_s,
        options.max_gb and options.max_gb * 1e9,
        token,
        names if is_loopback or options.allow_host else None,
        tuple(options.recordings),
    )
