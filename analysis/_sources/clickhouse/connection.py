"""From a `clickhouse://` URL to queries, whose errors are one line with no password in it."""

import logging
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from otelvoice._support.errors import UserError
from otelvoice._support.extras import needs_extra

_OPTIONS = {"table": "otel_traces", "database": "", "secure": "false", "fetch_turns": "20000"}
_FORM = "clickhouse://USER@HOST:8123/DATABASE or clickhouse+chdb:///FOLDER"
_QUERY_TIMEOUT_S = 1_800


class Connection:
    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url)
            given = dict(parse_qsl(parts.query))
            options, port = _OPTIONS | given, parts.port
            self.fetch_turns = int(options["fetch_turns"])
        except ValueError:
            raise UserError(f"a ClickHouse URL has the form {_FORM}") from None
        for unknown in given.keys() - _OPTIONS.keys():
            raise UserError(
                f"{unknown!r} is not an option of the URL: they are {', '.join(_OPTIONS)}"
            )
        self.name = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
        self._parameters: dict[str, Any] = {"table": options["table"]}
        path = unquote(parts.path)
        if parts.scheme == "clickhouse+chdb":
            if not Path(path).is_dir():  # the engine would make it
                raise UserError(f"{path} is not a folder")
            where: dict[str, Any] = {
                "interface": "chdb",
                "path": path,
                "database": options["database"] or None,
            }
        elif parts.scheme == "clickhouse" and parts.hostname:
            where = {
                "host": parts.hostname,
                "port": port,
                "username": unquote(parts.username or "default"),
                "password": unquote(parts.password or "")
                or os.environ.get("CLICKHOUSE_PASSWORD", ""),
                "database": options["database"] or path.strip("/") or None,
                "secure": options["secure"].lower() in ("true", "1") or port in (443, 8443),
                "send_receive_timeout": _QUERY_TIMEOUT_S,
            }
        else:
            raise UserError(f"a ClickHouse URL has the form {_FORM}")
        with needs_extra("clickhouse"):
            import clickhouse_connect
            from clickhouse_connect.driver.exceptions import ClickHouseError
        self._errors = ClickHouseError, ImportError  # chdb is installed apart
        for chatty in ("clickhouse_connect", "urllib3.connectionpool"):
            logging.getLogger(chatty).setLevel(logging.CRITICAL)
        with self._clear_errors():
            self._client = clickhouse_connect.get_client(**where)

    def bind(self, value: object, kind: str) -> str:
        """The text that stands for `value` in a query. The value itself is sent apart."""
        name = f"p{len(self._parameters)}"
        self._parameters[name] = value
        return f"{{{name}:{kind}}}"

    def run(self, sql: str) -> None:
        with self._clear_errors():
            self._client.command(sql, self._used_in(sql))

    def rows(self, sql: str) -> list[Any]:
        return list(self.stream(sql))

    def stream(self, sql: str) -> Iterator[Any]:
        with self._clear_errors(), self._client.query_rows_stream(sql, self._used_in(sql)) as rows:
            yield from rows

    def insert(self, table: str, columns: dict[str, str], rows: Sequence[Sequence[object]]) -> None:
        with self._clear_errors():
            self._client.insert(
                table, rows, list(columns), column_type_names=list(columns.values())
            )

    def _used_in(self, sql: str) -> dict[str, Any]:
        return {name: self._parameters[name] for name in re.findall(r"\{(\w+):", sql)}

    @contextmanager
    def _clear_errors(self) -> Iterator[None]:
        try:
            yield
        except self._errors as error:
            raise UserError(f"{self.name}: {' '.join(str(error).split())[:300]}") from None
