from opentelemetry.sdk.trace import ReadableSpan

from otelvoice._assembly.live import LiveRecords
from otelvoice._frameworks import dialects
from otelvoice._support.encoding import encode_json
from otelvoice._support.pacing import paced
from otelvoice.exporters._base import DELAYS, LinesExporter, Urgency
from otelvoice.exporters._sdk import from_sdk


class TurnRecordExporter(LinesExporter):
    """Appends a record to `path` for each turn, once its spans have stopped coming.

    A span that comes later still adds a revised line for the same turn, and the last line counts.
    """

    file_name = "turns.jsonl"

    def _reset(self) -> None:
        self._live = LiveRecords(dialects())
        self._file_exists = False

    def _has_unwritten(self) -> bool:
        return self._live.waiting

    def _write(self, spans: list[ReadableSpan], urgency: Urgency) -> bool:
        for span in paced(spans):
            self._live.add(from_sdk(span))
        records = [record for record, _ in self._live.take(**DELAYS[urgency])]
        if not records and (self._file_exists or not spans):
            return True
        self._file_exists = True
        lines = b"".join(encode_json(record) + b"\n" for record in records)
        return self._append(lines, "records", len(records))
