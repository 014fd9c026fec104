"""Decides when a turn that is still receiving spans is ready to be written, in bounded memory."""

import time
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence

from otelvoice._assembly.assembler import Assembler
from otelvoice._assembly.dialect import Dialect
from otelvoice._assembly.finality import SETTLE_S, seconds_until_final
from otelvoice._model.build import build_record
from otelvoice._model.record import Record
from otelvoice._model.span import Span
from otelvoice._model.turn import TurnFacts
from otelvoice._support.encoding import encode_json
from otelvoice._support.losses import count_dropped
from otelvoice._support.pacing import paced

LATE_SPAN_TIMEOUT_S = 300.0  # for spans known to exist
MAX_WAITING = 10_000
MAX_WRITTEN = 2_000  # so many written turns can still be revised


class LiveRecords:
    def __init__(
        self, dialects: Sequence[Dialect] = (), clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._clock = clock
        self._assembler = Assembler(dialects)
        # When each group last changed, least recent first.
        self._changed: OrderedDict[Hashable, float] = OrderedDict()
        self._in_progress: OrderedDict[Hashable, float] = OrderedDict()
        self._written: OrderedDict[Hashable, set[int]] = OrderedDict()  # hashes of their records

    @property
    def waiting(self) -> bool:
        return bool(self._changed or self._in_progress)

    def add(self, span: Span) -> None:
        key = self._assembler.add(span)
        if self._assembler.too_late:
            count_dropped("spans too late for their record", self._assembler.too_late)
            self._assembler.too_late = 0
        if key is not None:
            self._in_progress.pop(key, None)
            self._changed.pop(key, None)
            self._changed[key] = self._clock()

    def take(
        self, *, settle_s: float = SETTLE_S, late_span_timeout_s: float = LATE_SPAN_TIMEOUT_S
    ) -> list[tuple[Record, TurnFacts]]:
        """The records that are due, and that differ from what was last taken for their turn."""
        records = []
        now = self._clock()
        for queue, delay in ((self._changed, settle_s), (self._in_progress, late_span_timeout_s)):
            while queue and (len(queue) > MAX_WAITING or next(iter(queue.values())) + delay <= now):
                key, changed_at = queue.popitem(last=False)
                turns = self._assembler.groups[key].turns()
                final = [
                    turn
                    for turn in turns
                    if seconds_until_final(turn, late_span_timeout_s, settle_s) <= delay
                ]
                if len(final) < len(turns):
                    self._in_progress[key] = changed_at
                records += self._new_records(key, final)
        return records

    def _new_records(self, key: Hashable, turns: list[TurnFacts]) -> list[tuple[Record, TurnFacts]]:
        built = ((build_record(turn), turn) for turn in paced(turns))
        by_hash = {hash(encode_json(record)): (record, turn) for record, turn in built}
        before = self._written.pop(key, set())
        self._written[key] = set(by_hash)
        self._assembler.groups[key].drop_old_facts()
        if len(self._written) > MAX_WRITTEN:
            oldest, _ = self._written.popitem(last=False)
            if oldest not in self._changed and oldest not in self._in_progress:
                self._assembler.evict(oldest)
        return [turn for fingerprint, turn in by_hash.items() if fingerprint not in before]
