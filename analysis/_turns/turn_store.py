"""The turns that have been read. Past the first two thousand, they are kept compressed."""

import zlib
from dataclasses import dataclass, field
from functools import lru_cache

import msgspec
import numpy as np

from otelvoice._model.build import build_record
from otelvoice._model.record import Record
from otelvoice._model.turn import TurnFacts
from otelvoice.analysis._turns.table import Turn, TurnTable, row_of

_KEPT_UNCOMPRESSED = 2_000
_TURNS_A_BATCH = 32

_pack = msgspec.msgpack.Encoder().encode
_unpack = msgspec.msgpack.Decoder(tuple[Record | None, TurnFacts | None]).decode
_split = msgspec.msgpack.Decoder(list[msgspec.Raw]).decode


@dataclass
class TurnStore:
    rows: bytearray = field(default_factory=bytearray)
    span_ids: list[str] = field(default_factory=list)
    # For each turn, the batch that holds it and its place there.
    _batches: list[bytes | list[Turn]] = field(default_factory=list)
    _places: bytearray = field(default_factory=bytearray)

    def add(self, turns: list[Turn]) -> None:
        for start in range(0, len(turns), _TURNS_A_BATCH):
            part = turns[start : start + _TURNS_A_BATCH]
            self._batches += [
                part if len(self._batches) < _KEPT_UNCOMPRESSED else _compressed(part)
            ] * len(part)
            self._places += bytes(range(len(part)))
        for record, _ in turns:
            self.rows += row_of(record)
            self.span_ids.append(
                f"{record.span_id or '':.16}{record.position:4}" if record.time else ""
            )

    def extend(self, other: "TurnStore") -> None:
        self.rows += other.rows
        self.span_ids += other.span_ids
        self._batches += other._batches
        self._places += other._places

    def table(self) -> TurnTable:
        """In time order. Records with no time of day stay in the order in which they were read."""
        batches, places = self._batches, self._places
        contents = lru_cache(64)(lambda batch: _split(zlib.decompress(batch)))

        def turn_at(row: int) -> Turn:
            if not isinstance(batch := batches[row], bytes):
                return batch[places[row]]
            record, facts = _unpack(contents(batch)[places[row]])
            return record or build_record(facts), facts  # type: ignore[arg-type]

        frame = TurnTable.of_rows(self.rows, lambda rows: list(map(turn_at, rows)))
        return frame.take(
            np.lexsort((np.array(self.span_ids, "U20"), np.nan_to_num(frame["time"])))
        )


def _compressed(turns: list[Turn]) -> bytes | list[Turn]:
    try:  # a record that has facts is not kept, as it can be built again
        return zlib.compress(_pack([(None, turn[1]) if turn[1] else turn for turn in turns]), 1)
    except (TypeError, ValueError, OverflowError):  # such as a label of 30 digits
        return turns
