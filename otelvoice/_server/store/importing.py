"""`serve --import`: adds `TRACES` to the store, but nothing that the store already has."""

import shutil
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO

from msgspec import msgpack

from otelvoice._live.stereo_file import file_stem
from otelvoice._model.record import Record
from otelvoice._model.span import Span
from otelvoice._server.store.folder import Folder
from otelvoice._server.store.index import Index
from otelvoice._server.store.log import Encoding
from otelvoice._support.encoding import encode_json
from otelvoice.analysis._sources.call_recordings import Recordings, recordings_beside
from otelvoice.analysis._sources.query import Query
from otelvoice.exporters._otlp_json import request_of

_SPANS_A_REQUEST, _RECORDS_A_WRITE = 500, 5_000


@dataclass
class Imported:
    turns: int = 0
    already_stored: int = 0
    recordings: int = 0


class _SpooledSpans:
    """Spans wait in a file until it is known which of their turns are new."""

    def __init__(self, file: IO[bytes]) -> None:
        self.traces: set[str] = set()
        self._file = file
        self._batch: list[Span] = []

    def add(self, span: Span) -> None:
        self._batch.append(span)
        if len(self._batch) >= _SPANS_A_REQUEST:
            self.flush()

    def flush(self) -> None:
        if self._batch:
            traces = {span.trace_id for span in self._batch}
            self.traces |= traces
            packed = msgpack.encode((traces, encode_json(request_of(self._batch))))
            self._file.write(Encoding.PROTOBUF.framed(packed))
            self._batch.clear()

    def requests(self, wanted: set[str]) -> Iterator[bytes]:
        self._file.seek(0)
        while wanted and (packed := Encoding.PROTOBUF.read(self._file)):
            traces, request = msgpack.decode(packed)
            if not wanted.isdisjoint(traces):
                yield request


def import_turns(
    query: Query,
    index: Index,
    groups_of: Callable[[Record], list[int]],
    append: Callable[[bytes, Encoding], object],
    folder: Folder,
) -> Imported:
    """A turn is stored as its spans where it came from spans, and otherwise as its record."""
    result, new_traces, calls = Imported(), set[str](), set[str]()
    with tempfile.TemporaryFile(dir=folder.path) as file:
        spans = _SpooledSpans(file)
        table = query.table(on_span=spans.add, with_unread=False)
        spans.flush()

        def new_records() -> Iterator[bytes]:
            is_empty, repeats = index.is_empty(), Counter[bytes]()
            for start in range(0, len(table), _RECORDS_A_WRITE):
                for record, facts in table.take(slice(start, start + _RECORDS_A_WRITE)).turns():
                    calls.add(record.call_id)
                    line = encode_json(record)
                    groups = [] if is_empty else groups_of(record)
                    copies = sum(old.record == line for g in groups for old in index.turns_of(g))
                    if copies > repeats[line]:  # records with no ids may rightly be alike
                        repeats[line] += 1
                        result.already_stored += 1
                    elif facts and record.trace_id in spans.traces:
                        new_traces.add(record.trace_id or "")
                    else:
                        yield line

        lines = new_records()
        while batch := list(islice(lines, _RECORDS_A_WRITE)):
            append(b"\n".join(batch), Encoding.RECORDS)
        for request in spans.requests(new_traces):
            append(request, Encoding.JSON)
    result.turns = len(table) - result.already_stored
    recordings = Recordings(recordings_beside(list(map(str, query.traces))))
    result.recordings = _copy_recordings(recordings, calls, folder.recordings)
    return result


def _copy_recordings(recordings: Recordings, calls: set[str], folder: Path) -> int:
    count = 0
    for recording in recordings.every():
        if recording.call_id in calls:
            start = f"-{recording.start_unix_ms:.0f}" if recording.start_unix_ms else ""
            copy = folder / f"{file_stem(recording.call_id)}{start}{recording.path.suffix}"
            if not (copy.exists() and copy.stat().st_size == recording.path.stat().st_size):
                folder.mkdir(0o700, exist_ok=True)
                about = {
                    "conversation_id": recording.call_id,
                    "start_unix_ms": recording.start_unix_ms,
                }
                copy.with_suffix(".json").write_bytes(encode_json(about))
                shutil.copyfile(recording.path, copy)
                count += 1
    return count
