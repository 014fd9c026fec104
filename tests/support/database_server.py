"""The server on a database, in a thread, since an embedded engine belongs to one process."""

import socket
import threading
from contextlib import contextmanager
from pathlib import Path

import uvicorn

from otelvoice._server.dashboard.database.source import DatabaseTurns
from otelvoice._server.database_app import make_database_app
from otelvoice._server.settings import Settings

from support.server import Server

PATIENT = "&timeout=600"  # for a busy machine


@contextmanager
def serving_database(url, **options):
    settings = Settings(Path(), **options)
    app = make_database_app(DatabaseTurns(url, settings.dialect(), settings.budget), settings)
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield Server(f"http://127.0.0.1:{listener.getsockname()[1]}", None)
        finally:
            server.should_exit = True
            thread.join()
