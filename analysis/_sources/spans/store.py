"""All the spans that have been read, and at the end their turns. Large jobs use several cores."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from msgspec import DecodeError

from otelvoice._assembly.mapped import MappedDialect
from otelvoice._frameworks import dialects
from otelvoice._model.span import Span
from otelvoice._support.progress import Progress
from otelvoice.analysis._sources.files.otlp_json_sets import decode_sets
from otelvoice.analysis._sources.input_file import Decode, Numbered
from otelvoice.analysis._sources.map_check import MapCheck
from otelvoice.analysis._sources.parallel import in_order, on_texts
from otelvoice.analysis._sources.small_files import blocks_of_small, lines_in
from otelvoice.analysis._sources.span_sets import sets_of
from otelvoice.analysis._sources.spans.gather import Gathered, gather
from otelvoice.analysis._sources.spans.own import OwnSpans
from otelvoice.analysis._sources.spans.own_turns import OwnTurns
from otelvoice.analysis._sources.spans.traces import Traces
from otelvoice.analysis._turns.facts_rows import rows_of_facts
from otelvoice.analysis._turns.rows import Rows
from otelvoice.analysis._turns.turn_store import PackedTurns, TurnStore

_SPANS_A_BATCH = 2_000
_SPANS_WORTH_PROCESSES = 5_000  # fewer take less time than processes take to start
_TURNS_A_JOB = 8_192
_NAMES_KEPT = 1_000

J = TypeVar("J")
T = TypeVar("T")


class SpanStore:
    def __init__(self, mapped: MappedDialect | None, processes: int) -> None:
        self.span_names: Counter[str] = Counter()
        self.map_check = MapCheck(mapped) if mapped else None
        self._mapped, self._processes = mapped, processes
        self._own, self._traces = OwnSpans(), Traces(dialects(mapped))
        self._waiting: list[Span] = []
        self._count = 0

    def add(self, spans: Sequence[Span]) -> None:
        self._count += len(spans)
        self._waiting += spans
        if len(self._waiting) >= _SPANS_A_BATCH:
            self._flush()

    def add_texts(self, texts: Iterator[Numbered], decode: Decode) -> Iterator[Numbered]:
        """See `InputFile.offer`. The first are left, to show that the file is of many spans."""
        enough = self._count + _SPANS_WORTH_PROCESSES
        for numbered in texts:
            yield numbered
            if self._count >= enough:
                break
        else:
            return

        work = partial(self._gathered, decode)
        with closing(on_texts(work, texts, self._processes)) as results:
            for block, result in results:
                if result is None:
                    yield from block
                    continue
                self._take(result[0])
                for (number, text), is_taken in zip(block, result[1], strict=True):
                    yield number, b"" if is_taken else text

    def add_small_files(self, paths: Iterable[Path]) -> Iterator[Path]:
        """Yields those that it took. It leaves any that has more in it than sound spans."""

        def work(block: int) -> Gathered | None:
            with suppress(OSError):
                result = self._gathered(decode_sets, lines_in(blocks[block]))
                return result[0] if result and all(result[1]) else None
            return None

        blocks = blocks_of_small(paths)
        processes = min(self._processes, len(blocks))
        with closing(in_order(work, range(len(blocks)), processes)) as results:
            for block, gathered in zip(blocks, results, strict=True):
                if gathered:
                    self._take(gathered)
                    yield from block

    def _gathered(
        self, decode: Decode, texts: Iterable[bytes]
    ) -> tuple[Gathered, Sequence[bool]] | None:
        try:
            sets, are_taken = decode(texts)
            return gather(sets, self._mapped), are_taken
        except (ValueError, DecodeError, RecursionError):  # the usual reader will say where
            return None

    def _take(self, gathered: Gathered) -> None:
        self._flush()
        self._keep(gathered)
        self._count += gathered.span_names.total()

    def _flush(self) -> None:
        if self._waiting:
            self._keep(gather(sets_of(self._waiting), self._mapped))
            self._waiting = []

    def _keep(self, gathered: Gathered) -> None:
        if gathered.own:
            self._own.add(gathered.own)
        self._traces.add(gathered.facts, gathered.replaced)
        if len(self.span_names) < _NAMES_KEPT:
            self.span_names += gathered.span_names
        if self.map_check and gathered.map_check:
            self.map_check.add(gathered.map_check)

    def add_turns_to(self, store: TurnStore) -> None:
        """Call this once, at the end."""
        self._flush()
        processes = 1 if self._are_few else self._processes
        if self._own.layouts:
            own = OwnTurns(self._own)
            starts = range(0, len(own), _TURNS_A_JOB)
            jobs = [slice(start, start + _TURNS_A_JOB) for start in starts]
            store.add(own, _shown(own.rows, jobs, 1))  # more processes would only take memory
        bins = list(self._traces.jobs())
        for some, (turns, rows) in zip(bins, _shown(self._build, bins, processes), strict=True):
            self._traces.forget(some)
            store.add(turns, [rows])

    def _build(self, bins: list[int]) -> tuple[PackedTurns, Rows]:
        turns = list(self._traces.turns(bins))
        packed = PackedTurns([(None, facts) for facts in turns], are_few=self._are_few)
        return packed, rows_of_facts(turns)

    @property
    def _are_few(self) -> bool:
        return self._count < 2 * _SPANS_WORTH_PROCESSES


def _shown(work: Callable[[J], T], jobs: Sequence[J], processes: int) -> Iterator[T]:
    with Progress("building turns", len(jobs)) as progress:
        for result in in_order(work, jobs, min(processes, len(jobs))):
            progress.reach(progress.done + 1)
            yield result
