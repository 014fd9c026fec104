"""What a `clickhouse://` URL says. No error here repeats a part that could be the password."""

import math
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import SplitResult, parse_qsl, unquote, urlsplit

from otelvoice._support.errors import UserError

_OPTIONS = {
    "table": "otel_traces",
    "database": "",
    "secure": "false",
    "fetch_turns": "20000",
    "fetch_spans": "100000",
    "timeout": "50",  # a page's script gives up after a minute
}
_FORM = (
    "a ClickHouse URL has the form clickhouse://USER@HOST:8123/DATABASE "
    "or clickhouse+chdb:///FOLDER"
)


@dataclass(frozen=True)
class Address:
    name: str  # for messages
    table: str
    fetch_turns: int
    fetch_spans: int  # for a page of the dashboard
    timeout_s: float  # for a request to the dashboard
    arguments: dict[str, Any] = field(repr=False)  # for `clickhouse_connect.get_client`

    @property
    def is_embedded(self) -> bool:
        return "path" in self.arguments

    @classmethod
    def of(cls, url: str) -> "Address":
        try:
            parts = urlsplit(url)
            if parts.scheme == "clickhouse" and "@" in parts.path + parts.query + parts.fragment:
                raise UserError(
                    "in a ClickHouse URL, write a password's / as %2F, ? as %3F and # as %23, "
                    "or set CLICKHOUSE_PASSWORD instead"
                )
            given, port = dict(parse_qsl(parts.query)), parts.port
        except ValueError:
            raise UserError(_FORM) from None
        options = _OPTIONS | given
        arguments = _arguments(parts, port, options)
        for unknown in given.keys() - _OPTIONS.keys():
            raise UserError(
                f"{unknown!r} is not an option of the URL: they are {', '.join(_OPTIONS)}"
            )
        return cls(
            f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}",
            options["table"],
            int(_number(options, "fetch_turns", -math.inf)),
            int(_number(options, "fetch_spans", 0)),
            _number(options, "timeout", 0),
            arguments,
        )


def _arguments(parts: SplitResult, port: int | None, options: dict[str, str]) -> dict[str, Any]:
    path = unquote(parts.path)
    if parts.scheme == "clickhouse+chdb":
        if not Path(path).is_dir():  # the engine would make it
            raise UserError(f"{path} is not a folder")
        return {"interface": "chdb", "path": path, "database": options["database"] or None}
    if parts.scheme != "clickhouse" or not parts.hostname:
        raise UserError(_FORM)
    return {
        "host": parts.hostname,
        "port": port,
        "username": unquote(parts.username or "default"),
        "password": unquote(parts.password or "") or os.environ.get("CLICKHOUSE_PASSWORD", ""),
        "database": options["database"] or path.strip("/") or None,
        "secure": options["secure"].lower() in ("true", "1") or port in (443, 8443),
    }


def _number(options: dict[str, str], name: str, above: float) -> float:
    try:
        number = float(options[name])
    except ValueError:
        number = math.nan
    if not above < number < math.inf:
        raise UserError(f"the URL's {name} takes a positive number, such as {_OPTIONS[name]}")
    return number
