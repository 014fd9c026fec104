"""The facts of spans that are read a whole trace at a time: a framework's, or those of a map.

They are compressed into bins by their trace, so that each bin can be read without the others,
in whatever order the spans came.
"""

import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

from otelvoice._assembly.calls import Fact
from otelvoice._assembly.dialect import TraceDialect
from otelvoice._model.turn import TurnFacts
from otelvoice.analysis._turns.packing import Packed, Packer

_BINS = 64
_FACTS_A_JOB = 16_000

TraceKey = tuple[str, str]  # the dialect's name, and the trace's id
TraceFacts = dict[TraceKey, tuple[Any, list[Fact]]]  # with the name of the service
BinnedBatch = dict[int, tuple[int, Packed]]  # for each bin, how many facts, and those facts


_PACKER = Packer[TraceFacts](TraceFacts)


def binned(traces: TraceFacts) -> BinnedBatch:
    bins: dict[int, TraceFacts] = defaultdict(dict)
    for key, facts in traces.items():
        bins[_bin_of(key[1])][key] = facts
    return {
        number: (sum(len(facts) for _, facts in some.values()), _PACKER.packed(some))
        for number, some in bins.items()
    }


def _bin_of(trace_id: str) -> int:
    return zlib.crc32(trace_id.encode(errors="replace")) % _BINS  # the same in every run


class Traces:
    def __init__(self, dialects: Sequence[TraceDialect]) -> None:
        self._dialects = {dialect.name: dialect for dialect in dialects}
        self._bins: list[list[Packed]] = [[] for _ in range(_BINS)]
        self._sizes = [0] * _BINS
        self._replaced: set[TraceKey] = set()

    def add(self, batch: BinnedBatch, replaced: Collection[TraceKey]) -> None:
        self._replaced.update(replaced)
        for number, (size, content) in batch.items():
            self._bins[number].append(content)
            self._sizes[number] += size

    def jobs(self) -> Iterator[list[int]]:
        """Sets of bins, of about the same size."""
        bins, size = [], 0
        for number, more in enumerate(self._sizes):
            bins.append(number)
            size += more
            if size >= _FACTS_A_JOB or (size and number == _BINS - 1):
                yield bins
                bins, size = [], 0

    def turns(self, bins: Iterable[int]) -> Iterator[TurnFacts]:
        for number in bins:
            traces: TraceFacts = {}
            for content in self._bins[number]:
                for key, (service, facts) in _PACKER.unpacked(content).items():
                    traces.setdefault(key, (service, []))[1].extend(facts)
            while traces:
                key, (service, facts) = traces.popitem()
                if key not in self._replaced:
                    yield from self._dialects[key[0]].turns_in(key[1], service, facts)

    def forget(self, bins: Iterable[int]) -> None:
        for number in bins:
            self._bins[number] = []
