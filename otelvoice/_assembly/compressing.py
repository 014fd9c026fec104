"""An assembler for whole files, in which a group that has gone quiet takes little memory."""

import zlib
from collections.abc import Hashable, Iterator, Sequence

from msgspec import msgpack

from otelvoice._assembly.assembler import Assembler
from otelvoice._assembly.dialect import Dialect, Group, Unpack
from otelvoice._model.span import Span
from otelvoice._model.turn import TurnFacts

_QUIET_SPANS = 10_000  # a group that gets none of so many is packed
_GROUPS_A_BATCH = 16


class _CompressedBatch:
    """Groups are much alike, so they are compressed together."""

    def __init__(self, packed: Sequence[tuple[Unpack, bytes]]) -> None:
        self.unpackers = [unpack for unpack, _ in packed]
        self.content = zlib.compress(msgpack.encode([data for _, data in packed]), 1)


class CompressingAssembler(Assembler):
    def __init__(self, dialects: Sequence[Dialect] = ()) -> None:
        super().__init__(dialects)
        self._packed: dict[Hashable, int] = {}  # each group's number, from which its batch follows
        self._batches: list[_CompressedBatch] = []
        self._open: tuple[_CompressedBatch | None, list[bytes]] = None, []
        self._touched: set[Hashable] = set()
        self._revived: set[Hashable] = set()  # they stay, or shuffled input would be very slow
        self._countdown = _QUIET_SPANS

    def __len__(self) -> int:
        return len(self._packed) + len(self.groups)

    def add_to(self, key: Hashable, span: Span) -> None:
        if key not in self._touched:
            self._touched.add(key)
            if key in self._packed:
                self.groups[key] = self._unpacked(self._packed.pop(key))
                self._revived.add(key)
        super().add_to(key, span)
        self._countdown -= 1
        if not self._countdown:
            self._pack_quiet_groups()

    def drain(self) -> Iterator[TurnFacts]:
        """Every turn. Each group is let go as soon as it has given its own."""
        while self.groups:
            yield from self.groups.popitem(last=False)[1].turns()
        while self._packed:
            number = self._packed.popitem()[1]
            del self._batches[number // _GROUPS_A_BATCH + 1 :]
            yield from self._unpacked(number).turns()

    def _unpacked(self, number: int) -> Group:
        batch, place = self._batches[number // _GROUPS_A_BATCH], number % _GROUPS_A_BATCH
        if self._open[0] is not batch:
            self._open = batch, msgpack.decode(zlib.decompress(batch.content))
        return batch.unpackers[place](self._open[1][place])

    def _pack_quiet_groups(self) -> None:
        quiet = (key for key in self.groups if key not in self._touched)
        tried = [(key, self.groups[key].packed()) for key in quiet if key not in self._revived]
        self._revived.update(key for key, packed in tried if not packed)
        done = [(key, packed) for key, packed in tried if packed]
        for start in range(0, len(done), _GROUPS_A_BATCH):
            part = done[start : start + _GROUPS_A_BATCH]
            for number, (key, _) in enumerate(part, len(self._batches) * _GROUPS_A_BATCH):
                self._packed[key] = number
                del self.groups[key]
            self._batches.append(_CompressedBatch([packed for _, packed in part]))
        self._touched.clear()
        # Looking through the groups must cost no more than filling them did.
        self._countdown = max(_QUIET_SPANS, len(self.groups))
