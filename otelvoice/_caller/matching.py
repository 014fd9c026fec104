"""Finds the agent's own turn for each of the caller's: by the call's id, or else by time."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, median

from otelvoice._model.record import Record

_NEAR_MS = 700  # the two sides' speech ends may be this far apart, through the VAD and the network
_ANCHORS = 3
_STEADY_MS, _CLEARLY_WORSE_MS = 60, 15
# How much a steady difference between the two sides counts, against one that varies by turn.
_WEIGHT_OF_OFFSET = 0.25

Pairs = list[tuple[Record, Record]]  # the caller's, and the agent's
_Conversations = dict[str | None, list[Record]]


@dataclass(frozen=True)
class _Fit:
    pairs: Pairs
    cost_ms: float

    @property
    def rank(self) -> tuple[int, float]:
        return -len(self.pairs), self.cost_ms


def match_turns(outside: Sequence[Record], inside: Sequence[Record]) -> Pairs:
    calls, conversations = _by_conversation(outside), _by_conversation(inside)
    pairs: Pairs = []
    for call_id in calls.keys() & conversations.keys():
        pairs += _fit_on_any_clock(calls.pop(call_id), conversations.pop(call_id)).pairs
    used: set[int] = set()
    delay = _usual_delay(calls, conversations)

    def choices(ours: list[Record]) -> list[_Fit]:
        """Best first, and at least two."""
        first, last = _speech_end(ours[0]) - _NEAR_MS, _speech_end(ours[-1]) + _NEAR_MS
        fits = [
            _fit(ours, [turn for turn in theirs if id(turn) not in used], delay=delay)
            for theirs in conversations.values()
            if _speech_end(theirs[0]) <= last and _speech_end(theirs[-1]) >= first
        ]
        return sorted([*fits, _Fit([], 0), _Fit([], 0)], key=lambda fit: fit.rank)

    # The surest calls go first, so that they take their turns out of the others' choice.
    for ours in sorted(calls.values(), key=lambda ours: choices(ours)[0].rank):
        best, rival, *_ = choices(ours)
        if len(rival.pairs) < len(best.pairs) or rival.cost_ms > best.cost_ms + _CLEARLY_WORSE_MS:
            pairs += best.pairs
            used.update(id(theirs) for _, theirs in best.pairs)
    return pairs


def _speech_end(record: Record) -> float:
    return record.speech_end_unix_ms or 0.0


def _by_conversation(records: Sequence[Record]) -> _Conversations:
    found = defaultdict(list)
    for record in sorted(filter(_speech_end, records), key=_speech_end):
        found[record.conversation_id].append(record)
    return dict(found)


def _usual_delay(calls: _Conversations, conversations: _Conversations) -> float:
    """How much later the agent takes speech to end: the difference that most turns bear out."""
    ours, theirs = (
        sorted(_speech_end(turn) for turns in side.values() for turn in turns)
        for side in (calls, conversations)
    )
    apart = sorted(theirs[n] - end for end in ours for n in _within(theirs, end, _NEAR_MS))
    return min(apart, key=lambda ms: (-len(_within(apart, ms, _STEADY_MS)), abs(ms)), default=0)


def _within(ordered: list[float], time: float, reach: float) -> range:
    return range(bisect_left(ordered, time - reach), bisect_right(ordered, time + reach))


def _fit_on_any_clock(ours: list[Record], theirs: list[Record]) -> _Fit:
    """The agent may be on a machine whose clock is wrong."""
    same_clock = _fit(ours, theirs)
    if 2 * len(same_clock.pairs) >= min(len(ours), len(theirs)):
        return same_clock
    offsets = (_speech_end(b) - _speech_end(a) for a in ours[:_ANCHORS] for b in theirs[:_ANCHORS])
    return min((_fit(ours, theirs, offset) for offset in offsets), key=lambda fit: fit.rank)


def _fit(ours: list[Record], theirs: list[Record], offset: float = 0, delay: float = 0) -> _Fit:
    """`offset` is the error of the agent's clock."""
    times = [_speech_end(turn) - offset for turn in theirs]
    near = []
    for place, turn in enumerate(ours):
        end = _speech_end(turn)
        for other in _within(times, end, _NEAR_MS):
            near.append((_distance(turn, theirs[other], times[other] - end - delay), place, other))
    chosen: dict[int, int] = {}
    for _, place, other in sorted(near):
        if place not in chosen and other not in chosen.values():
            chosen[place] = other
    if not chosen:
        return _Fit([], 0)
    apart = [times[other] - _speech_end(ours[place]) for place, other in chosen.items()]
    usual = median(apart)
    pairs = [(ours[place], theirs[other]) for place, other in sorted(chosen.items())]
    scatter = fmean(abs(ms - usual) for ms in apart)
    impossible = fmean(_too_late(*pair, offset) for pair in pairs)
    return _Fit(pairs, scatter + impossible + _WEIGHT_OF_OFFSET * abs(usual - delay))


def _distance(ours: Record, theirs: Record, apart: float) -> tuple[bool, float]:
    """An agent may split an utterance. The part that it answered is then the one to take."""
    return (ours.status == "answered") != (theirs.status == "answered"), abs(apart)


def _too_late(ours: Record, theirs: Record, offset: float) -> float:
    """By how much the agent's first sound comes after the caller had heard it."""
    heard, played = ours.perceived_ms, theirs.perceived_ms or theirs.wait_ms
    if heard is None or played is None:
        return 0
    return max(_speech_end(theirs) - offset + played - _speech_end(ours) - heard, 0)
