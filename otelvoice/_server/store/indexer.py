"""Reads new spans from the logs, and keeps each turn's record in the index up to date."""

import time
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence

import msgspec

from otelvoice._assembly.assembler import Assembler
from otelvoice._assembly.dialect import TraceDialect
from otelvoice._assembly.finality import SETTLE_S, seconds_until_final
from otelvoice._frameworks import dialects
from otelvoice._model.build import build_record
from otelvoice._model.metrics import Counted
from otelvoice._model.record import Record
from otelvoice._model.span import Span
from otelvoice._model.turn import TurnFacts
from otelvoice._server.store.folder import Folder, batch_at, spans_in
from otelvoice._server.store.index import Index, group_number
from otelvoice._server.store.log import Encoding
from otelvoice._server.store.metrics import Metrics
from otelvoice._support.encoding import encode_json
from otelvoice._support.losses import warn_once

LATE_SPAN_TIMEOUT_S = 120.0  # a turn that still lacks spans after this counts as incomplete

_SPANS_A_ROUND = 15_000
_SPANS_HELD = 100_000  # in memory; an older group is read from the log again if it gets a span
_MOST_DUE = 200_000

_decode_record = msgspec.json.Decoder(Record).decode


def restore(
    assembler: Assembler, folder: Folder, sources: Iterable[tuple[int, int]]
) -> list[Hashable]:
    """Give the assembler these groups' stored spans, and return their keys."""
    groups_in: dict[int, set[int]] = defaultdict(set)
    for group, batch in sources:
        groups_in[batch].add(group)
    restored: dict[Hashable, None] = {}
    for batch, groups in sorted(groups_in.items()):
        for span in folder.spans_of(batch):
            for key in assembler.keys_of(span):
                if group_number(key) in groups:
                    assembler.add_to(key, span)
                    restored[key] = None
    return list(restored)


def group_of_record(record: Record) -> int:
    """That of the turn's spans, which take its place if they come. With no ids, of its text."""
    if not (record.trace_id and record.span_id):
        return group_number(encode_json(record))
    framework = record.attributes.get("framework")
    return group_number(
        (framework, record.trace_id) if framework else (record.trace_id, record.span_id)
    )


class Indexer:
    """Spans before `live_from` in each log are from an earlier run, and add to no metric."""

    def __init__(
        self,
        folder: Folder,
        mapped: TraceDialect | None,
        metrics: Metrics,
        live_from: Sequence[int],
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._folder, self._mapped, self._metrics, self._clock = folder, mapped, metrics, clock
        self._live_from = list(live_from)
        self._index = Index(folder.index)
        # When each group becomes final if no more spans come. Each length of wait has a queue.
        self._due = {wait: OrderedDict[int, float]() for wait in (SETTLE_S, LATE_SPAN_TIMEOUT_S)}
        self.recover()

    def close(self) -> None:
        self._index.close()

    def recover(self) -> None:
        """Go back to what the index holds, as after a write to it has failed."""
        self._assembler = Assembler(dialects(self._mapped))
        self._held: OrderedDict[int, tuple[Hashable, int]] = OrderedDict()  # and its span count
        self._spans_held = 0
        self.positions = self._index.positions()

    def step(self, ends: Sequence[int]) -> bool:
        """Index some of what lies before `ends`. False if there was nothing to do."""
        is_live = all(
            at >= start for at, start in zip(self.positions, self._live_from, strict=True)
        )
        positions, batches, records = self._read(
            ends if is_live else list(map(min, ends, self._live_from))
        )
        due = self._take_due()
        if positions == self.positions and not due:
            return False
        with self._index.transaction():
            known, changed = self._assemble(batches, due)
            quiet = due | dict.fromkeys(changed, 0.0)
            counts = [self._write(g, g in known, s, is_live) for g, s in quiet.items()]
            for batch, line in records:
                self._add_record(batch, line)
            self._index.advance(positions)
        self.positions = positions
        for record, turn, counted in (count for group in counts for count in group if is_live):
            self._metrics.observe(record, turn, counted)
        self._release_oldest()
        return True

    def forget_what_was_removed(self) -> None:
        """A group that lost only some of its spans is worked out again from the rest."""
        firsts = [min(log.starts(), default=0) for log in self._folder.logs]
        with self._index.transaction():
            groups = self._index.remove_sources(firsts)
            for group in groups:
                self._release(group)
            self._hold(groups)
            for group in groups:
                self._write(group, True, LATE_SPAN_TIMEOUT_S, False)

    def groups_that_may_hold(self, record: Record) -> list[int]:
        keys = self._assembler.keys_of_turn(record.trace_id or "", record.span_id or "")
        return list({group_of_record(record), *map(group_number, keys * bool(record.span_id))})

    def _read(
        self, ends: Sequence[int]
    ) -> tuple[list[int], list[tuple[int, list[Span]]], list[tuple[int, bytes]]]:
        """The new positions, and each batch with its spans or its record."""
        positions, batches, records = list(self.positions), [], []
        for log in self._folder.logs:
            count, encoding = 0, log.encoding
            for position, message, after in log.messages(positions[encoding], ends[encoding]):
                batch, spans = batch_at(position, encoding), spans_in(message, encoding)
                if encoding is Encoding.RECORDS:
                    records.append((batch, message))
                else:
                    batches.append((batch, spans))
                positions[encoding] = after
                if (count := count + len(spans) + 1) >= _SPANS_A_ROUND:
                    break
        return positions, batches, records

    def _add_record(self, batch: int, line: bytes) -> None:
        try:
            record = _decode_record(line)
        except ValueError:
            return  # a damaged line costs only itself
        group, old = group_of_record(record), None
        if record.trace_id and record.span_id:
            groups = {group for group, _ in self._index.sources(self.groups_that_may_hold(record))}
            same = (
                (g, s) for g in groups for s in self._index.turns_of(g) if s.span == record.span_id
            )
            group, old = next(
                ((g, s) for g, s in same if s.position == record.position), (group, None)
            )
            if old and any(
                b % len(Encoding) != Encoding.RECORDS for _, b in self._index.sources([group])
            ):
                return  # its spans are here, and say more
        self._index.add_sources([(group, batch)])
        self._index.put_turn(group, record, Counted.after(record), 0, old)

    def _take_due(self) -> dict[int, float]:
        """Groups, and for how long each has been quiet."""
        now, due = self._clock(), dict[int, float]()
        for quiet_s, queue in self._due.items():
            while queue and len(due) < _SPANS_A_ROUND:
                if next(iter(queue.values())) > now and len(queue) < _MOST_DUE:
                    break
                due[queue.popitem(last=False)[0]] = quiet_s
        return due

    def _assemble(
        self, batches: list[tuple[int, list[Span]]], due: Iterable[int]
    ) -> tuple[set[int], dict[int, None]]:
        """Returns the groups that the index had before, and those that the batches add to."""
        arrivals: dict[Hashable, list[tuple[int, Span]]] = defaultdict(list)
        for batch, spans in batches:
            for span in spans:
                for key in self._assembler.keys_of(span):
                    arrivals[key].append((batch, span))
        numbers = {key: group_number(key) for key in arrivals}
        known = self._hold([*numbers.values(), *due])
        for key, group in numbers.items():
            for _, span in arrivals[key]:
                self._assembler.add_to(key, span)
            self._count_held(group, key, len(arrivals[key]))
        self._index.add_sources(
            {(g, batch) for k, g in numbers.items() for batch, _ in arrivals[k]}
        )
        return known, dict.fromkeys(numbers.values())

    def _hold(self, groups: list[int]) -> set[int]:
        """Bring into memory those of the groups that have stored spans, and return them."""
        sources = self._index.sources(group for group in groups if group not in self._held)
        for key in restore(self._assembler, self._folder, sources):
            self._count_held(group_number(key), key, 10)
        return {group for group in groups if group in self._held} | {g for g, _ in sources}

    def _count_held(self, group: int, key: Hashable, spans: int) -> None:
        self._held[group] = key, self._held.pop(group, (key, 0))[1] + spans
        self._spans_held += spans

    def _release_oldest(self) -> None:
        while self._spans_held > _SPANS_HELD and len(self._held) > 1:
            self._release(next(iter(self._held)))

    def _release(self, group: int) -> None:
        if group in self._held:
            key, spans = self._held.pop(group)
            self._spans_held -= spans
            del self._assembler.groups[key]

    def _write(
        self, group: int, is_known: bool, quiet_s: float, is_live: bool
    ) -> list[tuple[Record, TurnFacts, Counted]]:
        """Returns the turns to add to the metrics, each with what was counted of it before."""
        turns = self._index.turns_of(group) if is_known else []
        # Imported records with no ids may be alike, and are then one group.
        stored = {(s.span, s.position if s.span else -s.id): s for s in turns}
        counts, waits = [], set()
        for record, turn in self._turns(group):
            old = stored.pop((record.span_id or "", record.position), None)
            counted = before = old.counted if old else Counted.NOT_YET
            # A turn whose playback is marked has no need to settle.
            settle_s = SETTLE_S if record.heard_ms is None else 0
            needed_s = seconds_until_final(turn, LATE_SPAN_TIMEOUT_S, settle_s)
            if before or not is_live or quiet_s >= needed_s:
                counted = Counted.after(record) | before
                counts += [(record, turn, before)] * (counted > before)
            else:
                waits.add(needed_s)
            if old and old.counted == counted == before > 0 and old.record == encode_json(record):
                continue
            # The dashboard must not show a turn as failed while its spans are still coming.
            is_hidden = turn.in_progress and record.status != "answered" and not counted
            self._index.put_turn(
                group, record, counted, is_hidden and self._clock() + needed_s, old
            )
        for old in stored.values():
            self._index.remove_turn(group, old)
        for queue in self._due.values():
            queue.pop(group, None)
        if waits:
            self._due[min(waits)][group] = self._clock() + min(waits)
        return counts

    def _turns(self, group: int) -> list[tuple[Record, TurnFacts]]:
        if group not in self._held:
            return []
        try:
            turns = self._assembler.groups[self._held[group][0]].turns()
            return [(build_record(turn), turn) for turn in turns]
        except Exception as error:  # one unreadable call must not stop the indexing of all the rest
            warn_once(type(error), f"a group of stored spans could not be read: {error!r}")
            return []
