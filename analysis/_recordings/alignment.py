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
_Answered = list[tuple[float, Record]]  # each with its speech end in the recording


@dataclass(frozen=True)
class Match:
    turn: Turn  # from the spans
    unseen_ms: float
    traced_ms: float  # to the same sound as the recording's wait that it is compared with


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
    sounds: Times  # to an earlier sound, such as typing or a filler; NaN if there was none

    @classmethod
    def of(cls, ends: Sequence[float] | Times, records: Sequence[Record]) -> "_Waits":
        lengths = np.array([record.wait_ms or 0 for record in records]) / 1000
        sounds = np.array([record.perceived_ms or np.inf for record in records]) / 1000
        return cls(np.array(ends), lengths, np.where(sounds < lengths, sounds, np.nan))


@dataclass(frozen=True)
class _Fit:
    """The recording's `heard[i]` is the spans' `traced[i]`, at `offset + pace * their time`."""

    offset: float
    pace: float
    heard: NDArray[np.intp]
    traced: NDArray[np.intp]
    residual: float
    unseen: Times
    traced_waits: Times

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
    name = call.about.conversation_id if call.about else call.recording.name
    if own := [turn for turn in turns if turn[0].conversation_id == name]:
        turns = own
    elif call.about:
        raise _mismatch(f"they have no call with the id {name}")
    if call.about and (known := _on_known_clock(call.about.start_unix_ms / 1000, answered, own)):
        return known
    if len(answered) < FEWEST_TURNS:
        raise UserError(
            f"the recording has {len(answered)} answered turns, and it takes {FEWEST_TURNS} to "
            "tell whether the spans are of the same call"
        )
    heard = _Waits.of([end for end, _ in answered], [record for _, record in answered])
    candidates = []
    for timed, members in _conversations(turns):
        ends = np.array([record.speech_end_unix_ms for record, _ in timed]) / 1000
        traced = _Waits.of(ends - ends[0], [record for record, _ in timed])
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
    matches = _matches(fit, answered, timed)
    start = float(origin) - fit.offset / fit.pace
    end = start + call.recording.seconds / fit.pace
    within = [turn for turn in members if start - 1 <= (turn[0].time or 0) / 1000 <= end]
    return Alignment(start, fit.pace, round(fit.residual * 1000, 1), matches, within)


def _matches(fit: _Fit, answered: _Answered, timed: list[Turn]) -> dict[int, Match]:
    unseen, traced = (
        np.round(1000 * times, 1).tolist() for times in (fit.unseen, fit.traced_waits)
    )
    return {
        answered[ours][1].position: Match(timed[theirs], unseen[place], traced[place])
        for place, (ours, theirs) in enumerate(zip(fit.heard, fit.traced, strict=True))
    }


def _on_known_clock(start_s: float, answered: _Answered, turns: list[Turn]) -> Alignment | None:
    """otelvoice's own recordings say when they began, so even one turn can be matched."""
    timed = [turn for turn in turns if turn[0].speech_end_unix_ms and turn[0].wait_ms]
    if not (timed and answered):
        return None
    ends = np.array([record.speech_end_unix_ms for record, _ in timed]) / 1000 - start_s
    traced = _Waits.of(ends, [record for record, _ in timed])
    heard = _Waits.of([end for end, _ in answered], [record for _, record in answered])
    errors = heard.ends[:, None] - ends
    nearest, misses = np.abs(errors).argmin(axis=1), np.abs(errors).min(axis=1)
    ours = np.flatnonzero(misses < 2 * _NEAR_S)
    if 2 * len(ours) <= min(len(timed), len(answered)):
        return None
    residual = float(np.sqrt(np.mean(misses[ours] ** 2)))
    fit = _fit(heard, traced, 0, 1, ours, nearest[ours], residual)
    return Alignment(start_s, 1, round(residual * 1000, 1), _matches(fit, answered, timed), turns)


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
    return _fit(heard, traced, float(offset), float(pace), ours, theirs, residual)


def _fit(
    heard: _Waits,
    traced: _Waits,
    offset: float,
    pace: float,
    ours: NDArray[np.intp],
    theirs: NDArray[np.intp],
    residual: float,
) -> _Fit:
    """Like is compared with like. A filler in the spans is a word in the recording, or a sound."""
    filler, sound = traced.sounds[theirs], heard.sounds[ours]
    in_spans = np.where(np.isnan(filler), traced.lengths[theirs], filler)
    recorded = np.where(np.isnan(filler + sound), heard.lengths[ours], sound)
    return _Fit(offset, pace, ours, theirs, residual, recorded / pace - in_spans, in_spans)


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
