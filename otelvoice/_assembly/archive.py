"""An assembler for whole files, in which a group that has gone quiet takes little memory."""

import zlib
from collections.abc import Hashable, Iterator, Sequence

from msgspec import msgpack

from otelvoice._assembly.assembler import Assembler
from otelvoice._assembly.dialect import Dialect, Group, Unpack
from otelvoice._model.span import Span
from otelvoice._model.turn import TurnFacts

_QUIET_SPANS = 10_000  # a group that gets none of so many is packed
_GROUPS_A_BOX = 16


class _Box:
    """Groups are much alike, so they are compressed together."""

    def __init__(self, packed: Sequence[tuple[Unpack, bytes]]) -> None:
        self.unpackers = [unpack for unpack, _ in packed]
        self.content = zlib.compress(msgpack.encode([data for _, data in packed]), 1)


class Archive(Assembler):
    def __init__(self, mapped: Dialect | None = None) -> None:
        super().__init__(mapped)
        self._packed: dict[Hashable, int] = {}  # each group's number, from which its box follows
        self._boxes: list[_Box] = []
        self._open: tuple[_Box | None, list[bytes]] = None, []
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
            del self._boxes[number // _GROUPS_A_BOX + 1 :]
            yield from self._unpacked(number).turns()

    def _unpacked(self, number: int) -> Group:
        box, place = self._boxes[number // _GROUPS_A_BOX], number % _GROUPS_A_BOX
        if self._open[0] is not box:
            self._open = box, msgpack.decode(zlib.decompress(box.content))
        return box.unpackers[place](self._open[1][place])

    def _pack_quiet_groups(self) -> None:
        quiet = (key for key in self.groups if key not in self._touched)
        tried = [(key, self.groups[key].packed()) for key in quiet if key not in self._revived]
        self._revived.update(key for key, packed in tried if not packed)
        done = [(key, packed) for key, packed in tried if packed]
        for start in range(0, len(done), _GROUPS_A_BOX):
            part = done[start : start + _GROUPS_A_BOX]
            for number, (key, _) in enumerate(part, len(self._boxes) * _GROUPS_A_BOX):
                self._packed[key] = number
                del self.groups[key]
            self._boxes.append(_Box([packed for _, packed in part]))
        self._touched.clear()
        # Looking through the groups must cost no more than filling them did.
        self._countdown = max(_QUIET_SPANS, len(self.groups))
