"""Lines a recording up with the spans of the same call, by when the user stopped speaking."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from otelvoice._model.record import Record
from otelvoice._support.errors import UserError
from otelvoice.analysis._recordings.call import Call
from otelvoice.analysis._turns.table import Turn

FEWEST_TURNS = 3  # an offset and a drift can be made to fit any two
MOST_DRIFT = 0.15

_NEAR_S = 0.25  # a framework's speech end may be this far from the true one
_LOOSEST_FIT_S, _FINEST_FIT_S = 0.1, 0.01  # root mean square
_CHANCE = 0.025  # the most that is allowed of a fit being an accident
_ANCHORS, _NEIGHBOURS, _SEEDS_GROWN = 6, 5, 6
_MOST_UNMATCHED = 0.1  # of the turns
_EARLIEST_S = -0.12  # an answer cannot be heard before it is sent, beyond this error
_WIDEST_SCATTER_S = 0.25

Times = NDArray[np.float64]


@dataclass(frozen=True)
class Match:
    turn: Turn  # from the spans
    unseen_ms: float


@dataclass(frozen=True)
class Alignment:
    start_unix_s: float  # the recording's first sample, on the spans' clock
    pace: float  # seconds of recording to a second of the spans' clock
    residual_ms: float
    matches: dict[int, Match]  # by the position of the recording's exchange
    call: list[Turn]  # every turn of the conversation that lies within the recording

    def unix_ns(self, recording_s: float) -> int:
        return round(self.start_unix_s * 1e9) + round(recording_s / self.pace * 1e9)


@dataclass(frozen=True)
class _Waits:
    ends: Times  # of speech, in order
    lengths: Times


@dataclass(frozen=True)
class _Fit:
    """The recording's `heard[i]` is the spans' `traced[i]`, at `offset + pace * their time`."""

    offset: float
    pace: float
    heard: NDArray[np.intp]
    traced: NDArray[np.intp]
    residual: float
    unseen: Times

    @property
    def scatter(self) -> float:
        return float(np.median(np.abs(self.unseen - np.median(self.unseen))))

    @property
    def is_possible(self) -> bool:
        too_early = (self.unseen < _EARLIEST_S).mean()
        return bool(too_early <= _MOST_UNMATCHED) and self.scatter <= _WIDEST_SCATTER_S


def align(call: Call, turns: Sequence[Turn]) -> Alignment:
    """Raises `UserError` unless exactly one way of lining them up holds."""
    answered = [(e.utterance.end, r) for e, r in call.exchanges() if e.utterance and r.heard_ms]
    if len(answered) < FEWEST_TURNS:
        raise UserError(
            f"the recording has {len(answered)} answered turns, and it takes {FEWEST_TURNS} to "
            "tell whether the spans are of the same call"
        )
    heard = _Waits(np.array([end for end, _ in answered]), _waits([r for _, r in answered]))
    candidates = []
    for timed, members in _conversations(turns):
        ends = np.array([record.speech_end_unix_ms for record, _ in timed]) / 1000
        traced = _Waits(ends - ends[0], _waits([record for record, _ in timed]))
        candidates += [(fit, traced, ends[0], timed, members) for fit in _fits(heard, traced)]
    candidates.sort(key=lambda c: (not c[0].is_possible, -len(c[0].heard), c[0].scatter))
    if not candidates:
        raise _mismatch("the turns do not come at the same times")
    fit, traced, origin, timed, members = candidates[0]
    _require_a_match(fit, heard, traced, call.recording.seconds, len(turns))
    for rival, *_ in candidates[1:2]:
        as_full = len(rival.heard) == len(fit.heard) and rival.is_possible
        if as_full and rival.scatter < 2 * fit.scatter + _FINEST_FIT_S:
            raise UserError(
                "the recording fits the spans in more than one place: "
                "name its call with --where conversation=ID, or its time with --since"
            )
    matches = {
        answered[ours][1].position: Match(timed[theirs], round(float(unseen) * 1000, 1))
        for ours, theirs, unseen in zip(fit.heard, fit.traced, fit.unseen, strict=True)
    }
    start = float(origin) - fit.offset / fit.pace
    end = start + call.recording.seconds / fit.pace
    within = [turn for turn in members if start - 1 <= (turn[0].time or 0) / 1000 <= end]
    return Alignment(start, fit.pace, round(fit.residual * 1000, 1), matches, within)


def _waits(records: list[Record]) -> Times:
    """The waits to the first sound, as a recording cannot tell a filler from the answer."""
    return np.array([(record.perceived_ms or record.wait_ms or 0) / 1000 for record in records])


def _conversations(turns: Sequence[Turn]) -> list[tuple[list[Turn], list[Turn]]]:
    """For each, the turns that can be matched, and all of them."""
    calls = defaultdict(list)
    for turn in turns:
        calls[turn[0].conversation_id].append(turn)
    timed = [
        ([t for t in members if t[0].speech_end_unix_ms and t[0].wait_ms], members)
        for members in calls.values()
    ]
    usable = [pair for pair in timed if len(pair[0]) >= FEWEST_TURNS]
    if not usable:
        raise UserError(
            f"no conversation in the spans has {FEWEST_TURNS} answered turns with a time of "
            "speech end, so there is nothing to line the recording up with"
        )
    return usable


def _fits(heard: _Waits, traced: _Waits) -> Iterator[_Fit]:
    """Match two recorded turns to two traced ones, and keep the fits that other turns confirm."""
    count = len(traced.ends)
    seen: set[tuple[int, int]] = set()
    firsts = np.concatenate([np.arange(count - step) for step in (1, 2)])
    lasts = np.concatenate([np.arange(step, count) for step in (1, 2)])
    for anchor in np.unique(np.linspace(0, len(heard.ends) - 2, _ANCHORS).astype(int)):
        apart = np.maximum(traced.ends[lasts] - traced.ends[firsts], 1e-9)
        paces = (heard.ends[anchor + 1] - heard.ends[anchor]) / apart
        likely = np.abs(paces - 1) <= MOST_DRIFT + 0.03
        paces = paces[likely]
        offsets = heard.ends[anchor] - paces * traced.ends[firsts[likely]]
        around = heard.ends[max(anchor - _NEIGHBOURS, 0) : anchor + 2 + _NEIGHBOURS]
        _, misses = _nearest(traced.ends, (around - offsets[:, None]) / paces[:, None])
        for seed in np.argsort(np.minimum(misses, 2 * _NEAR_S).sum(axis=1))[:_SEEDS_GROWN]:
            fit = _grow(heard, traced, anchor, offsets[seed], paces[seed])
            pairs = set(zip(fit.heard, fit.traced, strict=True)) if fit else set()
            if fit and len(pairs - seen) > len(pairs) * _MOST_UNMATCHED:
                seen |= pairs
                yield fit


def _grow(heard: _Waits, traced: _Waits, anchor: int, offset: float, pace: float) -> _Fit | None:
    """Widen the fit step by step, as a small error in the pace is a large one an hour later."""
    distance = np.abs(np.arange(len(heard.ends)) - anchor - 0.5)
    for doubling in range(1, len(heard.ends).bit_length() + 2):
        nearest, misses = _nearest(traced.ends, (heard.ends - offset) / pace)
        ours = np.flatnonzero((misses < _NEAR_S) & (distance < 2**doubling))
        theirs = nearest[ours]
        if len(set(theirs)) < 2:
            return None
        pace, offset = np.polyfit(traced.ends[theirs], heard.ends[ours], 1)
    if len(ours) < FEWEST_TURNS or abs(pace - 1) > MOST_DRIFT:
        return None
    errors = heard.ends[ours] - (offset + pace * traced.ends[theirs])
    residual = float(np.sqrt(errors @ errors / (len(ours) - 2)))
    unseen = heard.lengths[ours] / pace - traced.lengths[theirs]
    return _Fit(float(offset), float(pace), ours, theirs, residual, unseen)


def _nearest(ordered: Times, times: Times) -> tuple[NDArray[np.intp], Times]:
    after = np.clip(np.searchsorted(ordered, times), 1, len(ordered) - 1)
    nearest = after - (times - ordered[after - 1] < ordered[after] - times)
    return nearest, np.abs(ordered[nearest] - times)


def _require_a_match(fit: _Fit, heard: _Waits, traced: _Waits, seconds: float, tried: int) -> None:
    # One side may lack turns, through sampling or a late start. If both do, the calls differ.
    placed = fit.offset + fit.pace * traced.ends
    unheard = int(((placed > 0) & (placed < seconds)).sum()) - len(fit.heard)
    untraced = len(heard.ends) - len(fit.heard)
    spare = min(untraced, len(traced.ends) - len(fit.heard))
    tail = min(len(heard.ends) - 1 - fit.heard[-1], len(traced.ends) - 1 - fit.traced[-1])
    head = min(fit.heard[0], fit.traced[0])
    if max(min(untraced, unheard), spare) > _MOST_UNMATCHED * len(fit.heard) or max(head, tail) > 1:
        raise _mismatch(f"only {len(fit.heard)} of its {len(heard.ends)} answered turns line up")
    # The chance that another call would fit this well. Any two turns can be made to fit.
    near = 4 * max(fit.residual, _FINEST_FIT_S) / float(np.median(np.diff(heard.ends)))
    luck = near ** (len(fit.heard) - 2) * (1 + tried - len(fit.heard)) * (1 + untraced)
    if fit.residual > _LOOSEST_FIT_S or luck > _CHANCE:
        raise _mismatch("the turns line up no better than they might by chance")
    if not fit.is_possible:
        raise _mismatch("the waits in one are not those in the other")


def _mismatch(why: str) -> UserError:
    return UserError(
        f"the recording does not match the spans: {why}. It may be of another call, or have had "
        "silences cut out. Without --trace, you get the recording's own figures"
    )
