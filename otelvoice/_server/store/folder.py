"""The data folder: `spans/` holds the data, and `.index/` what can be worked out from it again."""

import fcntl
import json
from collections.abc import Container
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from google.protobuf.message import DecodeError
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from otelvoice._model.span import Span
from otelvoice._server.store.log import Encoding, Log
from otelvoice._support.errors import UserError
from otelvoice.analysis._sources.call_recordings import STORED_RECORDINGS
from otelvoice.analysis._sources.files import otlp_json, otlp_protobuf

STORE_FORMAT = 1


@dataclass(frozen=True)
class Folder:
    path: Path

    @property
    def logs(self) -> list[Log]:
        return [Log(self.path / "spans", encoding) for encoding in Encoding]

    @property
    def index(self) -> Path:
        return self.path / ".index" / "turns.sqlite"

    @property
    def recordings(self) -> Path:
        """Hidden, so that the folder stays valid as `TRACES`."""
        return self.path / STORED_RECORDINGS

    def claim(self) -> IO[bytes]:
        """Makes the folder or checks its format, and locks it until the result is closed."""
        marker = self.path / ".otelvoice-store"
        try:
            found = json.loads(marker.read_bytes())["format"] if marker.exists() else None
        except (ValueError, LookupError, TypeError):
            raise UserError(f"{marker} is damaged, so the store's format is unknown") from None
        if found not in (None, STORE_FORMAT):
            raise UserError(f"{self.path} has format {found}: upgrade otelvoice to open it")
        for name in ("spans", ".index"):
            (self.path / name).mkdir(parents=True, exist_ok=True)
        try:
            lock = self.lock("server", fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(f"another `otelvoice serve` is using {self.path}") from None
        if found is None:
            temporary = marker.with_suffix(".new")
            temporary.write_text(json.dumps({"format": STORE_FORMAT}) + "\n")
            temporary.replace(marker)
        return lock

    def lock(self, name: str, flags: int = 0) -> IO[bytes]:
        file = (self.path / f".{name}.lock").open("ab")
        fcntl.flock(file, fcntl.LOCK_EX | flags)
        return file

    def spans_of(self, batch: int, traces: Container[str] | None = None) -> list[Span]:
        position, encoding = divmod(batch, len(Encoding))
        _, message, _ = next(self.logs[encoding].messages(position, position + 1))
        spans = spans_in(message, Encoding(encoding))
        return spans if traces is None else [span for span in spans if span.trace_id in traces]


def spans_in(message: bytes, encoding: Encoding) -> list[Span]:
    """A damaged message gives no spans, as it does when a command reads the same files."""
    if encoding is Encoding.RECORDS:
        return []
    try:
        if encoding:
            return otlp_json.decode_spans(message)
        groups = TracesData.FromString(message).resource_spans
    except (DecodeError, ValueError):
        return []
    return [span for group in groups for span in otlp_protobuf.spans_of(group)]


def batch_at(position: int, encoding: Encoding) -> int:
    """One number for a stored request, whichever log it is in."""
    return position * len(Encoding) + encoding
