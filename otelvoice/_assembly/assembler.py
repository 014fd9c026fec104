"""The one path from spans to turns, for files and for live export alike."""

from collections import OrderedDict
from collections.abc import Hashable, Iterator, Sequence

from otelvoice._assembly.dialect import Dialect, Group
from otelvoice._assembly.native import NativeDialect
from otelvoice._model import names
from otelvoice._model.span import Span
from otelvoice._model.turn import TurnFacts

_REMEMBERED_EVICTIONS = 10_000


class _Replaced:
    """Stands in for a framework's spans of a call that was also traced live, with more detail."""

    def add(self, span: Span) -> None:
        pass

    def turns(self) -> list[TurnFacts]:
        return []

    def drop_old_facts(self) -> None:
        pass


class Assembler:
    def __init__(self, dialects: Sequence[Dialect] = ()) -> None:
        """otelvoice's own spans are always understood, and come before those of `dialects`."""
        self._dialects: list[Dialect] = [NativeDialect(), *dialects]
        self.groups: OrderedDict[Hashable, Group] = OrderedDict()  # least recently added to first
        self._evicted: OrderedDict[int, None] = OrderedDict()
        self.too_late = 0

    def add(self, span: Span) -> Hashable | None:
        """Return the key of the group that took the span, if any did."""
        keys = self.keys_of(span)
        if keys and self._evicted and keys[0] not in self.groups and hash(keys[0]) in self._evicted:
            self.too_late += 1
            return None
        for key in keys:
            self.add_to(key, span)
        return keys[0] if keys else None

    def keys_of(self, span: Span) -> tuple[Hashable, ...]:
        """Of the span's own group, and then of the framework's group that it replaces."""
        for dialect in self._dialects:
            if (key := dialect.group_key(span)) is not None:
                framework = span.attributes.get(names.REPLACES)
                return (key, (str(framework), span.trace_id)) if framework else (key,)
        return ()

    def keys_of_turn(self, trace_id: str, span_id: str) -> list[Hashable]:
        """Of the groups that could hold it."""
        return [(trace_id, span_id), *((dialect.name, trace_id) for dialect in self._dialects)]

    def add_to(self, key: Hashable, span: Span) -> None:
        attributes = span.attributes
        if names.REPLACES in attributes and key == (str(attributes[names.REPLACES]), span.trace_id):
            self.groups[key] = _Replaced()
        elif (group := self.groups.get(key)) is not None:
            group.add(span)
            self.groups.move_to_end(key)
        else:
            for dialect in self._dialects:
                if dialect.group_key(span) is not None:
                    group = self.groups[key] = dialect.new_group(span)
                    group.add(span)
                    return

    def turns(self) -> Iterator[TurnFacts]:
        for group in self.groups.values():
            yield from group.turns()

    def evict(self, key: Hashable) -> None:
        """Forget a group, but not that it existed: a straggler must not found a second turn."""
        del self.groups[key]
        self._evicted[hash(key)] = None
        if len(self._evicted) > _REMEMBERED_EVICTIONS:
            self._evicted.popitem(last=False)
