"""One session's queries. They stop when nobody waits for them, and an error is one line."""

import logging
import math
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from threading import Event, Thread
from typing import Any
from uuid import uuid4

from otelvoice._support.cancelling import abandoned, stop_if_abandoned
from otelvoice._support.errors import UserError
from otelvoice._support.extras import needs_extra
from otelvoice.analysis._sources.clickhouse.address import Address

_QUERY_TIMEOUT_S, _CONNECT_TIMEOUT_S = 1_800, 10
_WATCH_EVERY_S, _KILL_EVERY_S = 0.05, 0.5

_log = logging.getLogger("otelvoice")


class DatabaseFault(UserError):
    """The database could not be reached, or refused a query."""


class DatabaseTooSlow(DatabaseFault):
    pass


class Connection:
    def __init__(self, address: Address, timeout_s: float = math.inf) -> None:
        """The timeout is for all its queries together. With one, it must be closed."""
        self.address, self.name, self._timeout_s = address, address.name, timeout_s
        self._parameters: dict[str, Any] = {"table": address.table}
        self._tables: list[str] = []
        self._tag = f"otelvoice {uuid4().hex}"  # the `log_comment` of each query, to find it by
        self._is_running, self._is_closed = False, Event()
        with needs_extra("clickhouse"):
            from clickhouse_connect.driver.exceptions import ClickHouseError
            from urllib3.exceptions import HTTPError
        self._errors = ClickHouseError, HTTPError, ImportError  # chdb is installed apart
        for chatty in ("clickhouse_connect", "urllib3.connectionpool"):
            logging.getLogger(chatty).setLevel(logging.CRITICAL)
        self._deadline = time.monotonic() + timeout_s
        with self._clear_errors():
            self._client = _connect(address, timeout_s)
            _apply_settings(self._client, self._tag, timeout_s)
        if math.isfinite(timeout_s):
            Thread(target=self._watch, args=[abandoned.get() or Event()], daemon=True).start()

    def close(self) -> None:
        self._is_closed.set()
        with suppress(*self._errors):  # what is left goes when the session expires
            for table in self._tables if time.monotonic() < self._deadline else ():
                self._client.command(f"DROP TEMPORARY TABLE IF EXISTS {table}")
        self._client.close()

    def bind(self, value: object, kind: str) -> str:
        """The text that stands for `value` in a query. The value itself is sent apart."""
        name = f"p{len(self._parameters)}"
        self._parameters[name] = value
        return f"{{{name}:{kind}}}"

    def temporary_table(self, columns: dict[str, str]) -> str:
        """Any engine but Memory needs more rights, and ClickHouse Cloud has none on disk."""
        name = f"otelvoice_{len(self._tables)}"
        self._tables.append(name)
        listed = ", ".join(f"{column} {kind}" for column, kind in columns.items())
        self.run(f"CREATE TEMPORARY TABLE {name} ({listed}) ENGINE = Memory SETTINGS compress = 1")
        return name

    def run(self, sql: str) -> None:
        with self._running():
            self._client.command(*self._query(sql))

    def rows(self, sql: str) -> list[Any]:
        return list(self.stream(sql))

    def stream(self, sql: str) -> Iterator[Any]:
        with self._running(), self._client.query_row_block_stream(*self._query(sql)) as blocks:
            for block in blocks:
                self._check()
                yield from block

    def columns(self, sql: str) -> Sequence[Sequence[Any]]:
        """For many rows of numbers, this is far faster than `rows`. With no row, it is empty."""
        with self._running():
            found: Sequence[Sequence[Any]] = self._client.query(*self._query(sql)).result_columns
            return found

    def insert(self, table: str, columns: dict[str, str], rows: Sequence[Sequence[object]]) -> None:
        with self._running():
            self._client.insert(
                table, rows, list(columns), column_type_names=list(columns.values())
            )

    def _query(self, sql: str) -> tuple[str, dict[str, Any]]:
        return sql, {name: self._parameters[name] for name in re.findall(r"\{(\w+):", sql)}

    def _check(self) -> None:
        stop_if_abandoned()
        if time.monotonic() > self._deadline:
            raise DatabaseTooSlow(f"{self.name} did not answer within {self._timeout_s:g} s")

    @contextmanager
    def _running(self) -> Iterator[None]:
        self._check()
        self._is_running = True
        try:
            with self._clear_errors():
                yield
        except KeyboardInterrupt:
            self._kill()
            raise
        finally:
            self._is_running = False

    @contextmanager
    def _clear_errors(self) -> Iterator[None]:
        try:
            yield
        except self._errors as error:
            self._check()  # the query may have been killed
            raise DatabaseFault(f"{self.name}: {_cause(error)}") from None

    def _watch(self, has_left: Event) -> None:
        wait_s = _WATCH_EVERY_S
        while not self._is_closed.wait(wait_s):
            if self._is_running and (has_left.is_set() or time.monotonic() > self._deadline):
                if not self._kill():
                    return
                wait_s = _KILL_EVERY_S  # the query may not have reached the server yet

    def _kill(self) -> bool:
        """From a session of its own, since a session runs one query at a time."""
        try:
            with _connect(self.address, min(self._timeout_s, _CONNECT_TIMEOUT_S)) as other:
                other.command(f"KILL QUERY WHERE Settings['log_comment'] = '{self._tag}' ASYNC")
        except self._errors as error:
            if "NOTHING_TO_KILL" in str(error):
                return True
            _log.warning("%s: a query could not be stopped: %s", self.name, _cause(error))
            return False
        return True


def _connect(address: Address, timeout_s: float) -> Any:
    import clickhouse_connect

    patience = {
        "connect_timeout": math.ceil(min(timeout_s, _CONNECT_TIMEOUT_S)),
        "send_receive_timeout": math.ceil(min(timeout_s, _QUERY_TIMEOUT_S)),
        **({"query_retries": 0} if math.isfinite(timeout_s) else {}),
    }
    return clickhouse_connect.get_client(
        **address.arguments, **({} if address.is_embedded else patience)
    )


def _apply_settings(client: Any, tag: str, timeout_s: float) -> None:
    """The server's own limit is for a user who may not kill a query. A lower one stands."""
    free = {name: each.value for name, each in client.server_settings.items() if not each.readonly}
    if "log_comment" in free:
        client.set_client_setting("log_comment", tag)
    limit_s = free.get("max_execution_time")
    if limit_s and math.isfinite(timeout_s) and not 0 < float(limit_s) < timeout_s:
        client.set_client_setting("max_execution_time", math.ceil(timeout_s) + 1)


def _cause(error: BaseException) -> str:
    """The driver wraps a socket's plain error, such as "Connection refused", in several others."""
    inner: BaseException | None = error
    while inner and not (isinstance(inner, OSError) and inner.strerror):
        inner = inner.__cause__ or inner.__context__
    text = " ".join(str(getattr(inner, "strerror", error)).split())
    return text.rpartition("DB::Exception: ")[2].partition(" (for url ")[0][:300]
