"""Runs code that is written for one turn on many turns at once, with an array for each value.

The code takes one way through its branches. Where the turns disagree on a comparison, most of them
go on together, and the others are set aside for a run of their own. So each turn meets just the
steps that it would meet alone, and no rule has to be written a second time for arrays.
"""

import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn, TypeVar

import numpy as np
from numpy.typing import NDArray

from otelvoice._model.many import Many
from otelvoice._model.turn import NS_PER_MS, to_ms
from otelvoice.analysis._turns.hashes import fingerprint, mixed
from otelvoice.analysis._turns.table import Floats, Indices

FEWEST_TURNS = 16  # a run costs about as much as this many turns do one by one
MOST_TURNS = 32_768  # so that a run's arrays stay in the processor's cache
# Larger numbers are left to Python, as their sums could overflow or their floats be inexact.
LARGEST_INT, LARGEST_FLOAT = 2**62, 2.0**53
_LARGE_NS = 2**52

T = TypeVar("T")


class NotInStep(Exception):
    """These turns must be worked out one by one."""


class Step:
    """One run. `going` says which of its turns are still together."""

    def __init__(self, count: int) -> None:
        self.going, self.count = np.ones(count, np.bool_), count
        self.set_aside: list[Indices] = []

    def decide(self, truths: NDArray[np.bool_]) -> bool:
        if self.set_aside:
            truths = truths & self.going
        true = int(np.count_nonzero(truths))
        is_true = 2 * true >= self.count
        if 0 < true < self.count:
            others = self.going & ~truths if is_true else truths
            self.set_aside.append(np.flatnonzero(others))
            self.going &= ~others
            self.count = true if is_true else self.count - true
            if self.count < FEWEST_TURNS:
                raise NotInStep
        return is_true

    def require(self, truths: NDArray[np.bool_]) -> None:
        if not self.decide(truths):
            raise NotInStep


def in_lockstep(
    places: Indices, work: Callable[[Step, Indices], T]
) -> Iterator[tuple[Indices, NDArray[np.bool_], T | None]]:
    """Yields each run's places, which of them it holds for, and its result or else None."""
    waiting = [places[start : start + MOST_TURNS] for start in range(0, len(places), MOST_TURNS)]
    while waiting:
        some = waiting.pop()
        step, result = Step(len(some)), None
        if len(some) >= FEWEST_TURNS:
            try:
                with np.errstate(all="ignore"):  # of turns that have been set aside
                    result = work(step, some)
            except Exception:  # a real fault is raised again when the turns go one by one
                result = None
        waiting += (some[others] for others in step.set_aside)
        yield some, step.going, result


class _Values(Many):
    __slots__ = ("array", "step")
    __array_ufunc__ = None

    def __init__(self, step: Step, array: NDArray[Any]) -> None:
        self.step, self.array = step, array

    def at(self, places: Indices) -> list[Any]:
        values: list[Any] = self.array[places].tolist()
        return values

    def _refuse(self, *_: object) -> NoReturn:
        raise NotInStep

    # Python would make something up for these, or raise an error that the rules may catch.
    __repr__ = __format__ = __float__ = __index__ = _refuse


def _operand(other: object) -> Any:
    if isinstance(other, Numbers):
        return other.array
    if isinstance(other, float) or (isinstance(other, int) and abs(other) < LARGEST_INT):
        return other
    raise NotInStep


def _arithmetic(operation: Callable[[Any, Any], Any]) -> tuple[Any, Any]:
    def forward(self: "Numbers", other: object) -> "Numbers":
        return Numbers(self.step, operation(self.array, _operand(other)))

    def reflected(self: "Numbers", other: object) -> "Numbers":
        return Numbers(self.step, operation(_operand(other), self.array))

    return forward, reflected


def _comparison(operation: Callable[[Any, Any], Any]) -> Any:
    def compare(self: "Numbers", other: object) -> bool:
        return self.step.decide(operation(self.array, _operand(other)))

    return compare


class Numbers(_Values):
    """All ints or all floats. Each result is the one that Python gives, to the last bit."""

    __slots__ = ()

    __add__, __radd__ = _arithmetic(operator.add)
    __sub__, __rsub__ = _arithmetic(operator.sub)
    __mul__, __rmul__ = _arithmetic(operator.mul)
    __lt__, __le__ = _comparison(operator.lt), _comparison(operator.le)
    __gt__, __ge__ = _comparison(operator.gt), _comparison(operator.ge)

    def __eq__(self, other: object) -> bool:
        if other is None or isinstance(other, str):
            return False
        return self.step.decide(self.array == _operand(other))

    def __bool__(self) -> bool:
        return self.step.decide(self.array != 0)

    def __abs__(self) -> "Numbers":
        return Numbers(self.step, np.abs(self.array))

    def __truediv__(self, other: object) -> "Numbers":
        return Numbers(self.step, self._exact() / _operand(other))

    def __round__(self, digits: int | None = None) -> "Numbers":
        if digits is None:
            return Numbers(self.step, np.rint(self._exact()).astype(np.int64))
        if not self._are_floats:
            return self
        scaled = self._exact() * 10**digits
        whole = np.rint(scaled)
        # The product was itself rounded, which matters only where it came close to a half.
        unsure = np.abs(np.abs(scaled - whole) - 0.5) <= np.abs(scaled) * 2.0**-51
        return self._mended(whole / 10**digits, unsure, lambda number: round(number, digits))

    def __trunc__(self) -> "Numbers":
        return Numbers(self.step, self._exact().astype(np.int64))

    def as_number(self) -> Any:
        return Numbers(self.step, self._exact().astype(np.float64, copy=False))

    def to_ms(self) -> Any:
        ns = self.array
        if self._are_floats:
            raise NotInStep
        if self.step.decide(ns >= _LARGE_NS):  # a Unix time: its float has only a few decimals
            whole = ns // NS_PER_MS
            fraction = (whole + (ns - whole * NS_PER_MS) / NS_PER_MS) - whole
            return Numbers(self.step, (whole * 1000 + np.rint(fraction * 1000)) / 1000)
        micros = (halves := ns + 500) // 1000
        return self._mended(micros / 1000, (micros * 1000 == halves) | (ns <= -_LARGE_NS), to_ms)

    @property
    def _are_floats(self) -> bool:
        return self.array.dtype.kind == "f"

    def _exact(self) -> NDArray[Any]:
        self.step.require(np.abs(self.array) < LARGEST_FLOAT)
        return self.array

    def _mended(
        self, results: Floats, unsure: NDArray[np.bool_], of_one: Callable[[Any], float]
    ) -> "Numbers":
        if len(places := np.flatnonzero(unsure & self.step.going)):
            results[places] = list(map(of_one, self.at(places)))
        return Numbers(self.step, results)


class TextPool:
    """Texts by number, none of them empty. Each one's fingerprint is worked out once."""

    def __init__(self, count: int, texts_at: Callable[[Indices], Sequence[str]]) -> None:
        self.at, self._fingerprints = texts_at, np.zeros(count)

    def fingerprints(self, numbers: Indices) -> Floats:
        new = distinct(numbers[self._fingerprints[numbers] == 0])
        self._fingerprints[new] = list(map(fingerprint, self.at(new)))
        return self._fingerprints[numbers]


def distinct(numbers: Indices) -> Indices:
    """`np.unique` alone imports `numpy.ma`, which takes longer than a whole small report."""
    ordered = np.sort(numbers)
    return ordered.compress(np.diff(ordered, prepend=-1) != 0)


class Texts(_Values):
    """Ids, labels and words, which the rules pass on without looking into them."""

    __slots__ = ("pool",)

    def __init__(self, step: Step, numbers: Indices, pool: TextPool) -> None:
        super().__init__(step, numbers)
        self.pool = pool

    def __eq__(self, other: object) -> bool:
        if other is not self and other is not None and (isinstance(other, Many) or other != ""):
            raise NotInStep
        return other is self

    def at(self, places: Indices) -> list[Any]:
        return list(self.pool.at(self.array[places]))

    def as_string(self) -> Any:
        return self


def fingerprints(value: Any) -> Any:
    """`fingerprint`, of texts or of a dictionary of labels that differ from turn to turn."""
    if isinstance(value, Texts):
        return Numbers(value.step, value.pool.fingerprints(value.array))
    pairs = value.items() if isinstance(value, dict) else ()
    if not (varying := {key: each for key, each in pairs if isinstance(each, _Values)}):
        return fingerprint(value)
    hashes = mixed([each.array for each in varying.values()])
    _, examples, kinds = np.unique(hashes, return_index=True, return_inverse=True)
    rows = zip(*(each.at(examples) for each in varying.values()), strict=True)
    found = [fingerprint(value | dict(zip(varying, row, strict=True))) for row in rows]
    return Numbers(next(iter(varying.values())).step, np.array(found, np.float64)[kinds])
