"""The verdict of a comparison. B is faster only if nothing else has become worse for callers."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from otelvoice._model.coverage import RATE_OUT_OF
from otelvoice._support.numbers import milliseconds
from otelvoice.analysis._turns.significance import Floats, Numbers, Unpaired
from otelvoice.analysis._turns.statistics import Interval
from otelvoice.analysis._turns.table import TurnTable

Outcome = Literal["faster", "slower", "unclear"]

# The chance of a false verdict that each test is allowed. They add up to 5%.
ALPHA = {"centre": 0.02, "tail": 0.015, "very_slow": 0.01, "no_reply": 0.005}
FEWEST_CALLS = 5
_MUCH_WORSE_TIMES, _MUCH_WORSE_MS = 1.3, 300
# A rise in cut-offs counts against B if it is this large, or this unlikely by chance.
_CUT_OFF_RISE, _CUT_OFF_ALPHA = 0.05, 0.1


@dataclass(frozen=True)
class Change:
    a: float | None
    b: float | None
    change: float | None
    interval: Interval

    @property
    def excludes_zero(self) -> bool:
        low, high = self.interval
        return (low is not None and low > 0) or (high is not None and high < 0)


def call_numbers(turns: TurnTable) -> Numbers:
    """Numbers calls in order of appearance, so that their names cannot affect a shuffle."""
    firsts = np.unique(turns.calls, return_index=True)[1]
    return np.argsort(np.argsort(firsts))[turns.calls]


def tail_looks_worse(totals: dict[str, Change]) -> bool:
    a, b = totals["p95"].a or 0, totals["p95"].b or 0
    return b >= max(_MUCH_WORSE_TIMES * a, a + _MUCH_WORSE_MS)


def very_slow(waits: Floats, totals: dict[str, Change]) -> Floats:
    """1 for each turn that is nearer to B's p95 than to A's, or beyond it."""
    return (2 * waits >= (totals["p95"].a or 0) + (totals["p95"].b or 0)).astype(float)


def judge_change(
    moved: dict[str, bool], totals: dict[str, Change], a: TurnTable, b: TurnTable, calls: int
) -> tuple[Outcome, str]:
    """`moved` has each test that ruled out chance, and whether B came out higher in it."""
    if moved.get("centre"):
        return "slower", "the typical turn takes longer"
    p95, has_fallen = totals["p95"], (totals["p50"].change or 0) < 0
    is_tail_worse = tail_looks_worse(totals)
    gain = f"the {'typical turn takes' if 'centre' in moved else 'slowest turns take'} less time"
    if moved.get("tail") or moved.get("very_slow"):
        return "slower", "the slowest turns take longer" + f", though {gain}" * ("centre" in moved)
    worse = []
    for status, out_of in RATE_OUT_OF.items():
        owed = [side.with_status(*out_of) for side in (a, b)]
        lost = [np.isin(side.rows, side.with_status(status).rows).astype(float) for side in owed]
        if lost[1].mean() > lost[0].mean():
            what = "got no answer" if status == "no_reply" else "are incomplete"
            rates = f"more turns {what} {_rates(lost)}"
            if status == "no_reply" and _p_value(owed, lost) <= ALPHA[status]:
                return "slower", rates
            worse += [rates] * bool(moved)
    if is_tail_worse:
        worse.append(
            f"the slowest turns look much worse (p95 went from {milliseconds(p95.a)} to "
            f"{milliseconds(p95.b)} ms), with too few calls to be sure"
        )
    cuts_in, counts_against = _more_cut_offs(a, b) if moved or has_fallen else ("", False)
    if moved and not (worse or counts_against):
        return "faster", gain + f", though {cuts_in}" * bool(cuts_in)
    if worse := [cuts_in] * bool(cuts_in) + worse:
        opening = f"{gain}, but " if moved else "the median wait fell, but " * has_fallen
        return "unclear", opening + ", and ".join(worse)
    if calls < FEWEST_CALLS:
        return "unclear", "there are too few calls to rule out chance"
    return "unclear", "chance could explain the difference"


def _more_cut_offs(a: TurnTable, b: TurnTable) -> tuple[str, bool]:
    """The rise in words, if there is one, and whether it is enough to withhold `faster`."""
    if a.cut_offs() is None or b.cut_offs() is None:
        return "", False
    replies = [a.with_replies(), b.with_replies()]
    cut_off = [(side["cut_off"] > 0).astype(float) for side in replies]
    if (rise := cut_off[1].mean() - cut_off[0].mean()) <= 0:
        return "", False
    counts_against = rise >= _CUT_OFF_RISE or _p_value(replies, cut_off) <= _CUT_OFF_ALPHA
    return f"more callers are cut off {_rates(cut_off)}", counts_against


def _rates(flags: list[Floats]) -> str:
    return f"({flags[0].mean():.1%} to {flags[1].mean():.1%})"


def _p_value(sides: list[TurnTable], flags: list[Floats]) -> float:
    return Unpaired(*map(call_numbers, sides)).centre(*flags).p_value
