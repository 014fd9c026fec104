"""Turns as columns of numbers, so that a report on a million of them is array arithmetic."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from struct import Struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from otelvoice._model.coverage import STATUS_COVERED
from otelvoice._model.leftovers import LEFTOVERS
from otelvoice._model.record import METRICS, PATH, STAGE_OF_KIND, STAGES, STATUSES, Record
from otelvoice._model.turn import TurnFacts, tidy_ms
from otelvoice._support.errors import UserError
from otelvoice.analysis._turns.hashes import fingerprint
from otelvoice.analysis._turns.labels import FIELDS, field_named, label, listed
from otelvoice.analysis._turns.statistics import Sample
from otelvoice.analysis._turns.tallies import (
    AGREEMENT_MS,
    SOME_TURNS,
    CutOffs,
    Disagreements,
    Groups,
)

SEGMENTS = ("endpoint_and_asr", "to_llm_input", "to_first_token", "to_sound")
# The keys of `path` that have a column. A path with any other key is read from its record.
KINDS = tuple(STAGE_OF_KIND)
# Text is stored as a hash, so only one record need be read for all the turns that share it.
_ABOUT = (
    *("time", "end", "status", "failed", "estimated", "path"),
    *("call", "call_id", "labels", "remarks", "cut_off"),
)
COLUMNS = (*_ABOUT, *METRICS, *SEGMENTS, *(PATH + kind for kind in KINDS))

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Turn = tuple[Record, TurnFacts | None]  # a turn read from a record has no facts
Columns = Callable[[str], Floats]
Fetch = Callable[[list[int]], Sequence[Turn]]
FindFacts = Callable[[list[Record]], Sequence[Turn]]

_NO_PATH, _USUAL_PATH, _CUSTOM_PATH = range(3)
_CUT_OFF_ESTIMATED = 2
_MOST_OWN_KINDS = 50
_GOLDEN = 0.6180339887498949  # its multiples spread evenly between 0 and 1
_FETCHED_AT_ONCE = 2_000
_PLACE = {name: place for place, name in enumerate(COLUMNS)}
_STATUS: dict[str, int] = {status: code for code, status in enumerate(STATUSES)}
_KINDS = frozenset(KINDS)
_pack = Struct(f"{len(COLUMNS)}d").pack


def row_of(record: Record) -> bytes:
    """One number for each of `COLUMNS`. Unknown is NaN."""
    return _pack(*[math.nan if value is None else value for value in values_of(record)])


def values_of(record: Record, fingerprint: Callable[[Any], Any] = fingerprint) -> Sequence[Any]:
    path, estimated = record.path or {}, 0
    if record.inferred:
        estimated = sum(record.is_estimate(name) << bit for bit, name in enumerate(METRICS))
    call = fingerprint(record.call_id)
    return (
        record.time,
        record.last_time,
        _STATUS[record.status],
        record.what_failed is not None,
        estimated,
        _NO_PATH if not path else _USUAL_PATH if _KINDS.issuperset(path) else _CUSTOM_PATH,
        call if record.conversation_id else 0,
        call,
        fingerprint(record.attributes),
        fingerprint((record.problems, record.notes)) if record.problems or record.notes else 0,
        record.cut_off and (_CUT_OFF_ESTIMATED if "cut_off" in record.inferred else 1),
        *record.metrics(),
        *_segments(record),
        *map(path.get, KINDS),
    )


def _segments(record: Record) -> list[float | None]:
    """A segment is unknown unless both of its ends are known."""
    wait, at = record.wait_ms or 0.0, record.at
    endpoint, transcript = at.get("endpoint", math.inf), at.get("transcript", math.inf)
    understood = (
        transcript if transcript <= wait and not transcript < endpoint <= wait else endpoint
    )
    token = at.get("first_token")
    asked = (
        at.get("retrieved") if record.llm_ttft_ms is None else token and token - record.llm_ttft_ms
    )
    segments: list[float | None] = []
    reached, known = 0.0, True
    for end in (understood if understood <= wait else None, asked, token, wait):
        if end is None or end <= reached:
            segments.append(0.0 if known and end is not None else None)
        else:
            segments.append(tidy_ms(end - reached) if known else None)
            reached = end
        known = end is not None
    return segments


class TurnTable:
    """Turns in time order, as rows of `COLUMNS`. `fetch` reads the full turns of some rows."""

    def __init__(
        self, table: Columns, rows: Indices, fetch: Fetch, find_facts: FindFacts | None = None
    ) -> None:
        self._table, self.rows, self._fetch, self._find_facts = table, rows, fetch, find_facts

    @classmethod
    def of(cls, records: Sequence[Record]) -> "TurnTable":
        return cls.of_turns([(record, None) for record in records])

    @classmethod
    def of_turns(cls, turns: Sequence[Turn]) -> "TurnTable":
        rows = b"".join(row_of(record) for record, _ in turns)
        return cls.of_rows(rows, lambda wanted: [turns[row] for row in wanted])

    @classmethod
    def of_rows(cls, rows: bytes | bytearray, fetch: Fetch) -> "TurnTable":
        table = np.frombuffer(rows).reshape(-1, len(COLUMNS))
        return cls(lambda name: table[:, _PLACE[name]], np.arange(len(table)), fetch)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, column: str) -> Floats:
        return self._table(column)[self.rows]

    def take(self, which: Indices | NDArray[np.bool_] | slice) -> "TurnTable":
        return TurnTable(self._table, self.rows[which], self._fetch, self._find_facts)

    def with_rows(self, more: Indices) -> "TurnTable":
        """With these rows of the table that it was taken from, at its end."""
        rows = np.concatenate([self.rows, more])
        return TurnTable(self._table, rows, self._fetch, self._find_facts)

    def finding_facts(self, find_facts: FindFacts) -> "TurnTable":
        """For a source that keeps records at hand, and must go back to the spans for more."""
        return TurnTable(self._table, self.rows, self._fetch, find_facts)

    def turns_with_facts(self) -> Sequence[Turn]:
        return self._find_facts(self.records()) if self._find_facts else self.turns()

    def turns(self) -> Sequence[Turn]:
        return self._fetch(self.rows.tolist())

    def each_record(self) -> Iterator[Record]:
        """The records, without holding them all in memory."""
        for start in range(0, len(self), _FETCHED_AT_ONCE):
            yield from self.take(slice(start, start + _FETCHED_AT_ONCE)).records()

    def records(self) -> list[Record]:
        return [record for record, _ in self.turns()]

    def has_status(self, *statuses: str) -> NDArray[np.bool_]:
        return np.array([name in statuses for name in STATUSES])[self._statuses]

    @cached_property
    def _statuses(self) -> Indices:
        return self["status"].astype(np.intp)

    def with_status(self, *statuses: str) -> "TurnTable":
        return self.take(self.has_status(*statuses))

    def known(self, metric: str) -> "TurnTable":
        return self.take(~np.isnan(self[metric]))

    @cached_property
    def answered(self) -> "TurnTable":
        return self.with_status("answered")

    @cached_property
    def timed(self) -> "TurnTable":
        waited = self.answered.known("wait_ms")
        return self.answered if len(waited) == len(self.answered) else waited

    @cached_property
    def calls(self) -> Indices:
        """A number for each conversation. A turn that names none is a call of its own."""
        call = self["call"]
        return np.unique(np.where(call, call, -1 - self.rows), return_inverse=True)[1]

    def numbers_in_calls(self) -> list[int | None]:
        """From 1, among all the turns that were read, whether or not they were then selected."""
        call, time = self._table("call"), self._table("time")
        order = np.lexsort((np.nan_to_num(time), call))
        numbers = np.empty(len(order), np.intp)
        numbers[order] = np.arange(len(order)) - np.searchsorted(call[order], call[order]) + 1
        return [int(numbers[row]) if call[row] else None for row in self.rows]

    def estimates(self, metric: str) -> NDArray[np.bool_]:
        return (self._estimate_bits >> METRICS.index(metric) & 1).astype(np.bool_)

    @cached_property
    def _estimate_bits(self) -> NDArray[np.int64]:
        return self["estimated"].astype(np.int64)

    def column_sample(self, column: str) -> Sample:
        values = self[column]
        known = ~np.isnan(values)
        estimated = np.count_nonzero(self.estimates(column) & known) if column in METRICS else 0
        if known.all():
            return Sample(values, lambda: self.calls, int(estimated))
        return Sample(values[known], lambda: self.calls[known], int(estimated))

    def sample(self, metric: str) -> Sample:
        if metric.startswith(PATH):
            return self._on_the_path._kind_sample(metric.removeprefix(PATH))
        status = STATUS_COVERED[metric]
        turns = self.answered if status == "answered" else self.with_status(status)  # cached
        return turns.column_sample(metric)

    @cached_property
    def _on_the_path(self) -> "TurnTable":
        return self.timed if self.timed.has_paths() else self.timed.take(self.timed["path"] > 0)

    def path_kinds(self) -> list[str]:
        return list(self._path_kinds)

    @cached_property
    def _path_kinds(self) -> list[str]:
        turns = self._on_the_path
        usual = [kind for kind in KINDS if not np.isnan(turns[PATH + kind]).all()]
        return usual + list(turns._own_kinds)

    def path_column(self, kind: str) -> Floats:
        """A turn whose path lacks the kind spent no time on it."""
        if kind in _KINDS:
            return np.nan_to_num(self[PATH + kind])
        return self._own_kinds.get(kind, np.zeros(len(self)))

    def _kind_sample(self, kind: str) -> Sample:
        if kind not in self.path_kinds() and not self._would_show(kind):
            return Sample([])
        values = self.path_column(kind)
        is_estimate = self.estimates(STAGE_OF_KIND.get(kind, "unattributed")) & (values > 0)
        return Sample(values, self.calls, int(np.count_nonzero(is_estimate)))

    def _would_show(self, kind: str) -> bool:
        """Whether a kind that no path has took no time. Otherwise it was not measured."""
        sign = {
            "untraced": "wait_ms",
            "text_buffer": "tts_ttfa_ms",
            "leading_silence": "loop_lag_ms",
        }
        return kind in sign and bool(self.known(sign[kind]))

    @cached_property
    def _own_kinds(self) -> dict[str, Floats]:
        """A column for each kind of work that the app named itself."""
        places = np.flatnonzero(self["path"] == _CUSTOM_PATH)
        columns: dict[str, Floats] = {}
        for place, record in zip(places, self.take(places).each_record(), strict=True):
            for kind, ms in (record.path or {}).items():
                if kind not in _KINDS and (kind in columns or len(columns) < _MOST_OWN_KINDS):
                    if kind not in columns:
                        columns[kind] = np.zeros(len(self))
                    columns[kind][place] = ms
        return columns

    def with_replies(self) -> "TurnTable":
        """The turns that the rate of cut-offs is out of."""
        return self.take((self["status"] == _STATUS["answered"]) | (self["cut_off"] > 0))

    def cut_offs(self) -> CutOffs | None:
        cut_off = self.with_replies()["cut_off"]
        if np.isnan(cut_off).all():
            return None
        estimated = int((cut_off == _CUT_OFF_ESTIMATED).sum())
        return CutOffs.of(int((cut_off > 0).sum()), len(cut_off), estimated)

    def some_calls(self) -> "TurnTable":
        turns = self.timed
        if len(turns) <= SOME_TURNS:
            return turns
        # A call's id is a hash, so the calls with the smallest are a fair choice.
        ids = np.where(turns["call"], turns["call"], np.arange(len(turns)) * _GOLDEN % 1 * 2**53)
        chosen = np.flatnonzero(ids <= np.partition(ids, SOME_TURNS)[SOME_TURNS])
        return turns.take(chosen[: 2 * SOME_TURNS])

    def counts(self) -> dict[str, int]:
        counts = np.bincount(self._statuses, minlength=len(STATUSES)).tolist()
        return {"total": len(self), **dict(zip(STATUSES, counts, strict=True))}

    def conversations(self) -> int:
        return int(np.count_nonzero(np.diff(np.sort(self["call"]), prepend=0)))

    def remarks(self) -> tuple[Counter[str], Counter[str]]:
        problems: Counter[str] = Counter()
        notes: Counter[str] = Counter()
        kinds, examples = self.take(self["remarks"] > 0)._examples("remarks")
        for record, count in zip(examples, np.bincount(kinds).tolist(), strict=True):
            for problem in record.problems:
                problems[problem] += count
            for note, times in Counter(record.notes).items():
                notes[note] += count * (times if note in LEFTOVERS.values() else 1)
        return problems, notes

    def disagreements(self) -> Disagreements | None:
        turns = self.known("framework_wait_ms")
        theirs, perceived = turns["framework_wait_ms"], turns["perceived_ms"]
        ours = np.where(np.nan_to_num(perceived), perceived, turns["wait_ms"])
        ours = ours - np.nan_to_num(turns["transport_ms"])  # the framework cannot see that part
        apart = np.nan_to_num(np.abs(ours - theirs))
        if not (count := int((apart > AGREEMENT_MS).sum())):
            return None
        worst = int(apart.argmax())
        (record,) = turns.take(np.array([worst])).records()
        return Disagreements(count, record.id, float(ours[worst]), float(theirs[worst]))

    def time_spent(self) -> dict[str, float]:
        return self.timed._totals({name: name for name in ("wait_ms", *STAGES)})

    def has_paths(self) -> bool:
        return bool(self["path"].all())

    def mean_path(self) -> dict[str, float]:
        totals = self._totals({kind: PATH + kind for kind in KINDS})
        totals |= {kind: float(ms.sum()) for kind, ms in self._own_kinds.items()}
        return {kind: ms / len(self) for kind, ms in totals.items()}

    def mean_stages(self) -> dict[str, float]:
        totals = self._totals({stage: stage for stage in STAGES})
        return {stage: ms / len(self) for stage, ms in totals.items() if ms}

    def _totals(self, columns: dict[str, str]) -> dict[str, float]:
        found = ((name, self[column]) for name, column in columns.items())
        return {name: float(np.nansum(ms)) for name, ms in found if not np.isnan(ms).all()}

    def label_keys(self) -> set[str]:
        return set(self.label_counts())

    def label_counts(self) -> Counter[str]:
        """How many turns have each key."""
        kinds, examples = self._labelled
        counts: Counter[str] = Counter()
        for record, count in zip(examples, np.bincount(kinds).tolist(), strict=True):
            counts.update(dict.fromkeys(record.attributes, count))
        return counts

    def labels(self, key: str) -> tuple[Indices, list[str | None]]:
        """For each turn, the place of its value in the list of distinct values."""
        field = field_named(key)
        if field not in FIELDS or field == "service":  # a record keeps that among its labels
            kinds, examples = self._labelled
        elif field in ("status", "conversation_id"):
            kinds, examples = self._examples("labels", "status" if field == "status" else "call")
        else:
            kinds, examples = np.arange(len(self)), self.records()
        places: dict[str | None, int] = {}
        codes = [places.setdefault(label(record, key), len(places)) for record in examples]
        return np.array(codes, np.intp)[kinds], list(places)

    def required_labels(self, key: str) -> tuple[Indices, list[str | None]]:
        codes, values = self.labels(key)
        if not any(value is not None for value in values):
            keys = listed(self.label_keys() | {"id", "status"})
            raise UserError(f"no turn has the label {key!r}: try {keys}")
        return codes, values

    def groups(self, keys: Sequence[str]) -> Groups["TurnTable"]:
        columns = [self.required_labels(key) for key in keys]
        kinds = _combined(codes for codes, _ in columns)
        order = np.argsort(kinds, kind="stable")
        members = np.split(order, np.flatnonzero(np.diff(kinds[order])) + 1)
        return {tuple(v[codes[m[0]]] for codes, v in columns): self.take(m) for m in members}

    @cached_property
    def _labelled(self) -> tuple[Indices, Sequence[Record]]:
        return self._examples("labels")

    def _examples(self, *columns: str) -> tuple[Indices, Sequence[Record]]:
        """Groups turns by these columns. Returns each turn's group, and a record of each group."""
        kinds = _combined(np.unique(self[name], return_inverse=True)[1] for name in columns)
        firsts = np.full(kinds.max(initial=-1) + 1, len(self))
        firsts[kinds[::-1]] = np.arange(len(self))[::-1]
        order = np.argsort(firsts)
        return np.argsort(order)[kinds], self.take(firsts[order]).records()


def _combined(columns: Iterator[Indices]) -> Indices:
    kinds = next(columns)
    for codes in columns:
        kinds = np.unique(kinds * (codes.max(initial=0) + 1) + codes, return_inverse=True)[1]
    return kinds
