"""Where the dashboard gets its turns: the server's own store, or a database."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol

from otelvoice._server.refusal import Refused
from otelvoice.analysis._results.budget import Budget
from otelvoice.analysis._results.calls import CallList, Paging
from otelvoice.analysis._results.overview import Overview
from otelvoice.analysis._turns.measures import Measures
from otelvoice.analysis._turns.search import Search
from otelvoice.analysis._turns.selection import Selection
from otelvoice.analysis._turns.table import Turn, TurnTable
from otelvoice.analysis._turns.traffic import Traffic
from otelvoice.exporters._perfetto.details import Details


@dataclass(frozen=True)
class Intake:
    """How spans are coming in."""

    last_received: float | None = None  # Unix seconds
    stalled_s: float = 0
    behind_bytes: int = 0
    fault: str | None = None
    is_import: bool = False  # the server was started on a finished run
    troubles: Sequence[tuple[str, int]] = ()  # of senders, lately: each, and how often
    is_database: bool = False
    left_out: str | None = None  # why `latest` did not give every turn of its last minutes


class SourceFault(Refused):
    """The turns cannot be read at all, so nothing says that calls are going well."""

    def __init__(self, title: str, why: str) -> None:
        super().__init__(503, why)
        self.title = title


class Reading(Protocol):
    """What it gives can be used until its `with` block ends."""

    notes: list[str]  # on what its answers so far have left out
    keeps_selections: bool  # so to ask it about the same one again costs little

    def intake(self) -> Intake: ...

    def overview(self, selection: Selection, by: Sequence[str], budget: Budget | None) -> Overview:
        """Raises `NoTurns`, which says what there is instead."""

    def traffic(self, selection: Selection) -> Traffic:
        """The turns, or a fair sample of their calls."""

    def latest(self, selection: Selection, most: int) -> TurnTable: ...

    def measures(self, selection: Selection, by: Sequence[str]) -> Measures:
        """For a whole report."""

    def calls(self, selection: Selection, search: Search | None, paging: Paging) -> CallList: ...

    def call(self, id: str) -> Sequence[Turn]:
        """No turns if there is no such call. They may lack their facts."""

    def with_spans(self, turns: Sequence[Turn]) -> tuple[Sequence[Turn], Details]:
        """Some turns of the last `call`, with their facts and the other spans under them."""

    def turn(self, trace_id: str, span_id: str, position: int) -> tuple[Turn, Details] | None: ...


class Source(Protocol):
    @property
    def default_since(self) -> str | None:
        """For a page that names no time. None means everything."""

    def reading(self, *, exact: bool = False) -> AbstractContextManager[Reading]:
        """With `exact`, it has every span that was accepted, as a command on the files would."""
