"""The one path from spans to turns, for files and for live export alike."""

from collections import OrderedDict
from collections.abc import Hashable, Iterator

from otelvoice._assembly.dialect import Dialect, Group
from otelvoice._assembly.native import NativeDialect
from otelvoice._model.span import Span
from otelvoice._model.turn import TurnFacts

_REMEMBERED_EVICTIONS = 10_000


class Assembler:
    def __init__(self) -> None:
        self._dialects: list[Dialect] = [NativeDialect()]
        self.groups: OrderedDict[Hashable, Group] = OrderedDict()  # oldest first
        self._evicted: OrderedDict[int, None] = OrderedDict()
        self.too_late = 0

    def add(self, span: Span) -> Hashable | None:
        """Return the key of the group that took the span, if any did."""
        for dialect in self._dialects:
            key = dialect.group_key(span)
            if key is None:
                continue
            group = self.groups.get(key)
            if group is None:
                if hash(key) in self._evicted:
                    self.too_late += 1
                    return None
                group = self.groups[key] = dialect.new_group(span)
            group.add(span)
            return key
        return None

    def turns(self) -> Iterator[TurnFacts]:
        for group in self.groups.values():
            yield from group.turns()

    def evict(self, key: Hashable) -> None:
        """Forget a group, but not that it existed: a straggler must not found a second turn."""
        del self.groups[key]
        self._evicted[hash(key)] = None
        if len(self._evicted) > _REMEMBERED_EVICTIONS:
            self._evicted.popitem(last=False)
