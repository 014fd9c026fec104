"""The turns that have been read. Past the first few thousand, each is kept packed."""

from dataclasses import dataclass, field

import msgspec
import numpy as np

from otelvoice._model.build import build_record
from otelvoice._model.record import Record
from otelvoice._model.turn import TurnFacts
from otelvoice.analysis._frame import Frame, Turn, row_of

_KEPT_WHOLE = 5_000

_pack = msgspec.msgpack.Encoder().encode
_unpack = msgspec.msgpack.Decoder(tuple[Record | None, TurnFacts | None]).decode


@dataclass
class Shelf:
    rows: bytearray = field(default_factory=bytearray)
    turns: list[Turn | bytes] = field(default_factory=list)
    span_ids: list[str] = field(default_factory=list)

    def add(self, record: Record, facts: TurnFacts | None) -> None:
        kept: Turn | bytes = record, facts
        if len(self.turns) >= _KEPT_WHOLE:
            try:  # noqa: SIM105
                kept = _pack((None, facts) if facts else kept)  # the facts give the record again
            except (TypeError, ValueError, OverflowError):  # such as a number of 30 digits
                pass
        self.rows += row_of(record)
        self.turns.append(kept)
        self.span_ids.append(record.span_id or "" if record.time else "")

    def extend(self, other: "Shelf") -> None:
        self.rows += other.rows
        self.turns += other.turns
        self.span_ids += other.span_ids

    def frame(self) -> Frame:
        """In time order. Records with no time of day stay in the order in which they were read."""
        turns = self.turns
        frame = Frame.of_rows(self.rows, lambda rows: [_opened(turns[row]) for row in rows])
        return frame.take(
            np.lexsort((np.array(self.span_ids, "U16"), np.nan_to_num(frame["time"])))
        )


def _opened(kept: Turn | bytes) -> Turn:
    if not isinstance(kept, bytes):
        return kept
    record, facts = _unpack(kept)
    return record or build_record(facts), facts  # type: ignore[arg-type]
