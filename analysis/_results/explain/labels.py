"""The labels that are searched, and which of them changed along with the wait."""

import re
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from otelvoice._model.settings import SETTING_PREFIX
from otelvoice.analysis._turns.table import Floats, Indices
from otelvoice.analysis._turns.traffic import Label

Mask = NDArray[np.bool_]

FEWEST_CALLS = 3  # on each side of a change

_OF_THE_SYSTEM = re.compile(
    "release|version|build|commit|revision|deploy|image|variant|canary|model|provider|prompt"
    "|fallback|(^|[._-])(sha|rev|ver)$",
    re.IGNORECASE,
)
_FIRST_CALLS, _LATE_BY = 10, 8  # a value is new if it comes this many usual gaps late
_NEARLY_ALL = 0.85
_SWITCH = 0.5  # of all turns, which must pass from one value to another
_NEAR_CALLS = 15


@dataclass(frozen=True)
class Searched:
    key: str
    label: Label  # as it is on the turns
    codes: Indices  # as it is searched
    first_seen: dict[int, int]  # the turn at which each new value first came

    @property
    def is_of_callers(self) -> bool:
        """More turns on a slow release is a slower system. More in a slow language is not."""
        return not (self.key.startswith(SETTING_PREFIX) or _OF_THE_SYSTEM.search(self.key))

    @cached_property
    def groups(self) -> int:
        return int(np.count_nonzero(np.bincount(self.codes)[1:]))

    @property
    def size(self) -> int:
        return len(self.label.values) + 1


@dataclass(frozen=True)
class Switch:
    label: str
    before: str | None  # None if no value gave way to it
    after: str
    share_before: float  # of turns that have the value `after`
    share_after: float


def searched(key: str, label: Label, calls: Indices, lottery: Floats) -> Searched:
    """`calls` are numbered in the order of their start, and `lottery` is random for each call."""
    codes, first_seen, last_call = label.codes.copy(), {}, int(calls.max())
    order = np.argsort(label.codes.astype(np.uint8), kind="stable")
    ends = np.cumsum(np.bincount(label.codes, minlength=len(label.values) + 1))
    for code in range(1, len(ends)):
        places = order[ends[code - 1] : ends[code]]
        own = np.flatnonzero(np.bincount(calls[places]))
        if len(own) < FEWEST_CALLS:
            codes[places] = 0
            continue
        is_new, is_gone = _comes_late(own), _comes_late(last_call - own[::-1])
        share = len(places) / (places[-1] - places[0] + 1)
        if (is_new or is_gone) and share > _NEARLY_ALL:
            codes[places] = 0  # it stands for a time, as a release does, and not for a group
        elif is_new:
            # A new value has no past of its own, so it is given a share of the earlier calls.
            first = first_seen[code] = int(places[0])
            codes[:first][(lottery[:first] * (code + 6.18)) % 1 < share] = code
    return Searched(key, label, codes, first_seen)


def _comes_late(calls: Indices) -> bool:
    first = calls[:_FIRST_CALLS]
    return bool(first[0] > _LATE_BY * (first[-1] - first[0]) / (len(first) - 1))


def switch_at(each: Searched, start: int, among: Mask, calls: Indices) -> Switch | None:
    """The value that took over, or first came, at about the turn `start`."""
    places = np.flatnonzero(among)
    split = int(np.searchsorted(places, start))
    turns_a_call = len(calls) / (calls.max() + 1)
    reach = max(round(_NEAR_CALLS * turns_a_call), len(places) // 15)
    sides = places[max(split - reach, 0) : split], places[split : split + reach]
    counts = [len(np.unique(calls[side])) for side in sides]
    if min(counts) < FEWEST_CALLS:
        return None
    before, after = (np.bincount(each.label.codes[s], minlength=each.size) / len(s) for s in sides)
    rose, fell = int((after - before)[1:].argmax()) + 1, int((after - before).argmin())
    rise, mean = after[rose] - before[rose], (after[rose] + before[rose]) / 2
    by_chance = 3.5 * np.sqrt(mean * (1 - mean) * sum(1 / count for count in counts))
    is_new = abs(each.first_seen.get(rose, -len(calls)) - start) < reach / 2
    if not (is_new or rise > 0.95 or rise > max(_SWITCH * (1 - before[rose]), by_chance)):
        return None
    values = each.label.values
    gave_way = values[fell - 1] if fell and rise > _SWITCH and after[fell] < 0.25 else None
    shares = round(float(before[rose]), 3), round(float(after[rose]), 3)
    return Switch(each.key, gave_way, values[rose - 1], *shares)
