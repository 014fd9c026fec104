"""Why the wait is what it is: the slow tail, the four segments, and patterns over a call."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, median

import numpy as np

from otelvoice._model.record import Record

SEGMENTS = ("endpoint_and_asr", "to_llm_input", "to_first_token", "to_sound")

_WORST_LISTED = 5
_NOTICEABLE = 0.05  # of the median wait
_CALLS_FOR_A_TEST = 7


@dataclass(frozen=True)
class WorstTurn:
    id: str | None
    conversation_id: str | None
    wait_ms: float
    mostly: str | None


@dataclass(frozen=True)
class Tail:
    """The slowest 5% against the middle tenth, in means, so that the parts add up to the whole."""

    n: int
    extra_ms: float
    extra_by_kind_ms: dict[str, float]  # largest first
    worst: list[WorstTurn]


@dataclass(frozen=True)
class Pattern:
    name: str  # slow_first_turn or growing_wait
    ms: float  # more than later turns; more with each turn
    conversations: int
    mostly: str | None


def timed(records: Sequence[Record]) -> list[Record]:
    return [r for r in records if r.status == "answered" and r.wait_ms is not None]


def wait_of(record: Record) -> float:
    return record.wait_ms or 0.0


def parts_of(records: Sequence[Record]) -> list[dict[str, float]]:
    """Each wait by kind of work or, unless all have that, by stage."""
    if all(record.path for record in records):
        return [record.path or {} for record in records]
    return [{name: ms for name, ms in record.stages.items() if ms} for record in records]


def find_tail(records: Sequence[Record]) -> Tail | None:
    ordered = sorted(timed(records), key=wait_of)
    if len(ordered) < 3:
        return None
    slowest = ordered[-math.ceil(len(ordered) / 20) :]
    centre, reach = math.ceil(len(ordered) / 2) - 1, len(ordered) // 20
    extra = _difference(slowest, ordered[centre - reach : centre + reach + 1])
    worst = ordered[: -_WORST_LISTED - 1 : -1]
    listed = [
        WorstTurn(
            r.id, r.conversation_id, wait_of(r), max(parts, key=parts.__getitem__, default=None)
        )
        for r, parts in zip(worst, parts_of(worst), strict=True)
    ]
    return Tail(len(slowest), round(sum(extra.values()), 3), extra, listed)


def _difference(these: Sequence[Record], those: Sequence[Record]) -> dict[str, float]:
    totals: dict[str, float] = defaultdict(float)
    for index, parts in enumerate(parts_of([*these, *those])):
        for kind, ms in parts.items():
            totals[kind] += ms / len(these) if index < len(these) else -ms / len(those)
    return {kind: round(ms, 3) for kind, ms in Counter(totals).most_common()}


def segments_of(record: Record) -> list[float | None]:
    """A segment is unknown unless both of its ends are known."""
    wait, at = wait_of(record), record.at
    heard = [at[name] for name in ("endpoint", "transcript") if at.get(name, math.inf) <= wait]
    token = at.get("first_token")
    asked = (
        at.get("retrieved") if record.llm_ttft_ms is None else token and token - record.llm_ttft_ms
    )
    segments: list[float | None] = []
    reached, known = 0.0, True
    for end in (max(heard, default=None), asked, token, wait):
        segments.append(round(max(end - reached, 0), 3) if known and end is not None else None)
        reached, known = max(reached, end or 0), end is not None
    return segments


def find_patterns(records: Sequence[Record]) -> list[Pattern]:
    """`records` are in time order."""
    turns = timed(records)
    calls: dict[str | None, list[Record]] = defaultdict(list)
    for record in turns:
        calls[record.conversation_id].append(record)
    if len(calls) > 1:
        calls.pop(None, None)
    noticeable = _NOTICEABLE * median(map(wait_of, turns)) if turns else 0
    first = _slow_first_turn([call for call in calls.values() if len(call) > 1], noticeable)
    # The first turn is left out, or a cold start would hide the growth.
    later = [call[1:] for name, call in calls.items() if name is not None and len(call) > 2]
    return [pattern for pattern in (first, _growing_wait(later, noticeable)) if pattern]


def _slow_first_turn(calls: list[list[Record]], noticeable: float) -> Pattern | None:
    extras = [wait_of(first) - median(map(wait_of, rest)) for first, *rest in calls]
    if not extras or median(extras) < noticeable:
        return None
    if len(calls) >= _CALLS_FOR_A_TEST:  # a sign test, at about 1 in 100
        is_real = 2 * sum(extra > 0 for extra in extras) - len(calls) > 2.6 * math.sqrt(len(calls))
    else:
        stands_out = all(wait_of(first) > 1.3 * max(map(wait_of, rest)) for first, *rest in calls)
        is_real = stands_out and sum(map(len, calls)) >= 5 + len(calls)
    if not is_real:
        return None
    extra = _difference([call[0] for call in calls], [r for call in calls for r in call[1:]])
    return Pattern("slow_first_turn", round(median(extras), 3), len(calls), next(iter(extra), None))


def _growing_wait(calls: list[list[Record]], noticeable: float) -> Pattern | None:
    """The slope of the wait on the turn's number, within calls."""
    freedom = sum(map(len, calls)) - len(calls) - 1
    if freedom < 5:
        return None
    numbers = [np.arange(len(call)) - (len(call) - 1) / 2 for call in calls]
    waits = [(w := np.array([wait_of(record) for record in call])) - w.mean() for call in calls]
    x, y = np.concatenate(numbers), np.concatenate(waits)
    slope = float(x @ y / (x @ x))
    error = math.sqrt(float(((y - slope * x) ** 2).sum()) / freedom / float(x @ x))
    if len(calls) >= _CALLS_FOR_A_TEST:  # neighbouring turns are alike, so ask the calls to agree
        pulls = [float(n @ (w - slope * n)) for n, w in zip(numbers, waits, strict=True)]
        error = max(error, math.hypot(*pulls) / float(x @ x))
    if slope <= 3.5 * error or slope * fmean(map(len, calls)) < noticeable:
        return None
    late = [record for call in calls for record in call[len(call) // 2 :]]
    early = [record for call in calls for record in call[: len(call) // 2]]
    return Pattern(
        "growing_wait", round(slope, 3), len(calls), next(iter(_difference(late, early)), None)
    )
