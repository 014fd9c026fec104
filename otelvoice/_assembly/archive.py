"""An assembler for whole files, in which a group that has gone quiet takes little memory."""

from collections.abc import Hashable, Iterator

from otelvoice._assembly.assembler import Assembler
from otelvoice._assembly.dialect import Dialect, Unpack
from otelvoice._model.span import Span
from otelvoice._model.turn import TurnFacts

_QUIET_SPANS = 20_000  # a group that gets none of so many is packed


class Archive(Assembler):
    def __init__(self, mapped: Dialect | None = None) -> None:
        super().__init__(mapped)
        self._packed: dict[Hashable, tuple[Unpack, bytes]] = {}
        self._touched: set[Hashable] = set()
        self._revived: set[Hashable] = set()  # they stay, or shuffled input would be very slow
        self._countdown = _QUIET_SPANS

    def __len__(self) -> int:
        return len(self._packed) + len(self.groups)

    def add_to(self, key: Hashable, span: Span) -> None:
        if key not in self._touched:
            self._touched.add(key)
            if packed := self._packed.pop(key, None):
                self.groups[key] = packed[0](packed[1])
                self._revived.add(key)
        super().add_to(key, span)
        self._countdown -= 1
        if not self._countdown:
            self._pack_quiet_groups()

    def drain(self) -> Iterator[TurnFacts]:
        """Every turn. Each group is let go as soon as it has given its own."""
        for key in list(self._packed):
            unpack, data = self._packed.pop(key)
            yield from unpack(data).turns()
        while self.groups:
            yield from self.groups.popitem(last=False)[1].turns()

    def _pack_quiet_groups(self) -> None:
        quiet = (key for key in self.groups if key not in self._touched)
        for key in [key for key in quiet if key not in self._revived]:
            if packed := self.groups[key].packed():
                self._packed[key] = packed
                del self.groups[key]
            else:
                self._revived.add(key)
        self._touched.clear()
        # Looking through the groups must cost no more than filling them did.
        self._countdown = max(_QUIET_SPANS, len(self.groups))
