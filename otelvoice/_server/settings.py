from dataclasses import dataclass
from pathlib import Path

from otelvoice._assembly.mapped import MappedDialect
from otelvoice.analysis._results.budget import Budget
from otelvoice.analysis._sources.map_file import load_map


@dataclass(frozen=True)
class Settings:
    data: Path  # not used with --source
    budget: Budget | None = None
    map: Path | None = None
    retention_s: float | None = None
    max_bytes: float | None = None  # of spans
    token: str | None = None
    hosts: frozenset[str] | None = None  # the Host headers allowed; None allows any
    recordings: tuple[Path, ...] = ()
    grpc_address: str | None = None  # as HOST:PORT

    def dialect(self) -> MappedDialect | None:
        return load_map(self.map) if self.map else None
